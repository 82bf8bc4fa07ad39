// Single values on the GPU, with the results that compute/tensor/number.h defines.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "compute/cuda/gpu.cuh"

// A value's stored bits.
using Code = uint64_t;

static_assert(DTYPE_FP64 + 3 == DTYPE_BF16 && DTYPE_INT64 + 5 == DTYPE_INT2 &&
                  DTYPE_INT2 + 1 == DTYPE_UINT64 && DTYPE_UINT64 + 5 == DTYPE_UINT2,
              "floats come first, and then the integers by halving width");

__device__ inline bool is_float(DType dtype) {
    return dtype < DTYPE_INT64;
}

__device__ inline bool is_signed(DType dtype) {
    return dtype >= DTYPE_INT64 && dtype <= DTYPE_INT2;
}

__device__ inline unsigned bits_of(DType dtype) {
    if (is_float(dtype))
        return dtype <= DTYPE_FP32 ? 64 >> (dtype - DTYPE_FP64) : dtype <= DTYPE_BF16 ? 16 : 8;
    return dtype == DTYPE_BOOL ? 8
                               : 64 >> (dtype - (is_signed(dtype) ? DTYPE_INT64 : DTYPE_UINT64));
}

__device__ inline Code low_bits(unsigned count) {
    return UINT64_MAX >> (64 - count);
}

__device__ inline Code load(DType dtype, const void *data, size_t index) {
    unsigned bits = bits_of(dtype);
    switch (bits) {
    case 64: return ((const uint64_t *)data)[index];
    case 32: return ((const uint32_t *)data)[index];
    case 16: return ((const uint16_t *)data)[index];
    default: return ((const uint8_t *)data)[index * bits / 8] >> index * bits % 8 & low_bits(bits);
    }
}

__device__ inline void store(DType dtype, void *data, size_t index, Code code) {
    unsigned bits = bits_of(dtype);
    switch (bits) {
    case 64: ((uint64_t *)data)[index] = code; break;
    case 32: ((uint32_t *)data)[index] = code; break;
    case 16: ((uint16_t *)data)[index] = code; break;
    case 8: ((uint8_t *)data)[index] = code; break;
    default: atomicOr((unsigned *)data + index * bits / 32, (unsigned)code << index * bits % 32);
    }
}

__device__ inline Code code_of(float value) {
    return __float_as_uint(value);
}

__device__ inline Code code_of(double value) {
    return __double_as_longlong(value);
}

__device__ inline int64_t to_integer(DType dtype, Code code) {
    unsigned spare = is_signed(dtype) ? 64 - bits_of(dtype) : 0;
    return dtype == DTYPE_BOOL ? code != 0 : (int64_t)(code << spare) >> spare;
}

// An 8-bit float, as a row of FP8_DTYPES describes it.
template <int FRACTION_BITS, bool FINITE_ONLY> struct Fp8 {
    static constexpr int BIAS = (1 << (6 - FRACTION_BITS)) - 1, FP16_BIAS = 15;
    static constexpr Code OVERFLOW_CODE =
        FINITE_ONLY ? 0x7F : 0x7F >> FRACTION_BITS << FRACTION_BITS;
    static constexpr Code NAN_CODE = OVERFLOW_CODE | 1 << (FRACTION_BITS - 1);

    static __device__ float decode(Code code) {
        if (BIAS == FP16_BIAS)
            return __half2float(__ushort_as_half(code << 8));
        // An fp16 with the same fields differs only in its bias.
        Code fields = code & 0x7F;
        float magnitude = __half2float(__ushort_as_half(fields << (10 - FRACTION_BITS))) *
                          (1 << (FP16_BIAS - BIAS));
        if (!FINITE_ONLY && fields >= OVERFLOW_CODE)
            magnitude = INFINITY;
        bool is_nan = FINITE_ONLY ? fields == NAN_CODE : fields > OVERFLOW_CODE;
        return copysignf(is_nan ? NAN : magnitude, code & 0x80 ? -1 : 1);
    }

    static __device__ Code encode(double value) {
        constexpr int LOWEST_EXPONENT = 1 - BIAS;
        Code sign = signbit(value) ? 0x80 : 0;
        if (!isfinite(value))
            return sign | (isnan(value) ? NAN_CODE : OVERFLOW_CODE);
        int exponent = max(ilogb(value), LOWEST_EXPONENT);
        Code magnitude = ((Code)(exponent - LOWEST_EXPONENT) << FRACTION_BITS) +
                         (Code)rint(ldexp(fabs(value), FRACTION_BITS - exponent));
        return sign | min(magnitude, OVERFLOW_CODE);
    }
};

#define DECODE_CASE(NAME, name, fraction_bits, finite_only, ...)                                   \
    case DTYPE_##NAME:                                                                             \
        return Fp8<fraction_bits, finite_only>::decode(code);
#define ENCODE_CASE(NAME, name, fraction_bits, finite_only, ...)                                   \
    case DTYPE_##NAME: return Fp8<fraction_bits, finite_only>::encode(value);

// Floats of up to 32 bits.
__device__ inline float to_float(DType dtype, Code code) {
    switch (dtype) {
    case DTYPE_FP32: return __uint_as_float(code);
    case DTYPE_BF16: return __uint_as_float(code << 16);
    case DTYPE_FP16: return __half2float(__ushort_as_half(code));
    default: FP8_DTYPES(DECODE_CASE)
    }
}

__device__ inline double to_double(DType dtype, Code code) {
    if (is_float(dtype))
        return dtype == DTYPE_FP64 ? __longlong_as_double(code) : to_float(dtype, code);
    return dtype == DTYPE_UINT64 ? (double)code : (double)to_integer(dtype, code);
}

__device__ inline Code clamp_to_integer(DType dtype, double value) {
    Code all = low_bits(bits_of(dtype));
    if (isnan(value))
        return 0;
    if (!is_signed(dtype))
        return min((Code)__double2ull_rz(value), all);
    int64_t largest = all >> 1;
    return max(min((int64_t)__double2ll_rz(value), largest), -largest - 1) & all;
}

__device__ inline Code from_double(DType dtype, double value) {
    switch (dtype) {
        FP8_DTYPES(ENCODE_CASE)
    case DTYPE_FP64: return code_of(value);
    case DTYPE_FP32: return code_of((float)value);
    case DTYPE_FP16: return __half_as_ushort(__double2half(value));
    case DTYPE_BF16: return __bfloat16_as_ushort(__double2bfloat16(value));
    case DTYPE_BOOL: return value != 0;
    default: return clamp_to_integer(dtype, value);
    }
}

// Not inlined, as it is called from everywhere.
__device__ __noinline__ inline Code convert_apart(DType to, DType from, Code code) {
    if (is_float(from) || to == DTYPE_FP64)
        return from_double(to, to_double(from, code));
    int64_t integer = to_integer(from, code);
    if (!is_float(to))
        return to == DTYPE_BOOL ? integer != 0 : integer & low_bits(bits_of(to));
    // Rounding to odd first makes two roundings give what one would.
    bool negative = is_signed(from) && integer < 0;
    uint64_t magnitude = negative ? -(uint64_t)integer : integer;
    double odd = __ull2double_rz(magnitude);
    odd = __longlong_as_double(code_of(odd) | (__double2ull_rz(odd) != magnitude));
    return from_double(to, negative ? -odd : odd);
}

__device__ inline Code convert(DType to, DType from, Code code) {
    if (to == from && to != DTYPE_BOOL)
        return code;
    if (to == DTYPE_FP32 && (from == DTYPE_FP16 || from == DTYPE_BF16))
        return from == DTYPE_BF16 ? code << 16 : code_of(to_float(DTYPE_FP16, code));
    if (from == DTYPE_FP32 && to == DTYPE_FP16)
        return __half_as_ushort(__float2half_rn(__uint_as_float(code)));
    return convert_apart(to, from, code);
}

// The index of the stored entry that a position sees.
__device__ inline size_t locate(const GpuView &view, size_t position) {
    size_t entry = 0;
#pragma unroll 1
    for (int i = 0; i < view.axis_count; i++) {
        size_t index = position;
        if (i + 1 < view.axis_count) {
            position /= view.axes[i].extent;
            index -= position * view.axes[i].extent;
        }
        if (view.axes[i].block > 1)
            index /= view.axes[i].block;
        entry += index * view.axes[i].stride;
    }
    return entry;
}

__device__ inline Code read(const GpuView &view, size_t position, DType dtype) {
    return convert(dtype, view.dtype, load(view.dtype, view.data, locate(view, position)));
}
