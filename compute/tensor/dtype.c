// The table of dtypes.
#include "compute/tensor/dtype.h"

#include <math.h>
#include <strings.h>

#include "compute/base/checked.h"

#define SMALL_FLOAT_ROW(NAME, name, fraction_bits, style, bits, numpy, safetensors)                \
    [DTYPE_##NAME] = {#name, KIND_FLOAT, bits, fraction_bits, style, numpy, safetensors, NULL},

// clang-format off
const DTypeInfo DTYPES[DTYPE_COUNT] = {
    [DTYPE_NONE] = {"none", KIND_BOOL, 0, 0, 0, NULL, NULL, NULL},
    [DTYPE_FP64] = {"fp64", KIND_FLOAT, 64, 52, FLOAT_IEEE, "float64", "F64", "FP64"},
    [DTYPE_FP32] = {"fp32", KIND_FLOAT, 32, 23, FLOAT_IEEE, "float32", "F32", "FP32"},
    [DTYPE_FP16] = {"fp16", KIND_FLOAT, 16, 10, FLOAT_IEEE, "float16", "F16", "FP16"},
    [DTYPE_BF16] = {"bf16", KIND_FLOAT, 16, 7, FLOAT_IEEE, "bfloat16", "BF16", "BF16"},
    SMALL_FLOATS(SMALL_FLOAT_ROW)
    [DTYPE_INT64] = {"int64", KIND_SIGNED, 64, 0, 0, "int64", "I64", "INT64"},
    [DTYPE_INT32] = {"int32", KIND_SIGNED, 32, 0, 0, "int32", "I32", "INT32"},
    [DTYPE_INT16] = {"int16", KIND_SIGNED, 16, 0, 0, "int16", "I16", "INT16"},
    [DTYPE_INT8] = {"int8", KIND_SIGNED, 8, 0, 0, "int8", "I8", "INT8"},
    [DTYPE_INT4] = {"int4", KIND_SIGNED, 4, 0, 0, "int4", NULL, NULL},
    [DTYPE_INT2] = {"int2", KIND_SIGNED, 2, 0, 0, "int2", NULL, NULL},
    [DTYPE_UINT64] = {"uint64", KIND_UNSIGNED, 64, 0, 0, "uint64", "U64", "UINT64"},
    [DTYPE_UINT32] = {"uint32", KIND_UNSIGNED, 32, 0, 0, "uint32", "U32", "UINT32"},
    [DTYPE_UINT16] = {"uint16", KIND_UNSIGNED, 16, 0, 0, "uint16", "U16", "UINT16"},
    [DTYPE_UINT8] = {"uint8", KIND_UNSIGNED, 8, 0, 0, "uint8", "U8", "UINT8"},
    [DTYPE_UINT4] = {"uint4", KIND_UNSIGNED, 4, 0, 0, "uint4", NULL, NULL},
    [DTYPE_UINT2] = {"uint2", KIND_UNSIGNED, 2, 0, 0, "uint2", NULL, NULL},
    [DTYPE_BOOL] = {"bool", KIND_BOOL, 8, 0, 0, "bool", "BOOL", "BOOL"},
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

int dtype_lowest_exponent(DType dtype) {
    const DTypeInfo *info = &DTYPES[dtype];
    if (info->style == FLOAT_POWERS)
        return 1 - (1 << (info->bits - 1));
    return 2 - (1 << (info->bits - info->fraction_bits - 2)) - (info->style == FLOAT_FNUZ);
}

double dtype_largest(DType dtype) {
    const DTypeInfo *info = &DTYPES[dtype];
    if (info->kind != KIND_FLOAT)
        return (double)dtype_max(dtype);
    int lowest = dtype_lowest_exponent(dtype), fraction_bits = (int)info->fraction_bits;
    if (info->style == FLOAT_POWERS)
        return ldexp(1, -lowest);
    // Without infinities the top exponent holds numbers too, unless one pattern there is NaN.
    int binades = (1 << (info->bits - 1 - fraction_bits)) - 1 - (info->style == FLOAT_IEEE);
    return ldexp(2 - ldexp(1, (info->style == FLOAT_FINITE) - fraction_bits), lowest + binades - 1);
}
