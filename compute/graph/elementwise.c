// The nodes that work value by value. They keep their operands' order in memory, so that a
// transposition before and after them costs nothing.
#include "compute/graph/builder.h"

enum { MAX_OPERANDS = 3 };

static Value *recognise(Graph *graph, const Node *node) {
    if (graph->rewriting != REWRITE_FREELY || node->primitive != PRIMITIVE_ELEMENTWISE ||
        !dtype_is_float(node->outputs[0]->dtype) || (node->op != OP_MUL && node->op != OP_DIV))
        return NULL;
    Value *value = recognise_activation(graph, node);
    value = value ? value : recognise_normalisation(graph, node);
    return value ? value : recognise_scaled_product(graph, node);
}

// Whether no operand changes along an axis, counted from the last.
static bool only_repeats(const Node *node, int from_last) {
    for (size_t i = 0; i < node->input_count; i++) {
        const Value *operand = node->inputs[i];
        int axis = operand ? operand->dims.rank - from_last : -1;
        if (axis >= 0 && operand->dims.at[axis] != 1 &&
            (!operand->strides || operand->strides[axis] != 0))
            return false;
    }
    return true;
}

// Exporters expand a mask to the size of the scores, and only then work on it. This cuts the
// operands down to one entry of each such axis, and gives the shape that is left.
static Dims drop_repeats(Graph *graph, Node *node, Dims dims) {
    if (graph->rewriting != REWRITE_FREELY || dims_count(graph, &dims) == 0)
        return dims;
    for (int from_last = 1; from_last <= dims.rank; from_last++) {
        if (!only_repeats(node, from_last))
            continue;
        dims.at[dims.rank - from_last] = 1;
        for (Value **input = node->inputs; input < node->inputs + node->input_count; input++)
            if (*input && (*input)->dims.rank >= from_last)
                *input = graph_slice(graph, *input, (*input)->dims.rank - from_last, 0, 1, 1);
    }
    return dims;
}

// The first operand of full size that a job computes has the say.
static bool choose_order(Graph *graph, const Node *node, const Dims *dims, int order[MAX_RANK]) {
    for (size_t i = 0; i < node->input_count; i++) {
        const Value *operand = node->inputs[i];
        if (operand && !operand->root->constant && dims_equal(&operand->dims, dims))
            return value_is_permuted(graph, operand, order);
    }
    return false;
}

// Gives the node its output, and adds it.
static Value *add_elementwise(Graph *graph, Node *node, DType dtype) {
    Dims whole = {0};
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i])
            whole = dims_broadcast(graph, &whole, &node->inputs[i]->dims);
    Dims dims = drop_repeats(graph, node, whole);
    int order[MAX_RANK];
    bool permutes = choose_order(graph, node, &dims, order);
    Dims stored = dims;
    for (int axis = 0; permutes && axis < dims.rank; axis++)
        stored.at[axis] = dims.at[order[axis]];
    for (Value **input = node->inputs; permutes && input < node->inputs + node->input_count;
         input++)
        if (*input && (*input)->dims.rank > 0)
            *input = graph_transpose(graph, graph_raise_rank(graph, *input, dims.rank), order);
    graph_new_output(graph, node, dtype, &stored);
    Value *value = recognise(graph, node);
    if (!value)
        value = graph_add(graph, node);
    return graph_expand(graph, permutes ? graph_untranspose(graph, value, order) : value, &whole);
}

static Node *new_elementwise(Graph *graph, int op, Value *const *operands, size_t count) {
    Node *node = graph_new_node(graph, PRIMITIVE_ELEMENTWISE, operands, count);
    node->op = op;
    node->lane = lane_of(operands[0]->dtype);
    return node;
}

static void require_one_dtype(Graph *graph, const Value *a, const Value *b) {
    if (a->dtype != b->dtype)
        graph_refuse(graph, ERROR_INVALID_VALUE, "the operands are %s and %s, but must be alike",
                     dtype_name(a->dtype), dtype_name(b->dtype));
}

void require_floats(Graph *graph, const Value *value) {
    if (!dtype_is_float(value->dtype))
        graph_refuse(graph, ERROR_INVALID_VALUE, "the operand is %s, but must be a float",
                     dtype_name(value->dtype));
}

Value *graph_unary(Graph *graph, int op, Value *value) {
    if (op != OP_RELU)
        require_floats(graph, value);
    value = graph_plain(graph, value);
    return add_elementwise(graph, new_elementwise(graph, op, &value, 1), value->dtype);
}

Value *graph_binary(Graph *graph, int op, Value *left, Value *right) {
    require_one_dtype(graph, left, right);
    Value *operands[] = {graph_plain(graph, left), graph_plain(graph, right)};
    double exponent;
    if (op == OP_POW && right->dims.rank <= left->dims.rank && value_is_number(right, &exponent) &&
        exponent == 2) {
        op = OP_MUL;
        operands[1] = operands[0];
    }
    return add_elementwise(graph, new_elementwise(graph, op, operands, 2),
                           op_compares(op) ? DTYPE_BOOL : left->dtype);
}

Value *graph_binary_scalar(Graph *graph, int op, Value *left, double right) {
    return graph_binary(graph, op, left, graph_scalar(graph, left->dtype, right));
}

Value *graph_select(Graph *graph, Value *condition, Value *if_true, Value *if_false) {
    require_one_dtype(graph, if_true, if_false);
    Value *operands[MAX_OPERANDS] = {graph_cast(graph, condition, DTYPE_BOOL),
                                     graph_plain(graph, if_true), graph_plain(graph, if_false)};
    return add_elementwise(graph, graph_new_node(graph, PRIMITIVE_SELECT, operands, MAX_OPERANDS),
                           if_true->dtype);
}

static Value *cast(Graph *graph, Value *value, DType dtype, bool overflows) {
    if (value->dtype == dtype)
        return value;
    Value *operands[MAX_OPERANDS] = {graph_plain(graph, value)};
    Node *node = graph_new_node(graph, PRIMITIVE_CAST, operands, MAX_OPERANDS);
    node->lane = dtype_fits_fp32(value->dtype) ? DTYPE_FP32 : DTYPE_FP64;
    node->cast.overflows = overflows;
    return add_elementwise(graph, node, dtype);
}

Value *graph_cast(Graph *graph, Value *value, DType dtype) {
    return cast(graph, value, dtype, false);
}

Value *graph_cast_overflowing(Graph *graph, Value *value, DType dtype) {
    return cast(graph, value, dtype, true);
}
