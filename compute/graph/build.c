// The builder's own state: its memory, its way out, and the ports, constants and nodes so far.
#include "compute/graph/builder.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "compute/base/checked.h"
#include "compute/tensor/number.h"

static const Origin NOWHERE;

static bool run_builder(Graph *graph, void (*build)(Graph *, void *), void *context) {
    if (setjmp(graph->builder->exit))
        return false;
    build(graph, context);
    if (graph->rewriting != REWRITE_BY_FUSING)
        graph_finish(graph);
    return true;
}

Graph *graph_build(GraphOptions *options, void (*build)(Graph *graph, void *context), void *context,
                   Error *error) {
    Pool pool = {0};
    Graph *graph = pool_alloc(&pool, sizeof *graph);
    if (!graph) {
        error_set_out_of_memory(error);
        return NULL;
    }
    Builder builder = {
        .options = options, .error = error, .origin = &NOWHERE, .cursor = &graph->nodes};
    *graph = (Graph){.pool = pool, .rewriting = options->rewriting, .builder = &builder};
    options->needs_inputs = false;
    bool built = run_builder(graph, build, context);
    graph->builder = NULL;
    if (built)
        return graph;
    graph_destroy(graph);
    return NULL;
}

void graph_stop(Graph *graph, const Error *error) {
    *graph->builder->error = *error;
    longjmp(graph->builder->exit, 1);
}

void graph_pass_on(Graph *graph, const Error *error) {
    graph_refuse(graph, error->code, "%s", error->message);
}

void graph_refuse(Graph *graph, ErrorCode code, const char *format, ...) {
    char message[MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    Error error;
    origin_fail(graph->builder->origin, &error, code, "%s", message);
    graph_stop(graph, &error);
}

void *graph_alloc(Graph *graph, size_t count, size_t size) {
    void *block = pool_alloc(&graph->pool, size_mul(count, size));
    if (block)
        return block;
    Error error;
    error_set_out_of_memory(&error);
    graph_stop(graph, &error);
}

char *graph_text(Graph *graph, const char *text, size_t length) {
    char *copy = graph_alloc(graph, length + 1, 1);
    return length ? memcpy(copy, text, length) : copy;
}

void *graph_grow(Graph *graph, void *items, size_t count, size_t *capacity, size_t size) {
    if (count < *capacity)
        return items;
    *capacity = size_max(2, 2 * count);
    void *larger = graph_alloc(graph, *capacity, size);
    return count ? memcpy(larger, items, count * size) : larger;
}

void graph_at(Graph *graph, const char *field, const char *label) {
    Origin *origin = graph_alloc(graph, 1, sizeof *origin);
    origin->field = field ? graph_text(graph, field, strlen(field)) : NULL;
    origin->label = label ? graph_text(graph, label, strlen(label)) : NULL;
    graph->builder->origin = origin;
}

static Value *new_root(Graph *graph, DType dtype, const Dims *dims) {
    Value *value = graph_alloc(graph, 1, sizeof *value);
    value->dtype = dtype;
    value->dims = *dims;
    value->root = value;
    return value;
}

// Of a value that is to have memory.
static void check_dims(Graph *graph, const Dims *dims) {
    Shape fixed = {.rank = dims->rank};
    for (int axis = 0; axis < dims->rank; axis++) {
        dim_require_at_most(graph, 0, dims->at[axis], "0 and the size of an axis");
        fixed.dims[axis] = dim_is_fixed(dims->at[axis]) ? (size_t)dims->at[axis] : 1;
    }
    if (!shape_is_addressable(&fixed))
        graph_refuse(graph, ERROR_TOO_LARGE, "a value of shape %s is too large to address",
                     dims_text(graph, dims).text);
}

Value *graph_input(Graph *graph, const char *name, DType dtype, const Dims *dims, Tensor *known) {
    Builder *builder = graph->builder;
    size_t count = graph->input_count;
    check_dims(graph, dims);
    graph->inputs = graph_grow(graph, graph->inputs, count, &builder->input_capacity, sizeof(Port));
    builder->known =
        graph_grow(graph, builder->known, count, &builder->known_capacity, sizeof(Tensor *));
    builder->known[count] = known;
    Value *value = new_root(graph, dtype, dims);
    graph->inputs[count] = (Port){.name = graph_text(graph, name, strlen(name)), .value = value};
    value->input = ++graph->input_count;
    return value;
}

void graph_declare_sequences(Graph *graph, Value *offsets, Value *places) {
    graph->offsets = offsets;
    graph->places = places;
}

Port *graph_output(Graph *graph, const char *name, Value *value) {
    if (graph->rewriting != REWRITE_BY_FUSING)
        value = graph_dense(graph, graph_plain(graph, value));
    graph->outputs = graph_grow(graph, graph->outputs, graph->output_count,
                                &graph->builder->output_capacity, sizeof(Port));
    Port *port = &graph->outputs[graph->output_count];
    *port = (Port){.name = graph_text(graph, name, strlen(name)), .value = value};
    graph->output_count++;
    return port;
}

void graph_hold(Graph *graph, Value *root, Tensor *tensor) {
    root->constant = tensor;
    root->node = NULL;
    root->next_constant = graph->constants;
    graph->constants = root;
}

Value *graph_constant(Graph *graph, Tensor *tensor) {
    Dims dims = dims_of_shape(&tensor->shape);
    Value *value = new_root(graph, tensor->dtype, &dims);
    graph_hold(graph, value, tensor_retain(tensor));
    graph->builder->given_bytes += tensor_bytes(tensor);
    return value;
}

Value *graph_new_constant(Graph *graph, DType dtype, const Shape *shape) {
    Dims dims = dims_of_shape(shape);
    Value *value = new_root(graph, dtype, &dims);
    Error error;
    Tensor *tensor = tensor_create(dtype, shape, &error);
    if (!tensor)
        graph_pass_on(graph, &error);
    graph_hold(graph, value, tensor);
    graph->builder->given_bytes += tensor_bytes(tensor);
    return value;
}

Value *graph_scalar(Graph *graph, DType dtype, double number) {
    Value *value = graph_new_constant(graph, dtype, &(Shape){0});
    code_store(dtype, value->constant->data, 0, code_from_double(dtype, number));
    return value;
}

Node *graph_new_node(Graph *graph, Primitive primitive, Value *const *inputs, size_t count) {
    Node *node = graph_alloc(graph, 1, size_add(sizeof *node, size_mul(count, sizeof(Value *))));
    node->primitive = primitive;
    node->inputs = (Value **)(node + 1);
    node->input_count = count;
    node->origin = graph->builder->origin;
    for (size_t i = 0; i < count; i++)
        node->inputs[i] = inputs[i];
    return node;
}

Value *graph_new_output(Graph *graph, Node *node, DType dtype, const Dims *dims) {
    if (graph->rewriting != REWRITE_BY_FUSING) // steps come checked
        check_dims(graph, dims);
    Value *value = new_root(graph, dtype, dims);
    value->node = node;
    return node->outputs[node->outputs[0] != NULL] = value;
}

void graph_append(Graph *graph, Node *node) {
    Builder *builder = graph->builder;
    if (++graph->node_count > MAX_NODES)
        graph_refuse(graph, ERROR_TOO_LARGE, "the model comes to over %d operations", MAX_NODES);
    node->next = *builder->cursor;
    *builder->cursor = node;
    builder->cursor = &node->next;
}

Value *graph_add(Graph *graph, Node *node) {
    if (graph->builder->options->fold) {
        Value *sizes = fold_sizes(graph, node);
        if (sizes || fold_constants(graph, node))
            return sizes ? sizes : node->outputs[0];
    }
    graph_append(graph, node);
    return node->outputs[0];
}

DType lane_of(DType dtype) {
    if (dtype == DTYPE_FP64 || dtype == DTYPE_UINT64)
        return dtype;
    return dtype_is_float(dtype) || dtype == DTYPE_BOOL ? DTYPE_FP32 : DTYPE_INT64;
}
