// Single values of any dtype. This is the definition of every conversion; kernels must agree.
//
// A "code" is a value's stored bits, in the low end of a uint64_t.
#pragma once

#include "compute/tensor/dtype.h"

// `index` counts values. Sub-byte values start in the lowest bits; a store keeps its neighbours.
uint64_t code_load(DType dtype, const void *data, size_t index);
void code_store(DType dtype, void *data, size_t index, uint64_t code);

// Exact, except that 64-bit integers round to nearest.
double code_to_double(DType dtype, uint64_t code);

// Integer dtypes and bool only. A uint64 keeps its bits.
int64_t code_to_integer(DType dtype, uint64_t code);

// Floats round once to nearest even. They overflow to infinity, or to NaN where they have none;
// fp4e2m1 has neither, so it clamps and NaN gives -0. fp8e8m0 rounds up, and a negative gives NaN.
// Integers round toward zero and clamp, and NaN gives 0.
uint64_t code_from_double(DType dtype, double value);

// Any dtype to any other with one rounding. Between integers the low bits are kept.
uint64_t code_convert(DType to, DType from, uint64_t code);
