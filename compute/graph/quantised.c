// Values with scales and zero points.
#include <string.h>

#include "compute/graph/builder.h"

static const size_t *copy_block(Graph *graph, const size_t *block, int rank) {
    size_t *copy = graph_alloc(graph, MAX_RANK, sizeof *copy);
    for (int axis = 0; axis < MAX_RANK; axis++) {
        copy[axis] = block && axis < rank ? block[axis] : 1;
        if (copy[axis] == 0 || copy[axis] > INT32_MAX)
            graph_refuse(graph, ERROR_INVALID_VALUE, "a block of %zu values is out of range",
                         copy[axis]);
    }
    return copy;
}

static void check_entries(Graph *graph, const Dims *entries, const Dims *data,
                          const size_t *block) {
    if (entries->rank != 0 && entries->rank != data->rank)
        graph_refuse(graph, ERROR_SHAPE_MISMATCH, "scales of shape %s do not suit data of %s",
                     dims_text(graph, entries).text, dims_text(graph, data).text);
    for (int axis = 0; axis < entries->rank; axis++) {
        Dim size = (Dim)block[axis];
        if (entries->at[axis] != 1)
            dim_require_equal(graph, entries->at[axis],
                              dim_div(graph, dim_add(graph, data->at[axis], size - 1), size),
                              "the numbers of scales and of blocks along an axis");
    }
}

// A single number loses its axes.
static Value *align_parameter(Graph *graph, Value *parameter, const Dims *data,
                              const size_t *block) {
    if (!parameter)
        return NULL;
    parameter = graph_plain(graph, parameter);
    if (dims_count(graph, &parameter->dims) == 1)
        return graph_reshape(graph, parameter, &(Dims){0});
    check_entries(graph, &parameter->dims, data, block);
    return parameter;
}

static Shift shift_of(const Value *zero_point, DType codes) {
    if (!zero_point)
        return SHIFT_NONE;
    if (dtype_is_float(zero_point->dtype) || dtype_is_float(codes))
        return SHIFT_FLOAT;
    return zero_point->dtype == codes ? SHIFT_IN_RANGE : SHIFT_WIDE;
}

Value *graph_dequantise(Graph *graph, Value *codes, Value *scale, Value *zero_point,
                        const size_t *block, DType dtype) {
    if (!scale && !zero_point)
        return graph_cast(graph, codes, dtype);
    codes = graph_plain(graph, codes);
    if (!dtype_is_float(dtype) && (scale || shift_of(zero_point, codes->dtype) == SHIFT_FLOAT))
        graph_refuse(graph, ERROR_INVALID_VALUE, "scaled values are floats, and cannot be %s",
                     dtype_name(dtype));
    Scaling *scaling = graph_alloc(graph, 1, sizeof *scaling);
    memcpy(scaling->block, copy_block(graph, block, codes->dims.rank), sizeof scaling->block);
    scaling->blocked = block;
    scaling->scale = align_parameter(graph, scale, &codes->dims, scaling->block);
    scaling->zero_point = align_parameter(graph, zero_point, &codes->dims, scaling->block);
    scaling->shift = shift_of(zero_point, codes->dtype);
    return value_with_scaling(graph, codes, scaling, dtype);
}

Value *graph_quantise(Graph *graph, Value *value, Value *scale, Value *zero_point,
                      const size_t *block, DType dtype, bool overflows) {
    const size_t *sizes = copy_block(graph, block, value->dims.rank);
    Value *inputs[] = {graph_plain(graph, value),
                       align_parameter(graph, scale, &value->dims, sizes),
                       align_parameter(graph, zero_point, &value->dims, sizes)};
    Node *node = graph_new_node(graph, PRIMITIVE_CAST, inputs, 3);
    node->lane = dtype_fits_fp32(value->dtype) ? DTYPE_FP32 : DTYPE_FP64;
    node->cast.block = sizes;
    node->cast.overflows = overflows;
    graph_new_output(graph, node, dtype, &value->dims);
    return graph_add(graph, node);
}

FittedScales graph_fit_scales(Graph *graph, Value *value, const Dims *entries, const size_t *block,
                              DType codes) {
    value = graph_plain(graph, value);
    Node *node = graph_new_node(graph, PRIMITIVE_FIT_SCALES, &value, 1);
    node->lane = DTYPE_FP32;
    node->cast.block = copy_block(graph, block, value->dims.rank);
    node->cast.codes = codes;
    check_entries(graph, entries, &value->dims, node->cast.block);
    graph_new_output(graph, node, DTYPE_FP32, entries);
    if (DTYPES[codes].kind == KIND_UNSIGNED)
        graph_new_output(graph, node, codes, entries);
    graph_add(graph, node);
    return (FittedScales){node->outputs[0], node->outputs[1]};
}
