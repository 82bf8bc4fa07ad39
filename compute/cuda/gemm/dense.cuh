// Dense matrix products on the GPU: out[batch][m][n] = a[batch][m][k] * b[batch][n][k]^T.
#pragma once

#include <cuda_runtime.h>
#include <stdint.h>

extern "C" {
#include "compute/gpu/rows.h"
}

// Rows of k values. `data` and both strides fall on multiples of 16 bytes. Whatever lies between
// the end of one row and the start of the next is never read.
struct DenseOperand {
    const void *data;
    DType dtype;
    int64_t row_stride;   // in values
    int64_t batch_stride; // in values; 0 gives every product the same matrix
};

//   operands                      out
//   fp16 or bf16 (both the same)  fp32, or the fp32 sum rounded once to fp16 or bf16
//   fp32                          the same
//   int8, uint8 (any pairing)     int32, which wraps
//   fp64                          fp64
//   int64                         int64, which wraps
struct DenseProduct {
    DenseOperand a, b;
    void *out; // contiguous, and aligned to its dtype (16 bytes is faster)
    DType out_dtype;
    int64_t batch, m, n, k; // any may be 0; k = 0 gives zeros
    bool tf32;              // fp32 operands may be rounded to tf32
    bool portable;          // use the kernels that every GPU runs, even on Hopper
    GpuFinish finish = {};
};

// Whether it has kernels for a product that is so small, however few its rows.
bool dense_is_small(const DenseProduct &product);

// Queues the product on the current device and sets *kernel to a static name for the kernel chosen.
// Dtypes outside the table and misaligned operands give cudaErrorInvalidValue.
cudaError_t dense_multiply(const DenseProduct &product, cudaStream_t stream, const char **kernel);
