// Writes a model's signature in two dialects: KServe's metadata and Triton's configuration.
#include "proto/kserve/metadata.h"

#include <string.h>

#include "proto/kserve/infer.h"

typedef struct {
    const char *inputs, *outputs; // the keys of the two lists
    const char *type_key, *type_prefix, *shape_key;
    bool hides_rows; // a configuration leaves out the axis along which requests are batched
} Dialect;

void metadata_write_server(Buffer *out) {
    buffer_append_text(out, "{\"name\":\"gemmd\",\"version\":\"" GEMMD_VERSION "\",\"extensions\":["
                            "\"binary_tensor_data\",\"classification\",\"model_configuration\","
                            "\"model_repository\",\"schedule_policy\",\"statistics\"]}\n");
}

static void write_port(Buffer *out, const Dialect *dialect, const char *name, DType dtype,
                       Shape shape) {
    if (dialect->hides_rows)
        memmove(shape.dims, shape.dims + 1, --shape.rank * sizeof *shape.dims);
    buffer_open_named(out, name);
    buffer_printf(out, ",\"%s\":\"%s%s\",\"%s\":", dialect->type_key, dialect->type_prefix,
                  DTYPES[dtype].kserve, dialect->shape_key);
    signature_write_shape(out, &shape);
    buffer_append_text(out, "}");
}

// Ends the object.
static bool write_ports(Buffer *out, const Dialect *dialect, const Signature *signature,
                        Error *error) {
    if (!infer_check_dtype("input", signature->input_dtype, false, error) ||
        !infer_check_dtype("result", signature->output_dtype, false, error))
        return false;
    buffer_printf(out, ",\"%s\":[", dialect->inputs);
    write_port(out, dialect, signature->input_name, signature->input_dtype, signature->input_shape);
    buffer_printf(out, "],\"%s\":[", dialect->outputs);
    write_port(out, dialect, OUTPUT_NAMES[OUTPUT_VALUES], signature->output_dtype,
               signature->output_shape);
    if (signature->has_indices) {
        buffer_append_text(out, ",");
        write_port(out, dialect, OUTPUT_NAMES[OUTPUT_INDICES], DTYPE_INT64,
                   signature->output_shape);
    }
    buffer_append_text(out, "]}\n");
    return true;
}

bool metadata_write_model(Buffer *out, const Model *model, Error *error) {
    static const Dialect DIALECT = {"inputs", "outputs", "datatype", "", "shape", false};
    buffer_open_named(out, model->name);
    buffer_append_text(out, ",\"versions\":[\"" KSERVE_VERSION "\"],\"platform\":\"gemmd\"");
    return write_ports(out, &DIALECT, &model->signature, error);
}

static bool has_open_rows(const Shape *shape) {
    return shape->rank > 1 && shape->dims[0] == ANY_SIZE;
}

bool metadata_write_config(Buffer *out, const Model *model, size_t max_batch_rows,
                           size_t batch_delay_us, Error *error) {
    const Signature *signature = &model->signature;
    bool batched =
        has_open_rows(&signature->input_shape) && has_open_rows(&signature->output_shape);
    buffer_open_named(out, model->name);
    buffer_printf(out, ",\"platform\":\"gemmd\",\"backend\":\"gemmd\",\"max_batch_size\":%zu",
                  batched ? max_batch_rows : 0);
    if (batched)
        buffer_printf(out,
                      ",\"dynamic_batching\":{\"max_queue_delay_microseconds\":%zu,"
                      "\"priority_levels\":%d,\"default_priority_level\":%d}",
                      batch_delay_us, LOWEST_PRIORITY, DEFAULT_PRIORITY);
    Dialect dialect = {"input", "output", "data_type", "TYPE_", "dims", batched};
    return write_ports(out, &dialect, signature, error);
}

void metadata_write_index_entry(Buffer *out, const char *name, const char *reason) {
    buffer_open_named(out, name);
    buffer_printf(out, ",\"version\":\"" KSERVE_VERSION "\",\"state\":\"%s\",\"reason\":\"%s\"}",
                  *reason ? "UNAVAILABLE" : "READY", reason);
}
