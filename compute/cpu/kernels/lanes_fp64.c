// Element-wise kernels in fp64. Whoever asks for it wants the C library's accuracy.
#include "compute/graph/activation.h"

typedef double Real;
#include "compute/cpu/kernels/lanes_real.h"

static void unary(int op, void *out, const void *values, size_t count) {
    const double *x = values;
    double *y = out;
    if (op == OP_EXP_NEGATIVE) {
        for (size_t i = 0; i < count; i++)
            y[i] = exp(x[i]);
        return;
    }
    for (size_t i = 0; i < count; i++)
        y[i] = activate(op, x[i]);
}

const LaneKernels ISA_NAME(lanes_fp64) = {binary, unary, range, moments, affine};
