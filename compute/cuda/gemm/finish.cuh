// From four neighbouring sums to the result, for the kernels that have theirs in shared memory.
#pragma once

#include "compute/cuda/activations.cuh"
#include "compute/cuda/floats.cuh"

extern "C" {
#include "compute/gpu/rows.h"
}

__device__ inline void read_four(float (&values)[4], const void *data, DType dtype, int64_t index) {
    with_float_type(dtype, [&](auto number) {
        Run<decltype(number), 4> run;
        run.load((const decltype(number) *)data + index);
#pragma unroll
        for (int i = 0; i < 4; i++)
            values[i] = run.at(i);
    });
}

// What a finish needs for four sums. It can be fetched before they are made.
struct FinishOperands {
    float bias[4] = {}, other[4] = {};

    __device__ void fetch(const GpuFinish &finish, DType dtype, int64_t row, int64_t column) {
        if (finish.bias)
            read_four(bias, finish.bias, finish.bias_dtype, column);
        if (finish.other)
            read_four(other, finish.other, dtype, row * finish.other_stride + column);
    }

    __device__ float4 apply(const GpuFinish &finish, float4 sums) const {
        float values[4] = {sums.x, sums.y, sums.z, sums.w};
#pragma unroll
        for (int i = 0; i < 4; i++)
            values[i] = finish.bias ? __fadd_rn(values[i], bias[i]) : values[i];
        if (finish.activation)
            activate_all(values, finish.activation);
#pragma unroll
        for (int i = 0; i < 4; i++)
            if (finish.other)
                values[i] =
                    finish.gates ? __fmul_rn(values[i], other[i]) : __fadd_rn(values[i], other[i]);
        return {values[0], values[1], values[2], values[3]};
    }
};

// `dtype` is the result's.
__device__ inline float4 finish_four(const GpuFinish &finish, DType dtype, int64_t row,
                                     int64_t column, float4 sums) {
    FinishOperands operands;
    operands.fetch(finish, dtype, row, column);
    return operands.apply(finish, sums);
}

__device__ inline void store_as(DType dtype, void *out, int64_t index, float value) {
    if (dtype == DTYPE_FP32)
        static_cast<float *>(out)[index] = value;
    else if (dtype == DTYPE_FP16)
        static_cast<half *>(out)[index] = __float2half_rn(value);
    else
        static_cast<nv_bfloat16 *>(out)[index] = __float2bfloat16_rn(value);
}

// Stores no more than `room` of the values.
__device__ inline void store_four(DType dtype, void *out, int64_t index, float4 values,
                                  int64_t room) {
    if (room < 4 || index % 4 != 0 || reinterpret_cast<uintptr_t>(out) % sizeof values != 0) {
#pragma unroll 1
        for (int i = 0; i < 4 && i < room; i++) {
            store_as(dtype, out, index + i, values.x);
            values = {values.y, values.z, values.w, 0};
        }
    } else {
        const float all[4] = {values.x, values.y, values.z, values.w};
        with_float_type(dtype, [&](auto number) {
            Run<decltype(number), 4>::store((decltype(number) *)out + index, all);
        });
    }
}
