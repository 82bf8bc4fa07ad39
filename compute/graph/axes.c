// The nodes that work along axes.
#include "compute/graph/builder.h"

static void require_axes(Graph *graph, const Value *value, int axes) {
    if (axes < 1 || axes > value->dims.rank)
        graph_refuse(graph, ERROR_SHAPE_MISMATCH, "a value of shape %s has too few axes",
                     dims_text(graph, &value->dims).text);
}

Value *graph_normalise(Graph *graph, int op, Value *value, int axes, double epsilon) {
    require_floats(graph, value);
    require_axes(graph, value, axes);
    if (!(epsilon >= 0))
        graph_refuse(graph, ERROR_INVALID_VALUE, "epsilon is %g, but may not be negative", epsilon);
    value = graph_plain(graph, value);
    Node *node = graph_new_node(graph, PRIMITIVE_NORMALISE, &value, 1);
    node->op = op;
    node->lane = lane_of(value->dtype);
    node->axes.count = axes;
    node->axes.epsilon = epsilon;
    graph_new_output(graph, node, value->dtype, &value->dims);
    return graph_add(graph, node);
}

// Puts the chosen axes last, or else just before an axis that runs on in memory: the kernel then
// works on whole lines of that at a time. Returns how many axes follow them.
static int order_axes(Graph *graph, const Value *value, unsigned axes, int order[MAX_RANK]) {
    Access access = value_access(graph, value);
    int rank = value->dims.rank, inner = rank - 1, count = 0;
    while (inner >= 0 && (axes >> inner & 1 || access.strides[inner] != 1))
        inner--;
    for (unsigned chosen = 0; chosen < 2; chosen++)
        for (int axis = 0; axis < rank; axis++)
            if ((axes >> axis & 1) == chosen && axis != inner)
                order[count++] = axis;
    if (inner >= 0)
        order[count] = inner;
    return inner >= 0;
}

static Node *new_reduction(Graph *graph, Primitive primitive, int op, Value *value,
                           Value *offsets) {
    Node *node = graph_new_node(graph, primitive, (Value *[]){value, offsets}, 2);
    bool rounds = op == OP_ADD || op == OP_MUL || op == OP_MEAN;
    node->op = op;
    node->lane = rounds && lane_of(value->dtype) == DTYPE_FP32 ? DTYPE_FP64 : lane_of(value->dtype);
    return node;
}

static DType reduced_dtype(int op, const Value *value) {
    return op == OP_ARG_MIN || op == OP_ARG_MAX ? DTYPE_INT64 : value->dtype;
}

static Value *add_along(Graph *graph, Primitive primitive, int op, Value *value, unsigned axes) {
    int order[MAX_RANK] = {0};
    value = graph_plain(graph, value);
    int inner = order_axes(graph, value, axes, order);
    value = graph_transpose(graph, value, order);
    Node *node = new_reduction(graph, primitive, op, value, NULL);
    node->axes.count = __builtin_popcount(axes);
    node->axes.inner = inner;
    Dims dims = value->dims;
    for (int i = 0; i < node->axes.count && primitive == PRIMITIVE_REDUCE; i++)
        dims.at[dims.rank - inner - 1 - i] = 1;
    graph_new_output(graph, node, reduced_dtype(op, value), &dims);
    return graph_untranspose(graph, graph_add(graph, node), order);
}

Value *graph_reduce(Graph *graph, int op, Value *value, unsigned axes) {
    axes &= (1U << value->dims.rank) - 1;
    if (op == OP_ARG_MIN || op == OP_ARG_MAX)
        for (int axis = 0; axis < value->dims.rank; axis++)
            if (axes >> axis & 1)
                dim_require_at_most(graph, 1, value->dims.at[axis],
                                    "1 and the number of values to choose from");
    return add_along(graph, PRIMITIVE_REDUCE, op, value, axes);
}

Value *graph_scan(Graph *graph, Value *value, int axis) {
    return add_along(graph, PRIMITIVE_SCAN, OP_ADD, value, 1U << axis);
}

Value *check_offsets(Graph *graph, Value *offsets) {
    if (offsets->dtype != DTYPE_INT64 || offsets->dims.rank != 1)
        graph_refuse(graph, ERROR_INVALID_VALUE, "offsets must be a list of int64");
    dim_require_at_most(graph, 1, offsets->dims.at[0], "1 and the number of offsets");
    return graph_dense(graph, graph_plain(graph, offsets));
}

Value *graph_reduce_ragged(Graph *graph, int op, Value *matrix, Value *offsets) {
    if (matrix->dims.rank != 2)
        graph_refuse(graph, ERROR_SHAPE_MISMATCH, "%s is no matrix",
                     dims_text(graph, &matrix->dims).text);
    matrix = graph_plain(graph, matrix);
    Node *node = new_reduction(graph, PRIMITIVE_REDUCE, op, matrix, check_offsets(graph, offsets));
    node->axes.count = node->axes.inner = 1;
    Dims dims = {2, {dim_sub(graph, offsets->dims.at[0], 1), matrix->dims.at[1]}};
    graph_new_output(graph, node, reduced_dtype(op, matrix), &dims);
    return graph_add(graph, node);
}

TopValues graph_top_k(Graph *graph, Value *value, Dim k, bool smallest) {
    require_axes(graph, value, 1);
    Dims dims = value->dims;
    dim_require_at_most(graph, k, dims.at[dims.rank - 1], "k and the number of values");
    dims.at[dims.rank - 1] = k;
    Value *inputs[TOP_K_INPUTS] = {graph_plain(graph, value)};
    Node *node = graph_new_node(graph, PRIMITIVE_TOP_K, inputs, TOP_K_INPUTS);
    node->lane = lane_of(value->dtype);
    node->smallest = smallest;
    graph_new_output(graph, node, value->dtype, &dims);
    graph_new_output(graph, node, DTYPE_INT64, &dims);
    graph_add(graph, node);
    return (TopValues){node->outputs[0], node->outputs[1]};
}
