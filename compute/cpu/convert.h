// Converts runs of values between any two dtypes, with one rounding.
#pragma once

#include "compute/cpu/kernels.h"

// Reads `count` values of `data` from index `first`. `out` may not overlap them.
void convert(const Kernels *kernels, DType to, void *out, DType from, const void *data,
             size_t first, size_t count);

// Writes them from index `position` of `out`. Other threads may write the values on either side,
// even where those share a byte.
void convert_into(const Kernels *kernels, DType to, void *out, size_t position, DType from,
                  const void *values, size_t count);

// The dtype itself, or for a sub-byte one the 8-bit dtype that holds its values.
static inline DType whole_byte_dtype(DType dtype) {
    if (dtype_bits(dtype) >= 8)
        return dtype;
    return dtype_is_float(dtype)    ? DTYPE_FP8E4M3
           : dtype_is_signed(dtype) ? DTYPE_INT8
                                    : DTYPE_UINT8;
}
