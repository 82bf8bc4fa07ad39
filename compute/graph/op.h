// What a node can do. An element-wise op is one row here, which both the CPU and the GPU compile.
#pragma once

#include "compute/tensor/dtype.h"

// X(NAME, name, formula), of `a` and `b` in any lane: fp32, fp64, int64 or uint64. Those before DIV
// run unsigned for int64 too, so that they wrap. The kernels see to integer division's edge cases.
#define ARITHMETIC_OPS(X)                                                                          \
    X(ADD, add, a + b)                                                                             \
    X(SUB, sub, a - b)                                                                             \
    X(MUL, mul, (a * b))                                                                           \
    X(DIV, div, a / b)                                                                             \
    X(MIN, min, (a < b) | (a != a) ? a : b)                                                        \
    X(MAX, max, (a > b) | (a != a) ? a : b)

#define COMPARISON_OPS(X)                                                                          \
    X(EQ, eq, a == b)                                                                              \
    X(NE, ne, a != b)                                                                              \
    X(LT, lt, a < b)                                                                               \
    X(LE, le, a <= b)                                                                              \
    X(GT, gt, a > b)                                                                               \
    X(GE, ge, a >= b)

// Of `x` in fp64, with the helpers in activation.h. cpu/kernels/lanes_fp32.c has a quicker
// name_fp32 for each.
#define ACTIVATION_OPS(X)                                                                          \
    X(GELU, gelu, gated(x, 0.5 * erfc(-x * M_SQRT1_2)))                                            \
    X(GELU_TANH, gelu_tanh, gated(x, logistic(M_2_SQRTPI *M_SQRT2 *x *(1 + 0.044715 * x * x))))    \
    X(SILU, silu, gated(x, logistic(x)))                                                           \
    X(SIGMOID, sigmoid, logistic(x))                                                               \
    X(TANH, tanh, tanh(x))

// X(NAME, name): functions of the C library, which only graphs use.
// clang-format off
#define FUNCTION_OPS(X)                                                                            \
    X(ABS, fabs) X(CEIL, ceil) X(FLOOR, floor) X(RINT, rint) X(SQRT, sqrt) X(ERF, erf)             \
    X(EXP, exp) X(EXPM1, expm1) X(LOG, log) X(LOG1P, log1p)                                        \
    X(SIN, sin) X(COS, cos) X(TAN, tan) X(ASIN, asin) X(ACOS, acos) X(ATAN, atan)                  \
    X(SINH, sinh) X(COSH, cosh) X(ASINH, asinh) X(ACOSH, acosh) X(ATANH, atanh)

// OpenCL C has no variadic macros.
#define OP_CONSTANT(NAME, name, formula) OP_##NAME,
#define FUNCTION_CONSTANT(NAME, name) OP_##NAME,

// What a step can ask for.
typedef enum {
    OP_MATMUL,
    ARITHMETIC_OPS(OP_CONSTANT)
    COMPARISON_OPS(OP_CONSTANT)
    OP_RELU, // runs as a max with 0, so that integers stay integers
    ACTIVATION_OPS(OP_CONSTANT)
    OP_SOFTMAX,
    OP_L2_NORMALIZE,
    OP_LAYER_NORM,
    OP_CAST,
    OP_TOP_K,
    OP_COUNT
} Op;

// And what only graphs, or the engine itself, ask for.
enum {
    OP_ROUND = OP_COUNT, // to even, and NaN to 0
    OP_EXP_NEGATIVE,     // of values that are at most 0
    OP_ORDER_MIXED,      // the sign of a - b, where a is a uint64 and b an int64
    FUNCTION_OPS(FUNCTION_CONSTANT)
    OP_POW,
    OP_FMOD, // with the sign of the dividend
    OP_LOG_SOFTMAX,
    OP_RMS_NORM,
    OP_MEAN,
    OP_ARG_MIN,
    OP_ARG_MAX,
    ALL_OP_COUNT
};
// clang-format on

// OpenCL kernels read only what comes before this.
#ifndef __OPENCL_C_VERSION__

// Ops of one form take the same fields and follow the same typing rule.
typedef enum {
    FORM_MATMUL,
    FORM_ARITHMETIC,
    FORM_COMPARISON,
    FORM_ACTIVATION,
    FORM_ROW,
    FORM_LAYER_NORM,
    FORM_CAST,
    FORM_TOP_K,
    FORM_COUNT
} OpForm;

typedef struct {
    const char *name;
    OpForm form;
} OpInfo;

extern const OpInfo OPS[ALL_OP_COUNT];

static inline bool op_compares(int op) {
    return OPS[op].form == FORM_COMPARISON;
}

// The bits, in `lane`, of what a reduction gives for no values of `dtype`.
uint64_t reduction_identity(int op, DType lane, DType dtype);

#endif
