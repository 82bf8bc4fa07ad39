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
    if (dtype == DTYPE_FP4E2M1)
        return 4;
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

// A row of SMALL_FLOATS.
template <int FRACTION_BITS, FloatStyle STYLE, int BITS> struct SmallFloat {
    static constexpr int LOWEST_EXPONENT =
        2 - (1 << (BITS - FRACTION_BITS - 2)) - (STYLE == FLOAT_FNUZ);
    static constexpr unsigned SIGN = 1 << (BITS - 1);
    // The least magnitude that is no finite number.
    static constexpr unsigned BEYOND =
        STYLE == FLOAT_IEEE ? SIGN - (1 << FRACTION_BITS) : SIGN - (STYLE == FLOAT_FINITE);

    static __device__ float decode(unsigned code) {
        // An fp32 with the same fields differs only in its bias.
        unsigned fields = code & (SIGN - 1);
        float magnitude = __uint_as_float(fields << (23 - FRACTION_BITS)) *
                          __uint_as_float((127 + 126 + LOWEST_EXPONENT) << 23);
        if (fields >= BEYOND || (STYLE == FLOAT_FNUZ && code == SIGN))
            magnitude = STYLE == FLOAT_IEEE && fields == BEYOND ? INFINITY : NAN;
        return copysignf(magnitude, code & SIGN && (fields || STYLE != FLOAT_FNUZ) ? -1 : 1);
    }

    static __device__ Code encode(double value) {
        Code sign = signbit(value) ? SIGN : 0, magnitude = BEYOND;
        if (isfinite(value)) {
            int exponent = max(ilogb(value), LOWEST_EXPONENT);
            magnitude = min(((Code)(exponent - LOWEST_EXPONENT) << FRACTION_BITS) +
                                (Code)rint(ldexp(fabs(value), FRACTION_BITS - exponent)),
                            magnitude);
        }
        if (STYLE == FLOAT_FNUZ)
            return magnitude ? sign | magnitude : 0;
        if (STYLE == FLOAT_NUMBERS)
            return isnan(value) ? SIGN : sign | (magnitude - (magnitude == BEYOND));
        return sign | magnitude | (Code)isnan(value) << (FRACTION_BITS - 1);
    }
};

// It rounds up.
template <> struct SmallFloat<0, FLOAT_POWERS, 8> {
    static __device__ float decode(unsigned code) {
        return code == UINT8_MAX ? NAN : code == 0 ? 0x1p-127F : __uint_as_float(code << 23);
    }

    static __device__ Code encode(double value) {
        if (!(value >= 0 && value <= 0x1p127))
            return UINT8_MAX;
        return value <= 0x1p-127 ? 0 : ilogb(nextafter(value, 0.0)) + 128;
    }
};

// clang-format off
#define DECODE_CASE(NAME, name, fraction_bits, style, bits, ...) \
    case DTYPE_##NAME: return SmallFloat<fraction_bits, style, bits>::decode(code);
#define ENCODE_CASE(NAME, name, fraction_bits, style, bits, ...) \
    case DTYPE_##NAME: return SmallFloat<fraction_bits, style, bits>::encode(value);
// clang-format on

// Floats of up to 32 bits.
__device__ inline float to_float(DType dtype, Code code) {
    switch (dtype) {
    case DTYPE_FP32: return __uint_as_float(code);
    case DTYPE_BF16: return __uint_as_float(code << 16);
    case DTYPE_FP16: return __half2float(__ushort_as_half(code));
    default: SMALL_FLOATS(DECODE_CASE)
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
        SMALL_FLOATS(ENCODE_CASE)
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
    size_t entry = view.first;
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
