// Builds the graph of a file: its inputs, then each node by its row or its function, then outputs.
#include <stdio.h>

#include "proto/onnx/file.h"
#include "proto/onnx/lowering.h"

// What a name stands for.
typedef struct {
    Value *value;
    Labels labels;
} Slot;

typedef struct {
    const OnnxFile *file;
    Tensor *const *inputs;
    OnnxScratch scratch;
} Build;

static void *scratch_alloc(Graph *graph, const OnnxScope *scope, size_t count, size_t size) {
    void *block = pool_alloc(&scope->scratch->pool, size_max(size_mul(count, size), 1));
    if (block)
        return block;
    Error error;
    error_set_out_of_memory(&error);
    graph_pass_on(graph, &error);
}

void *lowering_alloc(const Lowering *node, size_t count, size_t size) {
    return scratch_alloc(node->graph, node->scope, count, size);
}

static void release_tensor(void *tensor) {
    tensor_release(tensor);
}

Value *reinterpret(const Lowering *node, Value *value, DType dtype, const Shape *shape) {
    Tensor *bytes = tensor_retain((Tensor *)graph_known(node->graph, value));
    OnnxScratch *scratch = node->scope->scratch;
    Error error;
    tensor_release(scratch->tensor);
    scratch->tensor = tensor_wrap(dtype, shape, bytes->data, release_tensor, bytes, &error);
    if (!scratch->tensor)
        graph_pass_on(node->graph, &error);
    return graph_constant(node->graph, scratch->tensor);
}

static void lower_node(Graph *graph, const OnnxNode *node, const OnnxScope *scope, Slot *slots) {
    const Operator *row = node->row;
    // The rows of MANY inputs or outputs know how many they have.
    size_t input_room = row->most_inputs == MANY ? node->inputs.count : (size_t)row->most_inputs;
    size_t output_room =
        row->most_outputs == MANY ? node->outputs.count : (size_t)row->most_outputs;
    size_t required = row->most_inputs == MANY ? input_room : (size_t)row->least_inputs;
    Value **values = scratch_alloc(graph, scope, input_room + output_room, sizeof *values);
    Lowering lowering = {graph,
                         node->opset,
                         row->variant,
                         .inputs = values,
                         .input_count = node->inputs.count,
                         .outputs = values + input_room,
                         .output_count = node->outputs.count,
                         .node = node,
                         .scope = scope};
    for (size_t i = 0; i < node->inputs.count; i++) {
        const Slot *input = &slots[node->inputs.slots[i]];
        if (!input->value && i < required)
            refuse(&lowering, "input %zu is left out, but is not optional", i);
        if (input->labels.texts && (i > 0 || !row->carries_labels))
            refuse(&lowering, "input %zu holds strings, which gemmd takes only as labels", i);
        if (i == 0)
            lowering.labels = input->labels;
        values[i] = input->value;
    }
    row->lower(&lowering);
    for (size_t i = 0; i < node->outputs.count; i++) {
        if (!node->outputs.slots[i])
            continue;
        if (!lowering.outputs[i])
            refuse(&lowering, "gemmd does not compute output %zu", i);
        slots[node->outputs.slots[i]] =
            (Slot){lowering.outputs[i], i == 0 ? lowering.labels : (Labels){0}};
    }
}

static void lower_body(Graph *graph, const OnnxBody *body, const OnnxScope *scope, Slot *slots) {
    for (const OnnxNode *node = body->nodes; node < body->nodes + body->node_count; node++) {
        graph_at(graph, NULL, node->label);
        const OnnxBody *function = node->function;
        if (!function) {
            lower_node(graph, node, scope, slots);
            continue;
        }
        Slot *inner = scratch_alloc(graph, scope, function->slot_count, sizeof *inner);
        for (size_t i = 0; i < node->inputs.count; i++)
            if (function->inputs.slots[i])
                inner[function->inputs.slots[i]] = slots[node->inputs.slots[i]];
        lower_body(graph, function, &(OnnxScope){node, scope, scope->depth + 1, scope->scratch},
                   inner);
        for (size_t i = 0; i < node->outputs.count; i++)
            if (node->outputs.slots[i])
                slots[node->outputs.slots[i]] = inner[function->outputs.slots[i]];
    }
}

static Value *add_input(Graph *graph, const OnnxPort *port, Tensor *known) {
    Dims dims = {.rank = port->rank};
    if (known)
        dims = dims_of_shape(&known->shape);
    else if (port->rank == ONNX_OPEN)
        graph_needs_inputs(graph);
    else
        for (int axis = 0; axis < port->rank; axis++)
            dims.at[axis] = port->sizes[axis] == ONNX_OPEN
                                ? dim_symbol(graph, port->size_names[axis])
                                : port->sizes[axis];
    return graph_input(graph, port->name, port->dtype, &dims, known);
}

static void add_output(Graph *graph, const OnnxPort *declared, const Slot *slot) {
    if (!slot->value)
        graph_refuse(graph, ERROR_INVALID_DATA, "it is a function's input that was left out");
    if (declared->dtype && declared->dtype != slot->value->dtype)
        graph_refuse(graph, ERROR_INVALID_DATA, "it is declared as %s, but is %s",
                     dtype_name(declared->dtype), dtype_name(slot->value->dtype));
    Port *port = graph_output(graph, declared->name, slot->value);
    port->labels = slot->labels.texts;
    port->label_count = slot->labels.count;
}

static void build_graph(Graph *graph, void *context) {
    Build *build = context;
    const OnnxFile *file = build->file;
    const OnnxBody *body = &file->graph;
    OnnxScope scope = {.scratch = &build->scratch};
    Slot *slots = scratch_alloc(graph, &scope, body->slot_count, sizeof *slots);
    for (size_t i = 0; i < body->inputs.count; i++)
        slots[body->inputs.slots[i]].value =
            add_input(graph, &file->inputs[i], build->inputs ? build->inputs[i] : NULL);
    for (size_t i = 0; i < body->initializer_count; i++)
        slots[i + 1] = (Slot){graph_constant(graph, body->initializers[i].tensor),
                              labels_in_graph(graph, body->initializers[i].strings)};
    lower_body(graph, body, &scope, slots);
    for (size_t i = 0; i < body->outputs.count; i++) {
        char label[MESSAGE_SIZE / 2];
        snprintf(label, sizeof label, "output \"%.120s\"", file->outputs[i].name);
        graph_at(graph, NULL, label);
        add_output(graph, &file->outputs[i], &slots[body->outputs.slots[i]]);
    }
}

Graph *onnx_file_build(const OnnxFile *file, GraphOptions *options, Tensor *const *inputs,
                       Error *error) {
    Build build = {file, .inputs = inputs};
    Graph *graph = graph_build(options, build_graph, &build, error);
    tensor_release(build.scratch.tensor);
    pool_free(&build.scratch.pool);
    return graph;
}
