// The number formats and what is known about each.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// What a float does with the patterns that IEEE 754 keeps for infinities, NaN and -0.
typedef enum {
    FLOAT_IEEE,
    FLOAT_FINITE,  // no infinity, and only all ones is NaN
    FLOAT_FNUZ,    // no infinity, -0 is the one NaN, and the bias is higher by 1
    FLOAT_NUMBERS, // every pattern is a number
    FLOAT_POWERS,  // no sign and no fraction: powers of 2, and all ones is NaN
} FloatStyle;

// The floats of at most a byte, whose conversions follow from these rows:
// X(NAME, name, fraction_bits, style, bits, numpy, safetensors).
#define SMALL_FLOATS(X)                                                                            \
    X(FP8E4M3, fp8e4m3, 3, FLOAT_FINITE, 8, "float8_e4m3fn", "F8_E4M3")                            \
    X(FP8E5M2, fp8e5m2, 2, FLOAT_IEEE, 8, "float8_e5m2", "F8_E5M2")                                \
    X(FP8E4M3FNUZ, fp8e4m3fnuz, 3, FLOAT_FNUZ, 8, "float8_e4m3fnuz", "F8_E4M3FNUZ")                \
    X(FP8E5M2FNUZ, fp8e5m2fnuz, 2, FLOAT_FNUZ, 8, "float8_e5m2fnuz", "F8_E5M2FNUZ")                \
    X(FP4E2M1, fp4e2m1, 1, FLOAT_NUMBERS, 4, "float4_e2m1fn", "F4")                                \
    X(FP8E8M0, fp8e8m0, 0, FLOAT_POWERS, 8, "float8_e8m0fnu", "F8_E8M0")

#define DTYPE_CONSTANT(NAME, name, fraction_bits, style, bits, numpy, safetensors) DTYPE_##NAME,

// clang-format off
typedef enum {
    DTYPE_NONE,
    DTYPE_FP64,
    DTYPE_FP32,
    DTYPE_FP16,
    DTYPE_BF16,
    SMALL_FLOATS(DTYPE_CONSTANT)
    DTYPE_INT64,
    DTYPE_INT32,
    DTYPE_INT16,
    DTYPE_INT8,
    DTYPE_INT4,
    DTYPE_INT2,
    DTYPE_UINT64,
    DTYPE_UINT32,
    DTYPE_UINT16,
    DTYPE_UINT8,
    DTYPE_UINT4,
    DTYPE_UINT2,
    DTYPE_BOOL, // one byte; any byte but 0 reads as 1
    DTYPE_COUNT
} DType;
// clang-format on

// OpenCL kernels read only what comes before this.
#ifndef __OPENCL_C_VERSION__

typedef enum { KIND_FLOAT, KIND_SIGNED, KIND_UNSIGNED, KIND_BOOL } DTypeKind;

typedef struct {
    const char *name;
    DTypeKind kind;
    unsigned bits;
    unsigned fraction_bits; // floats only
    FloatStyle style;       // likewise
    const char *numpy;      // the other ecosystems' spellings, NULL where they have none
    const char *safetensors;
    const char *kserve;
} DTypeInfo;

extern const DTypeInfo DTYPES[DTYPE_COUNT];

// Reads our name or any other ecosystem's, in any letter case. DTYPE_NONE if it is unknown.
DType dtype_parse(const char *text);

static inline const char *dtype_name(DType dtype) {
    return DTYPES[dtype].name;
}

static inline unsigned dtype_bits(DType dtype) {
    return DTYPES[dtype].bits;
}

static inline bool dtype_is_float(DType dtype) {
    return DTYPES[dtype].kind == KIND_FLOAT;
}

static inline bool dtype_is_signed(DType dtype) {
    return DTYPES[dtype].kind == KIND_SIGNED;
}

// Whether fp32 holds every value of the dtype exactly.
static inline bool dtype_fits_fp32(DType dtype) {
    return dtype == DTYPE_FP32 || dtype_bits(dtype) <= 16;
}

// Whether fp16 does.
static inline bool dtype_fits_fp16(DType dtype) {
    return dtype == DTYPE_FP16 || (dtype_bits(dtype) <= 8 && dtype != DTYPE_FP8E8M0);
}

// Whether values can be quantised to it. fp8e8m0 has neither 0 nor a sign.
static inline bool dtype_can_hold_codes(DType dtype) {
    return dtype != DTYPE_BOOL && dtype != DTYPE_FP8E8M0;
}

// That of a float's smallest normal number.
int dtype_lowest_exponent(DType dtype);

// Bytes that `count` packed values take; SIZE_MAX on overflow.
size_t dtype_bytes(DType dtype, size_t count);

// The range of an integer dtype or bool.
int64_t dtype_min(DType dtype);
uint64_t dtype_max(DType dtype);

// The largest finite value of any dtype.
double dtype_largest(DType dtype);

#endif
