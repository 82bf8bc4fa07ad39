// Element-wise kernels in fp32, with activations written so that the compiler vectorises them.
//
// The polynomials are minimax fits for relative error. No branch subtracts nearly equal numbers, so
// small results are as accurate as large ones.
#include <float.h>

#include "compute/cpu/kernels/exponential.h"

typedef float Real;
#include "compute/cpu/kernels/lanes_real.h"

INLINE float sigmoid_fp32(float x) {
    float small = exp_negative(-fabsf(x));
    return (x < 0 ? small : 1) / (1 + small);
}

INLINE float tanh_fp32(float x) {
    Exponential e = exponential(-2 * fabsf(x));
    float less_one = fused(e.power, e.excess, e.power - 1);
    return copysignf(less_one / (less_one + 2), x);
}

// The normal distribution's tail is e^(-x^2 / 2) times a smooth function of t.
INLINE float normal_cdf(float x) {
    float t = 1 / fused(fabsf(x), 0.3125F, 1);
    float series = fused(t, -0.008163716F, 0.0737686761F);
    series = fused(series, t, -0.21234459F);
    series = fused(series, t, 0.224242294F);
    series = fused(series, t, -0.059660374F);
    series = fused(series, t, 0.127576246F);
    series = fused(series, t, 0.104363029F);
    series = fused(series, t, 0.12559332F);
    series = fused(series, t, 0.124625154F);
    float exponent = -0.5F * x * x;
    float tail =
        series * t * exp_negative(exponent < -83 ? -INFINITY : exponent); // never subnormal
    return x < 0 ? tail : 1 - tail;
}

// A gate of 0 must give 0 for -Infinity too.
INLINE float gated(float x, float gate) {
    return (x < -FLT_MAX ? -FLT_MAX : x) * gate;
}

INLINE float gelu_fp32(float x) {
    return gated(x, normal_cdf(x));
}

INLINE float silu_fp32(float x) {
    return gated(x, sigmoid_fp32(x));
}

INLINE float gelu_tanh_fp32(float x) {
    const double twice_root = M_2_SQRTPI * M_SQRT2;
    return gated(x,
                 sigmoid_fp32(x * fused(x * x, (float)(twice_root * 0.044715), (float)twice_root)));
}

// Several vectors at a time, because each is one long chain of dependent steps.
#define EACH_INTERLEAVED(...)                                                                      \
    _Pragma("omp simd simdlen(4 * LANES)") for (size_t i = 0; i < count; i++) __VA_ARGS__

#define ACTIVATION_CASE(NAME, name, formula)                                                       \
    case OP_##NAME:                                                                                \
        EACH_INTERLEAVED(y[i] = name##_fp32(x[i]));                                                \
        break;
#define FUNCTION_CASE(NAME, name)                                                                  \
    case OP_##NAME: EACH(y[i] = name##f(x[i])); break;

static void unary(int op, void *out, const void *values, size_t count) {
    const float *x = values;
    float *y = out;
    switch (op) {
        ACTIVATION_OPS(ACTIVATION_CASE)
        FUNCTION_OPS(FUNCTION_CASE)
    case OP_EXP_NEGATIVE: EACH_INTERLEAVED(y[i] = exp_negative(x[i])); break;
    default: EACH(y[i] = isnan(x[i]) ? 0 : rintf(x[i])); break;
    }
}

const LaneKernels ISA_NAME(lanes_fp32) = {binary, unary, range,        moments,
                                          affine, dot,   multiply_tiny};

size_t ISA_NAME(find_not_below)(const float *values, size_t count, float sign, float bar) {
    size_t i = 0;
    while (i + LANES <= count && !any_lane(~(*(const Floats *)(values + i) * sign < bar)))
        i += LANES;
    while (i < count && values[i] * sign < bar)
        i++;
    return i;
}
