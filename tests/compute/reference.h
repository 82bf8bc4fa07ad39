// What values mean and how they round, written from the formats' definitions. It shares no
// arithmetic with compute/, so the two cannot be wrong in the same way.
#pragma once

#include "compute/tensor.h"

// The value of stored bits. Exact for all but 64-bit integers.
double reference_decode(DType dtype, uint64_t code);

double reference_value(const Tensor *tensor, size_t index);

// What a float becomes in `dtype`: the nearest float, or the integer toward zero, clamped.
double reference_round(DType dtype, double value);

// What a cast makes of a value of the dtype `from`.
double reference_cast(DType to, DType from, double value);

// As ==, but NaN equals NaN, and the two zeros differ.
bool same_value(double a, double b);
