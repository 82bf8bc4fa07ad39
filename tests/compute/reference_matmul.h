// Products by three plain loops in float64, and how near a result must come to them.
#pragma once

#include "tests/compute/matmul.h"

// Each value of a right result lies between its `low` and its `high`.
typedef struct {
    DType dtype;
    Shape shape;
    double *low, *high;
} Expected;

typedef struct {
    char text[512];
} Mismatch;

// Integer results have no tolerance: float64 holds any sum of 8-bit products exactly.
Expected reference_matmul(const MatmulCase *matmul);

bool expected_matches(const Expected *expected, const Tensor *result, Mismatch *mismatch);
void expected_clear(Expected *expected);
