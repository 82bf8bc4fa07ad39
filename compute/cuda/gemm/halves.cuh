// fp16 and bf16 on the Tensor Cores of every card.
#pragma once

#include "compute/cuda/floats.cuh"

#define MULTIPLY_HALVES(type)                                                                      \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 {%0, %1, %2, %3}, "           \
        "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                                            \
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                               \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

// Adds 16 steps of K to a warp's 16 x 8 sums.
template <typename Half>
__device__ void multiply_halves(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0,
                                uint32_t b1) {
    if constexpr (std::is_same_v<Half, __half>)
        MULTIPLY_HALVES("f16");
    else
        MULTIPLY_HALVES("bf16");
}
