// Computes what depends on constants alone while the graph is built, with the engine's own kernels.
#include "compute/base/checked.h"
#include "compute/graph/builder.h"
#include "compute/tensor/number.h"

// What folding may spend: an allowance, and so much for each byte that the reader gave. What does
// not fit is left to each job, where admission and the scheduler bound it.
enum { FOLDED_BYTES = 64 << 20, FOLDED_BYTES_PER_BYTE = 16, MAX_KNOWN_DEPTH = 256 };
static const double FOLDED_VALUES = 0x1p28, SINGLE_USE_VALUES = 0x1p22, FOLDED_VALUES_PER_BYTE = 32;

static bool view_is_fixed(const Value *value) {
    bool fixed = dims_are_fixed(&value->dims) && dim_is_fixed(value->offset);
    for (int axis = 0; value->strides && axis < value->dims.rank; axis++)
        fixed &= dim_is_fixed(value->strides[axis]);
    return fixed;
}

bool graph_is_constant(const Value *value) {
    const Scaling *scaling = value->scaling;
    return value->root->constant && view_is_fixed(value) &&
           (!scaling || ((!scaling->scale || graph_is_constant(scaling->scale)) &&
                         (!scaling->zero_point || graph_is_constant(scaling->zero_point))));
}

bool value_is_number(const Value *value, double *number) {
    const Tensor *tensor = value->root->constant;
    if (!tensor || value->scaling || shape_count(&tensor->shape) != 1)
        return false;
    for (int axis = 0; axis < value->dims.rank; axis++)
        if (value->dims.at[axis] != 1)
            return false;
    *number = code_to_double(tensor->dtype, code_load(tensor->dtype, tensor->data, 0));
    return true;
}

static double count_values(const Value *value) {
    double count = value != NULL;
    for (int axis = 0; value && axis < value->dims.rank; axis++)
        count *= (double)value->dims.at[axis];
    return count;
}

// In values touched.
static double estimate_effort(const Node *node) {
    double effort = count_values(node->outputs[0]);
    if (node->primitive == PRIMITIVE_GATHER)
        return effort;
    for (size_t i = 0; i < node->input_count; i++)
        effort += count_values(node->inputs[i]);
    if (node->primitive == PRIMITIVE_PRODUCT || node->primitive == PRIMITIVE_ATTENTION) {
        const Value *b = node->inputs[1];
        bool by_rows = node->primitive == PRIMITIVE_PRODUCT && node->matmul.trans_b;
        int axis = b->dims.rank == 1 ? 0 : b->dims.rank - 2 + by_rows;
        effort += count_values(node->outputs[0]) * (double)b->dims.at[axis] / 4;
    }
    return effort;
}

static bool spend_on(Builder *builder, const Node *node) {
    size_t bytes = builder->folded_bytes;
    for (size_t i = 0; i < MAX_NODE_OUTPUTS && node->outputs[i]; i++) {
        Shape shape = dims_as_shape(&node->outputs[i]->dims);
        bytes = size_add(bytes, dtype_bytes(node->outputs[i]->dtype, shape_count(&shape)));
    }
    double values = builder->folded_values + estimate_effort(node);
    if (bytes > FOLDED_BYTES + FOLDED_BYTES_PER_BYTE * builder->given_bytes ||
        values > (builder->options->single_use ? SINGLE_USE_VALUES : FOLDED_VALUES) +
                     FOLDED_VALUES_PER_BYTE * (double)builder->given_bytes)
        return false;
    builder->folded_bytes = bytes;
    builder->folded_values = values;
    return true;
}

// Runs the node as a graph of its own, which borrows the values.
static void compute(Graph *graph, Node *node) {
    Pool pool = {0};
    Error error;
    Graph *alone = pool_alloc(&pool, sizeof *alone);
    if (!alone) {
        error_set_out_of_memory(&error);
        graph_stop(graph, &error);
    }
    Port ports[MAX_NODE_OUTPUTS] = {{.value = node->outputs[0]}, {.value = node->outputs[1]}};
    size_t count = node->outputs[1] ? 2 : 1;
    *alone = (Graph){
        .pool = pool, .outputs = ports, .output_count = count, .nodes = node, .node_count = 1};
    Node *next = node->next;
    node->next = NULL;
    Tensor *results[MAX_NODE_OUTPUTS];
    bool done = graph->builder->options->fold(alone, results, &error);
    node->next = next;
    if (!done)
        graph_stop(graph, &error);
    for (size_t i = 0; i < count; i++)
        graph_hold(graph, node->outputs[i], results[i]);
}

bool fold_constants(Graph *graph, Node *node) {
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !graph_is_constant(node->inputs[i]))
            return false;
    if (node->primitive == PRIMITIVE_SIZES || !dims_are_fixed(&node->outputs[0]->dims) ||
        !spend_on(graph->builder, node))
        return false;
    compute(graph, node);
    return true;
}

void graph_needs_inputs(Graph *graph) {
    graph->builder->options->needs_inputs = true;
    graph_refuse(graph, ERROR_INVALID_VALUE, "a size or a setting depends on the values of inputs");
}

static noreturn void refuse_costly(Graph *graph) {
    graph_refuse(graph, ERROR_TOO_LARGE,
                 "a size or a setting takes too much computing to be found before the model runs");
}

// Turns all that the value reads into constants.
static void make_known(Graph *graph, const Value *value, int depth) {
    Value *roots[MAX_VALUE_ROOTS];
    if (value && !view_is_fixed(value))
        graph_needs_inputs(graph);
    for (size_t i = 0, count = value_roots(value, roots); i < count; i++) {
        Value *root = roots[i];
        Tensor *known = root->input ? graph->builder->known[root->input - 1] : NULL;
        if (root->constant)
            continue;
        if (known) {
            graph_hold(graph, root, tensor_retain(known));
            continue;
        }
        Node *node = root->node;
        if (!node || node->primitive == PRIMITIVE_SIZES || !dims_are_fixed(&root->dims))
            graph_needs_inputs(graph);
        if (depth == MAX_KNOWN_DEPTH)
            refuse_costly(graph);
        for (size_t input = 0; input < node->input_count; input++)
            make_known(graph, node->inputs[input], depth + 1);
        if (!fold_constants(graph, node))
            refuse_costly(graph);
    }
}

const Tensor *graph_known(Graph *graph, Value *value) {
    make_known(graph, value, 0);
    value = graph_dense(graph, graph_plain(graph, value));
    if (!graph_is_constant(value))
        refuse_costly(graph);
    if (value == value->root)
        return value->constant;
    Value *reshaped = graph_alloc(graph, 1, sizeof *reshaped);
    Shape shape = dims_as_shape(&value->dims);
    Error error;
    Tensor *tensor = tensor_reshape(value->root->constant, &shape, &error);
    if (!tensor)
        graph_stop(graph, &error);
    graph_hold(graph, reshaped, tensor);
    return tensor;
}

const Dim *graph_known_sizes(Graph *graph, Value *value, size_t *count) {
    if (dtype_is_float(value->dtype))
        graph_refuse(graph, ERROR_INVALID_VALUE, "sizes and axes must be integers, and not %s",
                     dtype_name(value->dtype));
    if (dims_are_fixed(&value->dims) && count_values(value) > MAX_SIZES)
        graph_refuse(graph, ERROR_TOO_LARGE, "%s are too many sizes or axes: the limit is %d",
                     dims_text(graph, &value->dims).text, MAX_SIZES);
    value = graph_plain(graph, value);
    if (!value_is_sizes(value))
        make_known(graph, value, 0);
    return value_read_sizes(graph, value, count);
}
