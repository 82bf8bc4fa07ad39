// Element-wise kernels in fp64. Whoever asks for it wants the C library's accuracy.
#include "compute/graph/activation.h"

typedef double Real;
#include "compute/cpu/kernels/lanes_real.h"

#define FUNCTION_CASE(NAME, name)                                                                  \
    case OP_##NAME: EACH(y[i] = name(x[i])); break;

static void unary(int op, void *out, const void *values, size_t count) {
    const double *x = values;
    double *y = out;
    switch (op == OP_EXP_NEGATIVE ? OP_EXP : op) {
        FUNCTION_OPS(FUNCTION_CASE)
    default:
        for (size_t i = 0; i < count; i++)
            y[i] = activate(op, x[i]);
    }
}

const LaneKernels ISA_NAME(lanes_fp64) = {binary, unary, range,        moments,
                                          affine, dot,   multiply_tiny};
