// Floats with fewer exponent bits than fp32, converted without branches so that loops vectorise.
#pragma once

#include <stdbool.h>

#include "compute/cpu/isa/vector.h"

typedef struct {
    unsigned exponent_bits, fraction_bits;
    bool finite_only;
} Minifloat;

static const Minifloat HALF = {5, 10, false};

enum { FP32_FRACTION_BITS = 23, FP32_BIAS = 127, FP32_INFINITY = 0x7F800000 };

// What is added to the exponent field to make it fp32's, in fp32's position.
INLINE uint32_t minifloat_rebias(Minifloat format) {
    return (FP32_BIAS + 1 - (1U << (format.exponent_bits - 1))) << FP32_FRACTION_BITS;
}

// The fp32 whose last place is worth the format's smallest subnormal.
INLINE float minifloat_subnormal_base(Minifloat format) {
    return bits_float(minifloat_rebias(format) +
                      ((FP32_FRACTION_BITS + 1 - format.fraction_bits) << FP32_FRACTION_BITS));
}

INLINE uint32_t minifloat_overflow(Minifloat format) {
    uint32_t all = (1U << (format.exponent_bits + format.fraction_bits)) - 1;
    return format.finite_only ? all : all >> format.fraction_bits << format.fraction_bits;
}

INLINE float minifloat_decode(Minifloat format, uint32_t code) {
    unsigned sign_bit = format.exponent_bits + format.fraction_bits;
    uint32_t magnitude = code & ((1U << sign_bit) - 1);
    uint32_t aligned = magnitude << (FP32_FRACTION_BITS - format.fraction_bits);
    float base = minifloat_subnormal_base(format);
    uint32_t subnormal = float_bits(bits_float(float_bits(base) + magnitude) - base);
    uint32_t bits =
        magnitude >> format.fraction_bits ? aligned + minifloat_rebias(format) : subnormal;
    bits = magnitude >= minifloat_overflow(format) ? aligned | FP32_INFINITY : bits;
    return bits_float(bits | code >> sign_bit << 31);
}

INLINE uint32_t minifloat_encode(Minifloat format, float value) {
    unsigned dropped = FP32_FRACTION_BITS - format.fraction_bits;
    uint32_t magnitude = float_bits(value) & INT32_MAX, overflow = minifloat_overflow(format);
    float base = minifloat_subnormal_base(format);
    uint32_t subnormal = float_bits(bits_float(magnitude) + base) - float_bits(base);
    uint32_t rebiased = magnitude - minifloat_rebias(format);
    uint32_t normal = (rebiased + (1U << (dropped - 1)) - 1 + (rebiased >> dropped & 1)) >> dropped;
    uint32_t code = (int32_t)rebiased < 1 << FP32_FRACTION_BITS ? subnormal : normal;
    code = code < overflow ? code : overflow;
    code |= magnitude > FP32_INFINITY ? 1U << (format.fraction_bits - 1) : 0;
    return code | float_bits(value) >> 31 << (format.exponent_bits + format.fraction_bits);
}
