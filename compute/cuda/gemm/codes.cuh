// Weights of 8, 4 or 2 bits that stand for (code - zero point) * scale, kept on the device in the
// order that Tensor Cores want. Launchers take device pointers, and neither allocate nor
// synchronise.
#pragma once

#include "compute/cuda/gemm/skinny.cuh"

struct CodesShape {
    DType dtype; // int8, uint8, int4, uint4, int2 or uint2
    int64_t n, k;
    int64_t block; // codes along K that share a scale, at least 1; k or more for one per column
};

// The value for column `c` and block `b` is values[c * column_stride + b * block_stride].
struct CodesParameter {
    const float *values;
    int64_t column_stride, block_stride; // 0 to broadcast
};

struct CodesSource {
    // Packed without gaps, low bits first. Code (c, i) is number c * column_stride + i * k_stride.
    const void *codes;
    int64_t column_stride, k_stride;
    CodesParameter scales;      // 1 if there are no values
    CodesParameter zero_points; // whole numbers in the range of the dtype; 0 if there are no values
};

// The size of the shuffled form, which holds the scales and zero points too.
size_t codes_bytes(const CodesShape &shape);

// Fills `shuffled`, which is aligned to 16 bytes. The source is not needed afterwards.
cudaError_t codes_shuffle(const CodesShape &shape, const CodesSource &source, void *shuffled,
                          cudaStream_t stream);

// Whether codes_multiply takes these weights: blocks of a multiple of 32, or one per column.
bool codes_can_multiply(const CodesShape &shape);

// The product has the n and k of the shape. No weight is rounded: scales multiply fp32 sums.
cudaError_t codes_multiply(const SkinnyProduct &product, const CodesShape &shape,
                           const void *shuffled, cudaStream_t stream, const char **kernel);

// Dequantises `count` columns from `first` on into out[count][out_stride], as fp32, fp16 or bf16.
// Elements from k to the stride become 0.
cudaError_t codes_expand(const CodesShape &shape, const void *shuffled, int64_t first,
                         int64_t count, DType out_dtype, void *out, int64_t out_stride,
                         cudaStream_t stream);
