// Element-wise arithmetic and reductions on `Real`, which the including file defines.
#pragma once

#include <math.h>

#include "compute/cpu/kernels/lanes.h"

static void binary(int op, void *out, const void *left, const void *right, size_t count) {
    typedef Real Lane;
    switch (op) {
        BINARY_CASES
    case OP_POW: EACH_PAIR(Lane, _Generic(a, float : powf, default : pow)(a, b)); break;
    case OP_FMOD: EACH_PAIR(Lane, _Generic(a, float : fmodf, default : fmod)(a, b)); break;
    default: break;
    }
}

static void range(const void *values, size_t count, double bounds[2]) {
    const Real *x = values;
    Real low = INFINITY, high = -INFINITY;
    int unordered = 0;
#pragma omp simd reduction(min : low) reduction(max : high) reduction(| : unordered)
    for (size_t i = 0; i < count; i++) {
        low = x[i] < low ? x[i] : low;
        high = x[i] > high ? x[i] : high;
        unordered |= x[i] != x[i];
    }
    bounds[0] = unordered ? NAN : low < bounds[0] ? low : bounds[0];
    bounds[1] = unordered ? NAN : high > bounds[1] ? high : bounds[1];
}

// The partial sums are spelt out so that their order depends on the count alone.
static void moments(const void *values, size_t count, double center, double factor,
                    double sums[2]) {
    enum { PARTS = 16 };
    const Real *x = values;
    double plain[PARTS] = {0}, squared[PARTS] = {0};
    size_t whole = count / PARTS * PARTS;
    for (size_t first = 0; first < whole; first += PARTS) {
#pragma omp simd
        for (size_t part = 0; part < PARTS; part++) {
            double value = (x[first + part] - center) * factor;
            plain[part] += value;
            squared[part] += value * value;
        }
    }
    for (size_t part = 0; part < PARTS; part++) {
        double value = whole + part < count ? (x[whole + part] - center) * factor : 0;
        sums[0] += plain[part] + value;
        sums[1] += squared[part] + value * value;
    }
}

static void affine(void *out, const void *values, size_t count, double center, double factor) {
    EACH(((Real *)out)[i] = (Real)((((const Real *)values)[i] - center) * factor));
}
