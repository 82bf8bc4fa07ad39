// Reads and checks the sizes and axes that nodes are given, and makes the values that many need.
#include "proto/onnx/lowering.h"

#include <inttypes.h>

int checked_axis(const Lowering *node, int64_t axis, int rank) {
    if (axis < -rank || axis >= rank)
        refuse(node, "axis %" PRId64 " is out of range for rank %d", axis, rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

void require_rank(const Lowering *node, size_t input, int least, int most) {
    const Dims *dims = &node->inputs[input]->dims;
    if (dims->rank < least || dims->rank > most)
        graph_refuse(node->graph, ERROR_SHAPE_MISMATCH,
                     "input %zu has the shape %s, but must have from %d to %d axes", input,
                     dims_text(node->graph, dims).text, least, most);
}

Sizes sizes_operand(const Lowering *node, size_t input, const char *attribute) {
    bool is_attribute = attribute && has_attribute(node, attribute);
    Sizes sizes = {0};
    if (input < node->input_count && node->inputs[input]) {
        if (is_attribute)
            refuse(node, "\"%s\" is given both as an input and as an attribute", attribute);
        require_rank(node, input, 0, 1);
        bool is_empty = dims_count(node->graph, &node->inputs[input]->dims) == 0;
        sizes.at = is_empty ? lowering_alloc(node, 1, sizeof(Dim))
                            : graph_known_sizes(node->graph, node->inputs[input], &sizes.count);
    } else if (is_attribute) {
        Integers list = integers_attribute(node, attribute);
        Dim *dims = lowering_alloc(node, list.count, sizeof *dims);
        for (size_t i = 0; i < list.count; i++)
            dims[i] = dim_of(list.at[i]);
        sizes = (Sizes){dims, list.count};
    }
    return sizes;
}

Value *single_input(const Lowering *node, size_t input) {
    Value *value = node->inputs[input];
    dim_require_equal(node->graph, dims_count(node->graph, &value->dims), 1,
                      "1 and the number of values in a scalar input");
    return reshape(node, value, (Dims){0});
}

Dim size_input(const Lowering *node, size_t input) {
    size_t count;
    return *graph_known_sizes(node->graph, single_input(node, input), &count);
}

void push_size(const Lowering *node, Dims *dims, Dim size) {
    if (dims->rank == MAX_RANK)
        graph_refuse(node->graph, ERROR_TOO_LARGE, "this takes a value of more than %d axes",
                     MAX_RANK);
    dims->at[dims->rank++] = size;
}

Dims dims_of_sizes(const Lowering *node, Sizes sizes) {
    Dims dims = {0};
    for (size_t i = 0; i < sizes.count; i++)
        push_size(node, &dims, sizes.at[i]);
    return dims;
}

int64_t fixed(const Lowering *node, Dim dim) {
    if (!dim_is_fixed(dim))
        graph_needs_inputs(node->graph);
    return dim;
}

unsigned axis_bits(const Lowering *node, Sizes axes, int rank) {
    unsigned bits = 0;
    for (size_t i = 0; i < axes.count; i++) {
        int axis = checked_axis(node, fixed(node, axes.at[i]), rank);
        if (bits >> axis & 1)
            refuse(node, "axis %d is given twice", axis);
        bits |= 1U << axis;
    }
    return bits;
}

Value *widened(const Lowering *node, Value *value) {
    bool is_narrow = dtype_is_float(value->dtype) && dtype_bits(value->dtype) < 32;
    return is_narrow ? cast(node, value, DTYPE_FP32) : value;
}

Value *absolute(const Lowering *node, Value *value) {
    if (dtype_is_float(value->dtype))
        return unary(node, OP_ABS, value);
    return dtype_is_signed(value->dtype)
               ? binary(node, OP_MAX, value, with_number(node, OP_MUL, value, -1))
               : value;
}

Value *size_value(const Lowering *node, Dim size) {
    return graph_sizes(node->graph, DTYPE_INT64, &(Dims){0}, &size);
}

Value *along_axis(const Lowering *node, Value *list, int axis, int rank) {
    Dims dims = {.rank = rank};
    for (int i = 0; i < rank; i++)
        dims.at[i] = i == axis ? dims_count(node->graph, &list->dims) : 1;
    return reshape(node, list, dims);
}

Value *places_along(const Lowering *node, const Dims *dims, int axis) {
    return along_axis(node, graph_range(node->graph, dims->at[axis]), axis, dims->rank);
}

Value *drop_axes(const Lowering *node, Value *value, unsigned axes) {
    Dims dims = {0};
    for (int axis = 0; axis < value->dims.rank; axis++)
        if (!(axes >> axis & 1))
            dims.at[dims.rank++] = value->dims.at[axis];
    return reshape(node, value, dims);
}

Value *flip(const Lowering *node, Value *value, int axis) {
    Dim size = value->dims.at[axis];
    return size == 0
               ? value
               : graph_slice(node->graph, value, axis, dim_sub(node->graph, size, 1), size, -1);
}

Value *pad_axis(const Lowering *node, Value *value, int axis, Dim before, Dim after, double fill) {
    Dim befores[MAX_RANK] = {0}, afters[MAX_RANK] = {0};
    befores[axis] = before;
    afters[axis] = after;
    return graph_pad(node->graph, value, befores, afters, number_like(node, value, fill));
}
