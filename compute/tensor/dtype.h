// The number formats and what is known about each.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The 8-bit floats, whose conversions on both devices follow from these rows:
// X(NAME, name, fraction_bits, finite_only, numpy, safetensors).
#define FP8_DTYPES(X)                                                                              \
    X(FP8E4M3, fp8e4m3, 3, true, "float8_e4m3fn", "F8_E4M3")                                       \
    X(FP8E5M2, fp8e5m2, 2, false, "float8_e5m2", "F8_E5M2")

#define DTYPE_CONSTANT(NAME, ...) DTYPE_##NAME,

// clang-format off
typedef enum {
    DTYPE_NONE,
    DTYPE_FP64,
    DTYPE_FP32,
    DTYPE_FP16,
    DTYPE_BF16,
    FP8_DTYPES(DTYPE_CONSTANT)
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

typedef enum { KIND_FLOAT, KIND_SIGNED, KIND_UNSIGNED, KIND_BOOL } DTypeKind;

typedef struct {
    const char *name;
    DTypeKind kind;
    unsigned bits;
    unsigned fraction_bits; // floats only
    bool finite_only;       // floats only: no infinity, and a single NaN pattern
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

// Bytes that `count` packed values take; SIZE_MAX on overflow.
size_t dtype_bytes(DType dtype, size_t count);

// The range of an integer dtype or bool.
int64_t dtype_min(DType dtype);
uint64_t dtype_max(DType dtype);

// The largest finite value of any dtype.
double dtype_largest(DType dtype);
