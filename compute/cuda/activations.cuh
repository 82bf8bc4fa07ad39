// The activations in fp32, close enough for results of 16 bits.
#pragma once

#include <float.h>

extern "C" {
#include "compute/graph/op.h"
}

__device__ inline float larger_or_nan(float a, float b) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}

__device__ inline float quick_exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

constexpr float LOG2_E = 1.44269504f;

// max(x, 0) - |x| * Phi(-|x|), with a polynomial fitted to log2 of the latter. It is off by 2e-6
// at most.
__device__ inline float quick_gelu(float x) {
    float a = fminf(fabsf(x), 6);
    float p =
        fmaf(fmaf(fmaf(-4.18377545e-4f, a, 6.77392911e-3f), a, -5.12592085e-2f), a, -0.460347384f);
    return fmaf(-a, quick_exp2(fmaf(fmaf(p, a, -1.15077078f), a, -1.00001407f)),
                larger_or_nan(x, 0));
}

// The other activations are all made of logistic(x * (linear + cubic * x^2)).
struct Logistic {
    float linear, cubic;
    bool gates, is_tanh;

    __device__ explicit Logistic(int op)
        : linear(-LOG2_E * (op == OP_GELU_TANH ? 1.59576912f
                            : op == OP_TANH    ? 2
                                               : 1)),
          cubic(op == OP_GELU_TANH ? linear * 0.044715f : 0),
          gates(op == OP_GELU_TANH || op == OP_SILU), is_tanh(op == OP_TANH) {
    }

    __device__ float operator()(float x) const {
        float gate = __fdividef(1, 1 + quick_exp2(x * fmaf(cubic, fminf(x * x, 1e30f), linear)));
        if (is_tanh) // near 0 the difference would lose its digits
            return fabsf(x) < 0.01f ? x : fmaf(2, gate, -1);
        return gates ? larger_or_nan(x, -FLT_MAX) * gate : gate;
    }
};

// `op` is OP_RELU or one of ACTIVATION_OPS. Choosing costs little, as it is done once for all.
template <int COUNT> __device__ __forceinline__ void activate_all(float (&values)[COUNT], int op) {
    auto change = [&](auto activation) {
#pragma unroll
        for (float &value : values)
            value = activation(value);
    };
    if (op == OP_GELU)
        change([](float x) { return quick_gelu(x); });
    else if (op == OP_RELU)
        change([](float x) { return larger_or_nan(x, 0); });
    else
        change(Logistic(op));
}
