// Writes a model's signature in two dialects: KServe's metadata and Triton's configuration.
#include "proto/kserve/metadata.h"

#include <string.h>

#include "proto/kserve/infer.h"

typedef struct {
    const char *inputs, *outputs; // the keys of the two lists
    const char *type_key, *type_prefix, *text_type, *shape_key;
    bool hides_rows; // a configuration leaves out the axis along which requests are batched
} Dialect;

void metadata_write_server(Buffer *out) {
    buffer_append_text(out, "{\"name\":\"gemmd\",\"version\":\"" GEMMD_VERSION "\",\"extensions\":["
                            "\"binary_tensor_data\",\"classification\",\"model_configuration\","
                            "\"model_repository\",\"schedule_policy\",\"statistics\"]}\n");
}

static void write_port(Buffer *out, const Dialect *dialect, const ModelPort *port) {
    // KServe cannot say that a rank is open.
    Shape shape = port->shape.rank == ANY_RANK ? (Shape){1, {ANY_SIZE}} : port->shape;
    if (dialect->hides_rows)
        memmove(shape.dims, shape.dims + 1, --shape.rank * sizeof *shape.dims);
    buffer_open_named(out, port->name);
    buffer_printf(out, ",\"%s\":\"%s%s\",\"%s\":", dialect->type_key, dialect->type_prefix,
                  port->is_text ? dialect->text_type : DTYPES[port->dtype].kserve,
                  dialect->shape_key);
    signature_write_shape(out, &shape);
    buffer_append_text(out, "}");
}

static bool write_list(Buffer *out, const Dialect *dialect, ModelPorts ports, bool are_inputs,
                       Error *error) {
    buffer_printf(out, ",\"%s\":[", are_inputs ? dialect->inputs : dialect->outputs);
    for (size_t i = 0; i < ports.count; i++) {
        if (!infer_check_dtype(are_inputs ? "input" : "result", ports.ports[i].dtype, false, error))
            return false;
        buffer_append(out, ",", i > 0);
        write_port(out, dialect, &ports.ports[i]);
    }
    buffer_append_text(out, are_inputs ? "]" : "]}\n");
    return true;
}

// Ends the object.
static bool write_ports(Buffer *out, const Dialect *dialect, const Signature *signature,
                        Error *error) {
    return write_list(out, dialect, signature->inputs, true, error) &&
           write_list(out, dialect, signature->outputs, false, error);
}

bool metadata_write_model(Buffer *out, const Model *model, Error *error) {
    static const Dialect DIALECT = {"inputs", "outputs", "datatype", "", "BYTES", "shape", false};
    buffer_open_named(out, model->name);
    buffer_append_text(out, ",\"versions\":[\"" KSERVE_VERSION "\"],\"platform\":\"gemmd\"");
    return write_ports(out, &DIALECT, &model->signature, error);
}

static bool have_open_rows(ModelPorts ports) {
    for (size_t i = 0; i < ports.count; i++)
        if (ports.ports[i].shape.rank < 2 || ports.ports[i].shape.dims[0] != ANY_SIZE)
            return false;
    return ports.count > 0;
}

bool metadata_write_config(Buffer *out, const Model *model, size_t max_batch_rows,
                           size_t batch_delay_us, Error *error) {
    const Signature *signature = &model->signature;
    bool batched = have_open_rows(signature->inputs) && have_open_rows(signature->outputs);
    buffer_open_named(out, model->name);
    buffer_printf(out, ",\"platform\":\"gemmd\",\"backend\":\"gemmd\",\"max_batch_size\":%zu",
                  batched ? max_batch_rows : 0);
    if (batched)
        buffer_printf(out,
                      ",\"dynamic_batching\":{\"max_queue_delay_microseconds\":%zu,"
                      "\"priority_levels\":%d,\"default_priority_level\":%d}",
                      batch_delay_us, LOWEST_PRIORITY, DEFAULT_PRIORITY);
    Dialect dialect = {"input", "output", "data_type", "TYPE_", "STRING", "dims", batched};
    return write_ports(out, &dialect, signature, error);
}

void metadata_write_index_entry(Buffer *out, const char *name, const char *reason) {
    buffer_open_named(out, name);
    buffer_printf(out, ",\"version\":\"" KSERVE_VERSION "\",\"state\":\"%s\",\"reason\":\"%s\"}",
                  *reason ? "UNAVAILABLE" : "READY", reason);
}
