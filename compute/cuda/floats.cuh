// fp32, fp16 and bf16 in memory, as fp32 in registers.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <type_traits>

extern "C" {
#include "compute/tensor/dtype.h"
}

// Calls `visit` with a number of the dtype.
template <typename Visit>
__device__ __forceinline__ void with_float_type(DType dtype, Visit visit) {
    if (dtype == DTYPE_FP32)
        visit(float{});
    else if (dtype == DTYPE_FP16)
        visit(__half{});
    else
        visit(__nv_bfloat16{});
}

template <typename Half> __device__ uint32_t pack_halves(float first, float second) {
    __half2 fp16 = __floats2half2_rn(first, second);
    __nv_bfloat162 bf16 = __floats2bfloat162_rn(first, second);
    return std::is_same_v<Half, __half> ? *(uint32_t *)&fp16 : *(uint32_t *)&bf16;
}

template <typename Half> __device__ float2 unpack_halves(uint32_t pair) {
    if constexpr (std::is_same_v<Half, __half>)
        return __half22float2(*(__half2 *)&pair);
    else
        return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000)};
}

// Four or eight neighbours, which move in as few accesses as there can be.
template <typename Value, int COUNT> struct Run {
    static constexpr int WORDS = COUNT * sizeof(Value) / 4;
    uint32_t words[WORDS];

    __device__ __forceinline__ void load(const Value *from) {
        if constexpr (WORDS == 2) {
            uint2 two = *(const uint2 *)from;
            words[0] = two.x, words[1] = two.y;
        } else {
#pragma unroll
            for (int i = 0; i < WORDS; i += 4) {
                uint4 four = ((const uint4 *)from)[i / 4];
                words[i] = four.x, words[i + 1] = four.y;
                words[i + 2] = four.z, words[i + 3] = four.w;
            }
        }
    }

    __device__ __forceinline__ float at(int index) const {
        if constexpr (sizeof(Value) == 4) {
            return __uint_as_float(words[index]);
        } else {
            float2 pair = unpack_halves<Value>(words[index / 2]);
            return index % 2 ? pair.y : pair.x;
        }
    }

    static __device__ __forceinline__ void store(Value *to, const float *values) {
        auto word = [&](int i) {
            if constexpr (sizeof(Value) == 4)
                return __float_as_uint(values[i]);
            else
                return pack_halves<Value>(values[2 * i], values[2 * i + 1]);
        };
        if constexpr (WORDS == 2) {
            *(uint2 *)to = {word(0), word(1)};
        } else {
#pragma unroll
            for (int i = 0; i < WORDS; i += 4)
                ((uint4 *)to)[i / 4] = {word(i), word(i + 1), word(i + 2), word(i + 3)};
        }
    }
};
