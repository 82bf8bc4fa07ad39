// Makes a model of a file: its ports, and one plan for all jobs or else one for each.
#include "proto/onnx/onnx.h"

#include <inttypes.h>
#include <string.h>

#include "compute/run/engine.h"
#include "proto/onnx/file.h"

// Writers start with the field ir_version, whose tag no text starts with, and then another field.
bool onnx_is_model(const char *bytes, size_t size) {
    static const char NEXT_TAGS[] = "\x12\x1a\x22\x28\x32\x3a\x42";
    return size >= 3 && bytes[0] == 8 && (uint8_t)(bytes[1] - 1) < ' ' &&
           memchr(NEXT_TAGS, bytes[2], sizeof NEXT_TAGS - 1);
}

// Moves a text to the model's pool. Accepts NULL.
static bool keep_text(OnnxModel *model, const char **text) {
    char *copy = *text ? pool_alloc(&model->pool, strlen(*text) + 1) : NULL;
    if (copy)
        *text = memcpy(copy, *text, strlen(*text) + 1);
    return copy || !*text;
}

static OnnxPort *keep_ports(OnnxModel *model, const OnnxPort *declared, size_t count) {
    OnnxPort *ports = pool_alloc(&model->pool, (count + 1) * sizeof *ports);
    for (size_t i = 0; ports && i < count; i++) {
        ports[i] = declared[i];
        if (!keep_text(model, &ports[i].name))
            return NULL;
        for (int axis = 0; axis < ports[i].rank; axis++)
            if (!keep_text(model, &ports[i].size_names[axis]))
                return NULL;
    }
    return ports;
}

// What the graph computes counts, since files often declare the sizes of the exporter's example.
static void describe_output(OnnxPort *port, const Port *built) {
    const Dims *dims = &built->value->dims;
    for (int axis = 0; axis < MAX_RANK; axis++) {
        bool is_open = axis < dims->rank && !dim_is_fixed(dims->at[axis]);
        port->sizes[axis] = is_open ? ONNX_OPEN : dims->at[axis];
        if (!is_open || port->rank != dims->rank)
            port->size_names[axis] = NULL;
    }
    port->rank = dims->rank;
    port->dtype = built->value->dtype;
    port->labels = built->labels;
    port->label_count = built->label_count;
}

static bool describe(OnnxModel *model, Error *error) {
    const OnnxFile *file = model->file;
    model->input_count = file->graph.inputs.count;
    model->output_count = file->graph.outputs.count;
    model->opset = file->graph.opsets[DOMAIN_STANDARD];
    model->node_count = file->graph.node_count;
    model->weight_bytes = file->weight_bytes;
    model->inputs = keep_ports(model, file->inputs, model->input_count);
    model->outputs = keep_ports(model, file->outputs, model->output_count);
    return (model->inputs && model->outputs) || fail_out_of_memory(error);
}

// Without a graph, only the file can tell clients what they will get.
static bool declares_outputs(const OnnxModel *model, Error *error) {
    for (size_t i = 0; i < model->output_count; i++)
        if (!model->outputs[i].dtype)
            return fail(error, ERROR_INVALID_DATA, NULL,
                        "output \"%.120s\" must be declared as a tensor with a type, since the "
                        "model's sizes depend on its inputs' values",
                        model->outputs[i].name);
    return true;
}

static bool plan_for_all(OnnxModel *model, Error *error) {
    GraphOptions options = model->options;
    Error refusal = {0};
    Graph *graph = onnx_file_build(model->file, &options, NULL, &refusal);
    if (!graph && options.needs_inputs)
        return declares_outputs(model, error);
    if (!graph) {
        *error = refusal;
        return false;
    }
    onnx_file_destroy(model->file);
    model->file = NULL;
    if (!(model->plan = plan_create(graph, error)))
        return false;
    for (size_t i = 0; i < model->output_count; i++)
        describe_output(&model->outputs[i], &graph->outputs[i]);
    return true;
}

OnnxModel *onnx_read(const OnnxSource *source, Error *error) {
    Pool pool = {0};
    OnnxModel *model = pool_alloc(&pool, sizeof *model);
    if (!model) {
        error_set_out_of_memory(error);
        return NULL;
    }
    model->pool = pool;
    atomic_init(&model->references, 1);
    model->options = (GraphOptions){.fold = engine_fold,
                                    .max_value_bytes = source->max_value_bytes,
                                    .weights = source->weights,
                                    .rewriting = source->rewriting};
    model->file = onnx_file_read(source, error);
    if (model->file && describe(model, error) && plan_for_all(model, error))
        return model;
    onnx_release(model);
    return NULL;
}

// A graph that is built from a job's own shapes would accept any.
static bool fits_port(const OnnxPort *port, const Tensor *tensor, Error *error) {
    FieldPath field = field_path("inputs", port->name);
    if (!tensor)
        return fail(error, ERROR_MISSING_FIELD, field.text, "input \"%s\" is missing", port->name);
    if (tensor->dtype != port->dtype || tensor_is_quantised(tensor))
        return fail(error, ERROR_INVALID_VALUE, field.text, "input \"%s\" must be plain %s",
                    port->name, dtype_name(port->dtype));
    const Shape *shape = &tensor->shape;
    if (port->rank != ONNX_OPEN && port->rank != shape->rank)
        return fail(error, ERROR_SHAPE_MISMATCH, field.text,
                    "input \"%s\" has the shape %s, but must have %d axes", port->name,
                    shape_text(shape).text, port->rank);
    for (int axis = 0; axis < port->rank; axis++)
        if (port->sizes[axis] != ONNX_OPEN && (size_t)port->sizes[axis] != shape->dims[axis])
            return fail(error, ERROR_SHAPE_MISMATCH, field.text,
                        "input \"%s\" has the shape %s, but axis %d must have the size %" PRId64,
                        port->name, shape_text(shape).text, axis, port->sizes[axis]);
    return true;
}

Plan *onnx_plan(const OnnxModel *model, Tensor *const *inputs, Error *error) {
    if (model->plan)
        return plan_retain(model->plan);
    for (size_t i = 0; i < model->input_count; i++)
        if (!fits_port(&model->inputs[i], inputs[i], error))
            return NULL;
    GraphOptions options = model->options;
    options.single_use = true;
    return plan_create(onnx_file_build(model->file, &options, inputs, error), error);
}

OnnxModel *onnx_retain(OnnxModel *model) {
    if (model)
        atomic_fetch_add(&model->references, 1);
    return model;
}

void onnx_release(OnnxModel *model) {
    if (!model || atomic_fetch_sub(&model->references, 1) > 1)
        return;
    plan_release(model->plan);
    onnx_file_destroy(model->file);
    pool_free(&model->pool);
}
