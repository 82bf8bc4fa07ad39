// The operators that sum, rank or choose along axes.
#include <math.h>

#include "proto/onnx/lowering.h"

// The reductions that are no op of the engine.
enum { SUM_OF_MAGNITUDES = ALL_OP_COUNT, SUM_OF_SQUARES, LENGTH, LOG_SUM, LOG_SUM_EXP };

static Value *reduce_over(const Lowering *node, int op, Value *x, unsigned axes) {
    return axes ? graph_reduce(node->graph, op, x, axes) : x;
}

static Value *log_sum_exp(const Lowering *node, Value *x, unsigned axes) {
    // Taking out the largest value keeps the powers in range, unless it is infinite itself.
    Value *largest = reduce_over(node, OP_MAX, x, axes);
    Value *shift = choose(node, with_number(node, OP_LT, absolute(node, largest), INFINITY),
                          largest, number_like(node, x, 0));
    Value *sum =
        reduce_over(node, OP_ADD, unary(node, OP_EXP, binary(node, OP_SUB, x, shift)), axes);
    return binary(node, OP_ADD, unary(node, OP_LOG, sum), shift);
}

static Value *reduction(const Lowering *node, int kind, Value *x, unsigned axes) {
    if (kind < ALL_OP_COUNT)
        return reduce_over(node, kind, x, axes);
    x = kind >= LENGTH && !dtype_is_float(x->dtype) ? cast(node, x, DTYPE_FP64) : widened(node, x);
    switch (kind) {
    case SUM_OF_MAGNITUDES: return reduce_over(node, OP_ADD, absolute(node, x), axes);
    case SUM_OF_SQUARES: return reduce_over(node, OP_ADD, binary(node, OP_MUL, x, x), axes);
    case LENGTH: return unary(node, OP_SQRT, reduction(node, SUM_OF_SQUARES, x, axes));
    case LOG_SUM: return unary(node, OP_LOG, reduce_over(node, OP_ADD, x, axes));
    default: return log_sum_exp(node, x, axes);
    }
}

static Value *keep_or_drop(const Lowering *node, Value *reduced, unsigned axes) {
    return flag_attribute(node, "keepdims", true) ? reduced : drop_axes(node, reduced, axes);
}

static void reduce(Lowering *node) {
    Value *x = node->inputs[0];
    unsigned axes = axis_bits(node, sizes_operand(node, 1, "axes"), x->dims.rank);
    if (!flag_attribute(node, "noop_with_empty_axes", false) && !axes)
        axes = axes_from(0, x->dims.rank);
    Value *reduced = cast(node, reduction(node, node->variant, x, axes), x->dtype);
    node->outputs[0] = keep_or_drop(node, reduced, axes);
}

static void place_of_extreme(Lowering *node) {
    Value *x = node->inputs[0];
    int axis = checked_axis(node, integer_attribute(node, "axis", 0), x->dims.rank);
    bool last = flag_attribute(node, "select_last_index", false);
    Value *place =
        graph_reduce(node->graph, node->variant, last ? flip(node, x, axis) : x, 1U << axis);
    if (last)
        place = binary(node, OP_SUB, size_value(node, dim_sub(node->graph, x->dims.at[axis], 1)),
                       place);
    node->outputs[0] = keep_or_drop(node, place, 1U << axis);
}

static void running_sum(Lowering *node) {
    Value *x = node->inputs[0];
    int axis = checked_axis(node, fixed(node, size_input(node, 1)), x->dims.rank);
    bool reverse = flag_attribute(node, "reverse", false);
    x = reverse ? flip(node, x, axis) : x;
    if (flag_attribute(node, "exclusive", false))
        x = graph_slice(node->graph, pad_axis(node, x, axis, 1, 0, 0), axis, 0, x->dims.at[axis],
                        1);
    x = graph_scan(node->graph, x, axis);
    node->outputs[0] = reverse ? flip(node, x, axis) : x;
}

static void top_k(Lowering *node) {
    Value *x = node->inputs[0];
    int last = x->dims.rank - 1;
    int axis = checked_axis(node, integer_attribute(node, "axis", -1), x->dims.rank);
    if (has_attribute(node, "k") == (node->inputs[1] != NULL))
        refuse(node, "\"k\" must be given once, as an input or as an attribute");
    Dim k = node->inputs[1] ? size_input(node, 1) : dim_of(integer_attribute(node, "k", 0));
    flag_attribute(node, "sorted", true); // sorted values do for either
    TopValues top = graph_top_k(node->graph, graph_move_axis(node->graph, x, axis, last), k,
                                !flag_attribute(node, "largest", true));
    node->outputs[0] = graph_move_axis(node->graph, top.values, last, axis);
    node->outputs[1] = graph_move_axis(node->graph, top.indices, last, axis);
}

#define REDUCE_ATTRIBUTES "axes:I keepdims:i noop_with_empty_axes:i"
#define PLACE_ATTRIBUTES "axis:i keepdims:i select_last_index:i"

const Operator REDUCING_OPERATORS[] = {
    {"ReduceSum", reduce, 1, 1, 2, 1, REDUCE_ATTRIBUTES, .variant = OP_ADD},
    {"ReduceMean", reduce, 1, 1, 2, 1, REDUCE_ATTRIBUTES, .variant = OP_MEAN},
    {"ReduceProd", reduce, 1, 1, 2, 1, REDUCE_ATTRIBUTES, .variant = OP_MUL},
    {"ReduceMax", reduce, 1, 1, 2, 1, REDUCE_ATTRIBUTES, .variant = OP_MAX},
    {"ReduceMin", reduce, 1, 1, 2, 1, REDUCE_ATTRIBUTES, .variant = OP_MIN},
    {"ReduceL1", reduce, 1, 1, 2, 1, REDUCE_ATTRIBUTES, .variant = SUM_OF_MAGNITUDES},
    {"ReduceL2", reduce, 1, 1, 2, 1, REDUCE_ATTRIBUTES, .variant = LENGTH},
    {"ReduceSumSquare", reduce, 1, 1, 2, 1, REDUCE_ATTRIBUTES, .variant = SUM_OF_SQUARES},
    {"ReduceLogSum", reduce, 1, 1, 2, 1, REDUCE_ATTRIBUTES, .variant = LOG_SUM},
    {"ReduceLogSumExp", reduce, 1, 1, 2, 1, REDUCE_ATTRIBUTES, .variant = LOG_SUM_EXP},
    {"ArgMax", place_of_extreme, 1, 1, 1, 1, PLACE_ATTRIBUTES, .variant = OP_ARG_MAX},
    {"ArgMin", place_of_extreme, 1, 1, 1, 1, PLACE_ATTRIBUTES, .variant = OP_ARG_MIN},
    {"CumSum", running_sum, 11, 2, 2, 1, .attributes = "exclusive:i reverse:i"},
    {"TopK", top_k, 1, 1, 2, 2, .attributes = "axis:i k:i largest:i sorted:i"},
    {0},
};
