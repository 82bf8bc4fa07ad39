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

typedef Real Reals VECTOR;
enum { REAL_LANES = VECTOR_BYTES / sizeof(Real) };
#define fused_reals _Generic((Real)0, float : fused_floats, default : fused_doubles)

static double dot(const void *left, const void *right, size_t count) {
    enum { PARTS = 4 };
    const Reals *a = left, *b = right;
    size_t vectors = round_down(count / REAL_LANES, PARTS);
    Reals sums[PARTS] = {0};
    for (size_t first = 0; first < vectors; first += PARTS) {
        UNROLLED
        for (size_t part = 0; part < PARTS; part++)
            sums[part] = fused_reals(a[first + part], b[first + part], sums[part]);
    }
    for (; vectors < count / REAL_LANES; vectors++)
        sums[0] = fused_reals(a[vectors], b[vectors], sums[0]);
    Reals lanes = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    double totals[PARTS] = {0};
    UNROLLED
    for (size_t lane = 0; lane < REAL_LANES; lane++)
        totals[lane % PARTS] += lanes[lane];
    for (size_t i = vectors * REAL_LANES; i < count; i++)
        totals[0] += (double)((const Real *)left)[i] * ((const Real *)right)[i];
    return (totals[0] + totals[1]) + (totals[2] + totals[3]);
}

// Lanes past a row's end hold nothing of use, and the next row is written over them.
static void multiply_tiny(const TinyProducts *given) {
    const TinyProducts tiny = *given;
    const Real *a = tiny.a, *b = tiny.b;
    Real *out = tiny.out;
    for (size_t matrix = 0; matrix < tiny.count; matrix++, b += tiny.depth * tiny.columns) {
        for (size_t row = 0; row < tiny.rows; row++, a += tiny.depth, out += tiny.columns) {
            for (size_t column = 0; column < tiny.columns; column += REAL_LANES) {
                Reals sums = {0};
                for (size_t k = 0; k < tiny.depth; k++)
                    sums = fused_reals(*(const Reals *)(b + k * tiny.columns + column),
                                       BROADCAST(Reals, a[k]), sums);
                *(Reals *)(out + column) = sums;
            }
        }
    }
}
