// e^x in fp32, written so that the compiler vectorises it. The polynomial is a minimax fit.
#pragma once

#include <math.h>

#include "compute/cpu/kernels/target.h"

// e^x = power * (1 + excess).
typedef struct {
    float power, excess;
} Exponential;

// For x <= 0. Below fp32's normal range the power is 0: subnormals are slow on many CPUs.
INLINE Exponential exponential(float x) {
    const float rounder = 0x1.8p23F + FP32_BIAS; // leaves a biased exponent in the low bits
    const float ln2_high = 0x1.62e4p-1F, ln2_low = 0x1.7f7d1cp-20F;
    x = x < -88 ? -88 : x;
    float shifted = fused(x, (float)M_LOG2E, rounder), exponent = shifted - rounder;
    float r = fused(exponent, -ln2_low, fused(exponent, -ln2_high, x));
    float series = fused(r, 0.00138825186F, 0.00836654172F);
    series = fused(series, r, 0.0416672005F);
    series = fused(series, r, 0.166665435F);
    series = fused(series, r, 0.499999982F);
    return (Exponential){bits_float(float_bits(shifted) << FP32_FRACTION_BITS),
                         fused(series, r * r, r)};
}

INLINE float exp_negative(float x) {
    Exponential e = exponential(x);
    return fused(e.power, e.excess, e.power);
}
