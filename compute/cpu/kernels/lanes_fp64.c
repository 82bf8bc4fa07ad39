// Element-wise kernels in fp64. Whoever asks for it wants the C library's accuracy.
#include <float.h>

typedef double Real;
#include "compute/cpu/kernels/lanes_real.h"

static double sigmoid(double x) {
    double small = exp(-fabs(x));
    return (x < 0 ? small : 1) / (1 + small);
}

// A gate of 0 must give 0 for -Infinity too.
static double gated(double x, double gate) {
    return (x < -DBL_MAX ? -DBL_MAX : x) * gate;
}

static double apply(int op, double x) {
    switch (op) {
    case OP_GELU: return gated(x, 0.5 * erfc(-x * M_SQRT1_2));
    case OP_GELU_TANH: return gated(x, sigmoid(M_2_SQRTPI * M_SQRT2 * x * (1 + 0.044715 * x * x)));
    case OP_SILU: return gated(x, sigmoid(x));
    case OP_SIGMOID: return sigmoid(x);
    case OP_TANH: return tanh(x);
    case OP_EXP_NEGATIVE: return exp(x);
    default: return isnan(x) ? 0 : rint(x);
    }
}

static void unary(int op, void *out, const void *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        ((double *)out)[i] = apply(op, ((const double *)values)[i]);
}

const LaneKernels ISA_NAME(lanes_fp64) = {binary, unary, range, moments, affine};
