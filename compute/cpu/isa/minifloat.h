// Floats of 16 bits or fewer, bf16 aside, converted without branches so that loops vectorise.
#pragma once

#include "compute/cpu/isa/vector.h"
#include "compute/tensor/dtype.h"

typedef struct {
    unsigned exponent_bits, fraction_bits;
    FloatStyle style;
} Minifloat;

static const Minifloat HALF = {5, 10, FLOAT_IEEE};

enum { FP32_FRACTION_BITS = 23, FP32_BIAS = 127, FP32_INFINITY = 0x7F800000 };
enum { FP32_NAN = 0x7FC00000, FP32_LEAST_POWER = 0x400000, FP32_LARGEST_POWER = 0x7F000000 };

// What is added to the exponent field to make it fp32's, in fp32's position.
INLINE uint32_t minifloat_rebias(Minifloat format) {
    uint32_t bias = (1U << (format.exponent_bits - 1)) - (format.style != FLOAT_FNUZ);
    return (FP32_BIAS - bias) << FP32_FRACTION_BITS;
}

// The fp32 whose last place is worth the format's smallest subnormal.
INLINE float minifloat_subnormal_base(Minifloat format) {
    return bits_float(minifloat_rebias(format) +
                      ((FP32_FRACTION_BITS + 1 - format.fraction_bits) << FP32_FRACTION_BITS));
}

// The magnitude that too large a value gets. For fnuz it is the sign bit, and so NaN.
INLINE uint32_t minifloat_overflow(Minifloat format) {
    uint32_t all = (1U << (format.exponent_bits + format.fraction_bits)) - 1;
    return format.style == FLOAT_IEEE ? all >> format.fraction_bits << format.fraction_bits
                                      : all + (format.style == FLOAT_FNUZ);
}

INLINE float power_decode(uint32_t code) {
    return bits_float(code == UINT8_MAX ? FP32_NAN
                      : code == 0       ? FP32_LEAST_POWER
                                        : code << FP32_FRACTION_BITS);
}

INLINE uint32_t power_encode(float value) {
    uint32_t bits = value == 0 ? 0 : float_bits(value);
    return bits > FP32_LARGEST_POWER  ? UINT8_MAX
           : bits <= FP32_LEAST_POWER ? 0
                                      : ((bits - 1) >> FP32_FRACTION_BITS) + 1;
}

INLINE float minifloat_decode(Minifloat format, uint32_t code) {
    if (format.style == FLOAT_POWERS)
        return power_decode(code);
    unsigned sign_bit = format.exponent_bits + format.fraction_bits;
    uint32_t magnitude = code & ((1U << sign_bit) - 1);
    uint32_t aligned = magnitude << (FP32_FRACTION_BITS - format.fraction_bits);
    float base = minifloat_subnormal_base(format);
    uint32_t subnormal = float_bits(bits_float(float_bits(base) + magnitude) - base);
    uint32_t bits =
        magnitude >> format.fraction_bits ? aligned + minifloat_rebias(format) : subnormal;
    if (format.style == FLOAT_FNUZ)
        bits = code == minifloat_overflow(format) ? FP32_NAN : bits;
    else if (format.style != FLOAT_NUMBERS)
        bits = magnitude >= minifloat_overflow(format) ? aligned | FP32_INFINITY : bits;
    return bits_float(bits | code >> sign_bit << 31);
}

INLINE uint32_t minifloat_encode(Minifloat format, float value) {
    if (format.style == FLOAT_POWERS)
        return power_encode(value);
    unsigned dropped = FP32_FRACTION_BITS - format.fraction_bits;
    uint32_t magnitude = float_bits(value) & INT32_MAX, overflow = minifloat_overflow(format);
    float base = minifloat_subnormal_base(format);
    uint32_t subnormal = float_bits(bits_float(magnitude) + base) - float_bits(base);
    uint32_t rebiased = magnitude - minifloat_rebias(format);
    uint32_t normal = (rebiased + (1U << (dropped - 1)) - 1 + (rebiased >> dropped & 1)) >> dropped;
    uint32_t code = (int32_t)rebiased < 1 << FP32_FRACTION_BITS ? subnormal : normal;
    code = code < overflow ? code : overflow;
    uint32_t sign = float_bits(value) >> 31 << (format.exponent_bits + format.fraction_bits);
    bool is_nan = magnitude > FP32_INFINITY;
    switch (format.style) {
    case FLOAT_FNUZ: return code ? sign | code : 0;
    case FLOAT_NUMBERS: return is_nan ? overflow + 1 : sign | code;
    default: return sign | code | (is_nan ? 1U << format.fraction_bits >> 1 : 0);
    }
}
