// Products of a few fp16 or bf16 rows with a wide matrix, whose speed is that of reading the
// matrix. Launchers take device pointers, and neither allocate nor synchronise.
#pragma once

#include <cuda_runtime.h>

extern "C" {
#include "compute/gpu/rows.h"
}

constexpr int SKINNY_MAX_ROWS = 64;

// The rows and the result of out[m][n] = a[m][k] * weights[n][k]^T. Sums are in fp32. Strides
// count elements, and what lies between k and the stride is ignored, but must be there to read.
struct SkinnyProduct {
    DType dtype;   // of `a`: fp16 or bf16
    const void *a; // aligned to 16 bytes, as is each row
    int64_t a_stride;
    DType out_dtype; // fp32, fp16 or bf16
    void *out;
    int64_t out_stride;
    int64_t m, n, k; // m is at most SKINNY_MAX_ROWS; any may be 0
    void *workspace; // skinny_workspace_bytes() of any content, aligned to 16
    GpuFinish finish = {};
};

// For skinny_multiply and codes_multiply alike. Often 0.
size_t skinny_workspace_bytes(int64_t m, int64_t n, int64_t k);

// `b` is [n][k], with the dtype and alignment of `a`. `kernel` receives a static name.
cudaError_t skinny_multiply(const SkinnyProduct &product, const void *b, int64_t b_stride,
                            cudaStream_t stream, const char **kernel);
