// What values mean and how they round, written from the formats' definitions. It shares no
// arithmetic with compute/, so the two cannot be wrong in the same way.
#pragma once

#include "compute/tensor/tensor.h"

// Holds every value of every dtype.
typedef long double Exact;

// The value of stored bits. Exact for all but 64-bit integers.
double reference_decode(DType dtype, uint64_t code);

// These two leave quantisation aside.
double reference_value(const Tensor *tensor, size_t index);
Exact reference_exact(const Tensor *tensor, size_t index);

// Which entry of `from` belongs to the value at `index` of `to`. `block` may be NULL.
size_t reference_index(const Shape *from, const Shape *to, const size_t *block, size_t index);

// The scale or zero point of one value of `tensor`, or `absent` if the parameter is NULL.
double reference_parameter(const Tensor *parameter, const Tensor *tensor, size_t index,
                           double absent);

// (data - zero_point) * scale
double reference_dequantised(const Tensor *tensor, size_t index);

// What a float becomes in `dtype`: the nearest float, or the integer toward zero, clamped.
Exact reference_round(DType dtype, Exact value);

// The low bits of an integer, as `dtype` reads them.
Exact reference_wrap(DType dtype, uint64_t bits);
uint64_t reference_bits(Exact integer);

// What a cast makes of a value of the dtype `from`. fp8 saturates.
Exact reference_cast(DType to, DType from, Exact value);

// As ==, but NaN equals NaN, and the two zeros differ.
bool same_value(Exact a, Exact b);
