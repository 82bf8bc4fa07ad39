// The element-wise operators that are a formula of several steps, most of them activations.
//
// Each formula takes an x that is no narrower than fp32, if it is a float.
#include "proto/onnx/lowering.h"

static Value *negative(const Lowering *node, Value *x) {
    return binary(node, OP_MUL, x, cast(node, size_value(node, -1), x->dtype));
}

static Value *sign(const Lowering *node, Value *x) {
    return if_above(node, x, 0, number_like(node, x, 1),
                    if_negative(node, x, number_like(node, x, -1), x));
}

static Value *reciprocal(const Lowering *node, Value *x) {
    return binary(node, OP_DIV, number_like(node, x, 1), x);
}

static Value *times_alpha(const Lowering *node, Value *x, double otherwise) {
    return with_number(node, OP_MUL, x, float_attribute(node, "alpha", otherwise));
}

static Value *leaky_relu(const Lowering *node, Value *x) {
    return if_negative(node, x, times_alpha(node, x, 0.01F), x);
}

static Value *parametric_relu(const Lowering *node, Value *x) {
    Value *slope = graph_expand(node->graph, widened(node, node->inputs[1]), &x->dims);
    return if_negative(node, x, binary(node, OP_MUL, x, slope), x);
}

static Value *thresholded_relu(const Lowering *node, Value *x) {
    return if_above(node, x, float_attribute(node, "alpha", 1), x, number_like(node, x, 0));
}

static Value *elu(const Lowering *node, Value *x) {
    return if_negative(node, x, times_alpha(node, unary(node, OP_EXPM1, x), 1), x);
}

static Value *selu(const Lowering *node, Value *x) {
    Value *below = times_alpha(node, unary(node, OP_EXPM1, x), 1.67326319F);
    return with_number(node, OP_MUL, if_negative(node, x, below, x),
                       float_attribute(node, "gamma", 1.05070102F));
}

static Value *celu(const Lowering *node, Value *x) {
    Value *scaled = with_number(node, OP_DIV, x, float_attribute(node, "alpha", 1));
    return if_negative(node, x, times_alpha(node, unary(node, OP_EXPM1, scaled), 1), x);
}

static Value *gelu(const Lowering *node, Value *x) {
    return unary(node, choice_attribute(node, "approximate", "none tanh") ? OP_GELU_TANH : OP_GELU,
                 x);
}

// In a form that cannot overflow.
static Value *softplus(const Lowering *node, Value *x) {
    Value *small = unary(node, OP_EXP, negative(node, absolute(node, x)));
    return binary(node, OP_ADD, unary(node, OP_LOG1P, small), unary(node, OP_RELU, x));
}

static Value *softsign(const Lowering *node, Value *x) {
    return binary(node, OP_DIV, x, with_number(node, OP_ADD, unary(node, OP_ABS, x), 1));
}

static Value *ramp(const Lowering *node, Value *x, double slope) {
    Value *line =
        with_number(node, OP_ADD, times_alpha(node, x, slope), float_attribute(node, "beta", 0.5));
    return with_number(node, OP_MIN, unary(node, OP_RELU, line), 1);
}

static Value *hard_sigmoid(const Lowering *node, Value *x) {
    return ramp(node, x, 0.2F);
}

static Value *hard_swish(const Lowering *node, Value *x) {
    return binary(node, OP_MUL, ramp(node, x, 1.0 / 6), x);
}

static Value *swish(const Lowering *node, Value *x) {
    return float_attribute(node, "alpha", 1) == 1
               ? unary(node, OP_SILU, x)
               : binary(node, OP_MUL, unary(node, OP_SIGMOID, times_alpha(node, x, 1)), x);
}

static Value *mish(const Lowering *node, Value *x) {
    return binary(node, OP_MUL, unary(node, OP_TANH, softplus(node, x)), x);
}

static Value *shrink(const Lowering *node, Value *x) {
    x = dtype_is_float(x->dtype) ? x : cast(node, x, DTYPE_FP64);
    double bias = float_attribute(node, "bias", 0), limit = float_attribute(node, "lambd", 0.5);
    return choose(
        node, with_number(node, OP_LT, x, -limit), with_number(node, OP_ADD, x, bias),
        if_above(node, x, limit, with_number(node, OP_SUB, x, bias), number_like(node, x, 0)));
}

// X(operator, first opset, inputs, formula, attributes)
#define FORMULAS(X)                                                                                \
    X("Abs", 6, 1, absolute, "")                                                                   \
    X("Neg", 6, 1, negative, "")                                                                   \
    X("Sign", 9, 1, sign, "")                                                                      \
    X("Reciprocal", 6, 1, reciprocal, "")                                                          \
    X("LeakyRelu", 6, 1, leaky_relu, "alpha:f")                                                    \
    X("PRelu", 7, 2, parametric_relu, "")                                                          \
    X("ThresholdedRelu", 10, 1, thresholded_relu, "alpha:f")                                       \
    X("Elu", 6, 1, elu, "alpha:f")                                                                 \
    X("Selu", 6, 1, selu, "alpha:f gamma:f")                                                       \
    X("Celu", 12, 1, celu, "alpha:f")                                                              \
    X("Gelu", 20, 1, gelu, "approximate:s")                                                        \
    X("Softplus", 1, 1, softplus, "")                                                              \
    X("Softsign", 1, 1, softsign, "")                                                              \
    X("HardSigmoid", 6, 1, hard_sigmoid, "alpha:f beta:f")                                         \
    X("HardSwish", 14, 1, hard_swish, "")                                                          \
    X("Swish", 24, 1, swish, "alpha:f")                                                            \
    X("Mish", 18, 1, mish, "")                                                                     \
    X("Shrink", 9, 1, shrink, "bias:f lambd:f")

#define FORMULA_LOWERING(name, since, count, formula, list)                                        \
    static void lower_##formula(Lowering *node) {                                                  \
        Value *x = node->inputs[0];                                                                \
        node->outputs[0] = cast(node, formula(node, widened(node, x)), x->dtype);                  \
    }
FORMULAS(FORMULA_LOWERING)

#define FORMULA_ROW(name, since, count, formula, list)                                             \
    {name, lower_##formula, since, count, count, 1, .attributes = (list)},

const Operator FORMULA_OPERATORS[] = {FORMULAS(FORMULA_ROW){0}};
