// The operators with scales and zero points. Their codes reach the products as they are.
#include "proto/onnx/lowering.h"

// A scale or a zero point that is a list lies along this axis of the data. Accepts NULL.
static Value *parameter_along(const Lowering *node, Value *parameter, const Value *data,
                              int64_t axis) {
    if (!parameter || parameter->dims.rank != 1 || parameter->dims.at[0] == 1)
        return parameter;
    int rank = data->dims.rank;
    return rank == 1 ? parameter
                     : along_axis(node, parameter, checked_axis(node, axis, rank), rank);
}

// What QuantizeLinear and DequantizeLinear have in common.
typedef struct {
    Value *scale, *zero_point;
    const size_t *block;
} Linear;

static Linear read_linear(const Lowering *node) {
    Value *x = node->inputs[0];
    int64_t axis = integer_attribute(node, "axis", 1);
    int64_t block_size = bounded_attribute(node, "block_size", 0, 0, MAX_SETTING);
    if (!dtype_is_float(node->inputs[1]->dtype) && node->inputs[1]->dtype != DTYPE_INT32)
        refuse(node, "the scale is %s, but must be a float", dtype_name(node->inputs[1]->dtype));
    if (block_size == 0)
        return (Linear){parameter_along(node, node->inputs[1], x, axis),
                        parameter_along(node, node->inputs[2], x, axis), NULL};
    size_t *block = lowering_alloc(node, MAX_RANK, sizeof *block);
    for (int i = 0; i < MAX_RANK; i++)
        block[i] = 1;
    block[checked_axis(node, axis, x->dims.rank)] = block_size;
    return (Linear){node->inputs[1], node->inputs[2], block};
}

static void quantise_linear(Lowering *node) {
    Linear linear = read_linear(node);
    DType implied = linear.zero_point ? linear.zero_point->dtype : DTYPE_UINT8;
    DType dtype = dtype_attribute(node, "output_dtype", implied);
    if (linear.zero_point && dtype != implied)
        refuse(node, "attribute \"output_dtype\" is not the zero point's %s", dtype_name(implied));
    dtype_attribute(node, "precision", DTYPE_FP32); // the division is never narrower than fp32
    node->outputs[0] = graph_quantise(node->graph, node->inputs[0], linear.scale, linear.zero_point,
                                      linear.block, dtype, !flag_attribute(node, "saturate", true));
}

static void dequantise_linear(Lowering *node) {
    Linear linear = read_linear(node);
    DType implied = linear.scale->dtype == DTYPE_FP8E8M0 ? DTYPE_FP32 : linear.scale->dtype;
    DType dtype = dtype_attribute(node, "output_dtype", implied);
    node->outputs[0] = graph_dequantise(node->graph, node->inputs[0], linear.scale,
                                        linear.zero_point, linear.block, dtype);
}

static void dynamic_quantise(Lowering *node) {
    Value *x = node->inputs[0];
    if (x->dtype != DTYPE_FP32)
        refuse(node, "the input is %s, but must be fp32", dtype_name(x->dtype));
    FittedScales fitted = graph_fit_scales(node->graph, x, &(Dims){0}, NULL, DTYPE_UINT8);
    node->outputs[0] =
        graph_quantise(node->graph, x, fitted.scale, fitted.zero_point, NULL, DTYPE_UINT8, false);
    node->outputs[1] = fitted.scale;
    node->outputs[2] = fitted.zero_point;
}

// An operand of a product: int32 without a scale, and else fp32. Lists lie along `axis`.
static Value *operand(const Lowering *node, Value *codes, Value *scale, Value *zero_point,
                      int axis) {
    if (!scale && (dtype_is_float(codes->dtype) || dtype_bits(codes->dtype) > 8))
        refuse(node, "an operand is %s, but must be int8 or uint8", dtype_name(codes->dtype));
    if (!scale && !zero_point)
        return codes;
    return graph_dequantise(node->graph, codes, parameter_along(node, scale, codes, axis),
                            parameter_along(node, zero_point, codes, axis), NULL,
                            scale ? DTYPE_FP32 : DTYPE_INT32);
}

// The inputs of the QLinear operators.
enum { A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, Y_SCALE, Y_ZERO, BIAS };

static Value *requantise(const Lowering *node, Value *y) {
    return graph_quantise(node->graph, y, single_input(node, Y_SCALE), single_input(node, Y_ZERO),
                          NULL, node->inputs[Y_ZERO]->dtype, false);
}

static void matmul_integer(Lowering *node) {
    Value **in = node->inputs;
    node->outputs[0] = graph_matmul(node->graph, operand(node, in[0], NULL, in[2], -2),
                                    operand(node, in[1], NULL, in[3], -1));
}

static void linear_matmul(Lowering *node) {
    Value **in = node->inputs;
    Value *y = graph_matmul(node->graph, operand(node, in[A], in[A_SCALE], in[A_ZERO], -2),
                            operand(node, in[B], in[B_SCALE], in[B_ZERO], -1));
    node->outputs[0] = requantise(node, y);
}

static void conv_integer(Lowering *node) {
    Value **in = node->inputs;
    node->outputs[0] =
        convolve(node, operand(node, in[0], NULL, in[2], 1), operand(node, in[1], NULL, in[3], 0));
}

static void linear_conv(Lowering *node) {
    Value **in = node->inputs;
    Value *y = convolve(node, operand(node, in[A], single_input(node, A_SCALE), in[A_ZERO], 1),
                        operand(node, in[B], in[B_SCALE], in[B_ZERO], 0));
    if (in[BIAS]) {
        Value *unit = binary(node, OP_MUL, single_input(node, A_SCALE), in[B_SCALE]);
        Value *bias = binary(node, OP_MUL, cast(node, in[BIAS], DTYPE_FP32), unit);
        y = binary(node, OP_ADD, y, along_axis(node, bias, 1, y->dims.rank));
    }
    node->outputs[0] = requantise(node, y);
}

// The first `columns` values of each row of bytes, which is padded to `padded` values or more.
static Value *unpack(const Lowering *node, size_t input, DType dtype, Shape shape, size_t padded) {
    Value *bytes = node->inputs[input];
    size_t row_bytes = dtype_bytes(dtype, padded);
    if (bytes->dtype != DTYPE_UINT8)
        refuse(node, "input %zu is %s, but must be uint8", input, dtype_name(bytes->dtype));
    dim_require_equal(node->graph, dims_count(node->graph, &bytes->dims),
                      (Dim)(shape.dims[0] * row_bytes),
                      "the bytes of an input and those that K, N, bits and block_size call for");
    Shape whole = {2, {shape.dims[0], row_bytes * 8 / dtype_bits(dtype)}};
    return graph_slice(node->graph, reinterpret(node, bytes, dtype, &whole), 1, 0,
                       (Dim)shape.dims[1], 1);
}

static void matmul_bits(Lowering *node) {
    enum { X, CODES, SCALES, ZERO_POINTS, GROUPS, OFFSET };
    size_t depth = bounded_attribute(node, "K", 0, 1, MAX_SETTING);
    size_t columns = bounded_attribute(node, "N", 0, 1, MAX_SETTING / 2);
    size_t block = bounded_attribute(node, "block_size", 0, 16, MAX_SETTING);
    int64_t bits = integer_attribute(node, "bits", 4);
    bounded_attribute(node, "accuracy_level", 0, 0, 4); // the least that will do
    if ((bits != 2 && bits != 4 && bits != 8) || (block & (block - 1)))
        refuse(node, "attribute \"bits\" must be 2, 4 or 8, and \"block_size\" a power of 2");
    if (node->inputs[GROUPS])
        refuse(node, "gemmd does not take the input g_idx");
    DType dtype = bits == 2 ? DTYPE_UINT2 : bits == 4 ? DTYPE_UINT4 : DTYPE_UINT8;

    size_t blocks = ceil_div(depth, block);
    Shape entries = {2, {columns, blocks}};
    Value *zero_point = node->inputs[ZERO_POINTS];
    if (!zero_point)
        zero_point = graph_scalar(node->graph, dtype, 1 << (bits - 1));
    else if (dtype_is_float(zero_point->dtype))
        zero_point = reshape(node, zero_point, dims_of_shape(&entries));
    else
        zero_point = unpack(node, ZERO_POINTS, dtype, entries, blocks);
    Value *codes = unpack(node, CODES, dtype, (Shape){2, {columns, depth}}, blocks * block);
    Value *scales = reshape(node, node->inputs[SCALES], dims_of_shape(&entries));
    Value *weights = graph_dequantise(node->graph, codes, scales, zero_point,
                                      (size_t[MAX_RANK]){1, block}, node->inputs[X]->dtype);
    node->outputs[0] = graph_product(node->graph, node->inputs[X], weights, node->inputs[OFFSET],
                                     (Matmul){.alpha = 1, .beta = 1, .trans_b = true});
}

const Operator QUANTISED_OPERATORS[] = {
    {"QuantizeLinear", quantise_linear, 10, 2, 3, 1,
     .attributes = "axis:i block_size:i output_dtype:i precision:i saturate:i"},
    {"DequantizeLinear", dequantise_linear, 10, 2, 3, 1,
     .attributes = "axis:i block_size:i output_dtype:i"},
    {"DynamicQuantizeLinear", dynamic_quantise, 11, 1, 1, 3, .attributes = ""},
    {"MatMulInteger", matmul_integer, 10, 2, 4, 1, .attributes = ""},
    {"QLinearMatMul", linear_matmul, 10, 8, 8, 1, .attributes = ""},
    {"ConvInteger", conv_integer, 10, 2, 4, 1, .attributes = CONV_ATTRIBUTES},
    {"QLinearConv", linear_conv, 10, 8, 9, 1, .attributes = CONV_ATTRIBUTES},
    {0},
};

const Operator MICROSOFT_OPERATORS[] = {
    {"MatMulNBits", matmul_bits, 1, 3, 6, 1,
     .attributes = "K:i! N:i! bits:i block_size:i! accuracy_level:i"},
    {0},
};
