// The activations in fp64, as the CPU and the GPU both compute them.
#pragma once

#include <float.h>
#include <math.h>

#include "compute/graph/op.h"

#ifdef __CUDACC__
#define ON_ANY_DEVICE __device__ inline
#else
#define ON_ANY_DEVICE static inline
#endif

ON_ANY_DEVICE double logistic(double x) {
    double small = exp(-fabs(x));
    return (x < 0 ? small : 1) / (1 + small);
}

// A gate of 0 must give 0 for -Infinity too.
ON_ANY_DEVICE double gated(double x, double gate) {
    return (x < -DBL_MAX ? -DBL_MAX : x) * gate;
}

#define ACTIVATION_CASE(NAME, name, formula)                                                       \
    case OP_##NAME: return formula;

// `op` is one of ACTIVATION_OPS, or OP_ROUND.
ON_ANY_DEVICE double activate(int op, double x) {
    switch (op) {
        ACTIVATION_OPS(ACTIVATION_CASE)
    default: return isnan(x) ? 0 : rint(x);
    }
}
