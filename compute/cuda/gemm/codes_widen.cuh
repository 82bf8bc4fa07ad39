// Turns codes into operands of Tensor Cores. Code minus zero point is a small whole number, which
// fp16 and bf16 hold exactly; the kernels apply the scale to the block's sum, in fp32.
#pragma once

#include "compute/cuda/gemm/skinny_sums.cuh"

namespace skinny {

constexpr uint32_t BOTH_HALVES = 0x00010001;

template <typename T> __device__ uint32_t subtract(uint32_t left, uint32_t right) {
    using Pair = std::conditional_t<std::is_same_v<T, half>, half2, nv_bfloat162>;
    const Pair difference =
        __hsub2(reinterpret_cast<const Pair &>(left), reinterpret_cast<const Pair &>(right));
    return reinterpret_cast<const uint32_t &>(difference);
}

// (word & mask) | bits in one instruction; the compiler makes two when both are constants.
__device__ inline uint32_t mask_into(uint32_t word, uint32_t mask, uint32_t bits) {
    uint32_t result;
    asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(result) : "r"(word), "r"(mask), "r"(bits));
    return result;
}

// The pair of codes at `bit` of both halves of `word`, less the zero point. A code that is masked
// into the fraction of the right power of two adds itself to that power, and so does a zero point.
template <typename T, int Bits>
__device__ uint32_t widen(uint32_t word, int bit, uint32_t zero_point) {
    constexpr bool FP16 = std::is_same_v<T, half>;
    constexpr int FRACTION = FP16 ? 10 : 7, BIAS = FP16 ? 15 : 127;
    if constexpr (Bits > FRACTION) {
        // 128 + the low seven bits, less 256 or (with the top bit) 128, is the code less 128.
        constexpr uint32_t POWER = ((BIAS + FRACTION) << FRACTION) * BOTH_HALVES;
        const uint32_t low = mask_into(word >> bit, 0x7f * BOTH_HALVES, POWER);
        const uint32_t top = mask_into(~word >> bit, 0x80 * BOTH_HALVES, POWER);
        const uint32_t zero = __float_as_uint(static_cast<int>(zero_point) - 128) >> 16;
        return subtract<T>(subtract<T>(low, top), zero * BOTH_HALVES);
    } else {
        const int place = bit % (FP16 ? 8 : 4);
        const uint32_t power = ((BIAS + FRACTION - place) << FRACTION) * BOTH_HALVES;
        const uint32_t unit = BOTH_HALVES << place;
        return subtract<T>(mask_into(word >> (bit - place), ((1 << Bits) - 1) * unit, power),
                           zero_point * unit + power);
    }
}

} // namespace skinny
