// The table of dtypes.
#include "compute/tensor/dtype.h"

#include <math.h>
#include <strings.h>

#include "compute/base/checked.h"

// Products hold their 8-bit floats as fp16, which must therefore lose nothing.
#define ASSERT_FITS_FP16(NAME, name, fraction_bits, finite_only, ...)                              \
    _Static_assert((fraction_bits) - (finite_only) >= 2, #name " has values that fp16 lacks");
FP8_DTYPES(ASSERT_FITS_FP16)

#define FP8_ROW(NAME, name, fraction_bits, finite_only, numpy, safetensors)                        \
    [DTYPE_##NAME] = {#name, KIND_FLOAT, 8, fraction_bits, finite_only, numpy, safetensors, NULL},

// clang-format off
const DTypeInfo DTYPES[DTYPE_COUNT] = {
    [DTYPE_NONE] = {"none", KIND_BOOL, 0, 0, false, NULL, NULL, NULL},
    [DTYPE_FP64] = {"fp64", KIND_FLOAT, 64, 52, false, "float64", "F64", "FP64"},
    [DTYPE_FP32] = {"fp32", KIND_FLOAT, 32, 23, false, "float32", "F32", "FP32"},
    [DTYPE_FP16] = {"fp16", KIND_FLOAT, 16, 10, false, "float16", "F16", "FP16"},
    [DTYPE_BF16] = {"bf16", KIND_FLOAT, 16, 7, false, "bfloat16", "BF16", "BF16"},
    FP8_DTYPES(FP8_ROW)
    [DTYPE_INT64] = {"int64", KIND_SIGNED, 64, 0, false, "int64", "I64", "INT64"},
    [DTYPE_INT32] = {"int32", KIND_SIGNED, 32, 0, false, "int32", "I32", "INT32"},
    [DTYPE_INT16] = {"int16", KIND_SIGNED, 16, 0, false, "int16", "I16", "INT16"},
    [DTYPE_INT8] = {"int8", KIND_SIGNED, 8, 0, false, "int8", "I8", "INT8"},
    [DTYPE_INT4] = {"int4", KIND_SIGNED, 4, 0, false, "int4", NULL, NULL},
    [DTYPE_INT2] = {"int2", KIND_SIGNED, 2, 0, false, "int2", NULL, NULL},
    [DTYPE_UINT64] = {"uint64", KIND_UNSIGNED, 64, 0, false, "uint64", "U64", "UINT64"},
    [DTYPE_UINT32] = {"uint32", KIND_UNSIGNED, 32, 0, false, "uint32", "U32", "UINT32"},
    [DTYPE_UINT16] = {"uint16", KIND_UNSIGNED, 16, 0, false, "uint16", "U16", "UINT16"},
    [DTYPE_UINT8] = {"uint8", KIND_UNSIGNED, 8, 0, false, "uint8", "U8", "UINT8"},
    [DTYPE_UINT4] = {"uint4", KIND_UNSIGNED, 4, 0, false, "uint4", NULL, NULL},
    [DTYPE_UINT2] = {"uint2", KIND_UNSIGNED, 2, 0, false, "uint2", NULL, NULL},
    [DTYPE_BOOL] = {"bool", KIND_BOOL, 8, 0, false, "bool", "BOOL", "BOOL"},
};
// clang-format on

// "float" and "int" mean 64 bits to numpy and 32 to PyTorch, so they need the prefix.
static const struct {
    const char *name;
    DType dtype;
} NICKNAMES[] = {
    {"half", DTYPE_FP16},        {"single", DTYPE_FP32},     {"double", DTYPE_FP64},
    {"short", DTYPE_INT16},      {"long", DTYPE_INT64},      {"bool_", DTYPE_BOOL},
    {"torch.float", DTYPE_FP32}, {"torch.int", DTYPE_INT32},
};

static bool spells(const char *text, const char *name) {
    return name && strcasecmp(text, name) == 0;
}

static const char *without_module(const char *text) {
    for (const char *at = text; *at; at++) {
        size_t length = (size_t)(at - text) + 1;
        if (*at == '.' &&
            (strncasecmp(text, "torch.", length) == 0 || strncasecmp(text, "numpy.", length) == 0 ||
             strncasecmp(text, "np.", length) == 0))
            return at + 1;
    }
    return text;
}

DType dtype_parse(const char *text) {
    const char *bare = without_module(text);
    for (DType dtype = DTYPE_NONE + 1; dtype < DTYPE_COUNT; dtype++) {
        const DTypeInfo *info = &DTYPES[dtype];
        if (spells(bare, info->name) || spells(bare, info->numpy) ||
            spells(bare, info->safetensors))
            return dtype;
    }
    for (size_t i = 0; i < COUNT_OF(NICKNAMES); i++)
        if (spells(text, NICKNAMES[i].name) || spells(bare, NICKNAMES[i].name))
            return NICKNAMES[i].dtype;
    return DTYPE_NONE;
}

size_t dtype_bytes(DType dtype, size_t count) {
    size_t bits = size_mul(count, dtype_bits(dtype));
    return bits == SIZE_MAX ? SIZE_MAX : ceil_div(bits, 8);
}

int64_t dtype_min(DType dtype) {
    return dtype_is_signed(dtype) ? -(int64_t)dtype_max(dtype) - 1 : 0;
}

uint64_t dtype_max(DType dtype) {
    if (DTYPES[dtype].kind == KIND_BOOL)
        return 1;
    return UINT64_MAX >> (64 - dtype_bits(dtype) + dtype_is_signed(dtype));
}

double dtype_largest(DType dtype) {
    const DTypeInfo *info = &DTYPES[dtype];
    if (info->kind != KIND_FLOAT)
        return (double)dtype_max(dtype);
    // Without infinities the top exponent holds numbers too, all but the one pattern for NaN.
    int exponent = (1 << (info->bits - info->fraction_bits - 2)) - 1 + info->finite_only;
    return ldexp(2 - ldexp(1, info->finite_only - (int)info->fraction_bits), exponent);
}
