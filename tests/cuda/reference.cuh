// What the GPU kernels' tests and benchmarks share: device buffers, random values, and a check of
// a product against the plainest kernel that computes it.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <stdio.h>
#include <stdlib.h>

#include "compute/cuda/gemm/dense.cuh"
#include "compute/graph/activation.h"

// Ends the program unless a CUDA or cuBLAS call succeeds.
#define MUST(call) must((int)(call), #call, __FILE__, __LINE__)

static inline void must(int status, const char *call, const char *file, int line) {
    if (status == 0)
        return;
    fprintf(stderr, "%s:%d: %s gave status %d\n", file, line, call, status);
    exit(1);
}

// Starts with every bit set, which is a NaN in each float dtype.
struct DeviceBuffer {
    void *data = nullptr;

    explicit DeviceBuffer(size_t bytes) {
        MUST(cudaMalloc(&data, bytes ? bytes : 1));
        MUST(cudaMemset(data, 0xff, bytes));
    }
    DeviceBuffer(const DeviceBuffer &) = delete;
    ~DeviceBuffer() {
        cudaFree(data);
    }
};

static inline __device__ uint64_t scramble(uint64_t value) {
    for (int round = 0; round < 3; round++)
        value = (value ^ value >> 31) * 0x9e3779b97f4a7c15 + 1;
    return value ^ value >> 32;
}

static inline __device__ double read_float(const void *data, DType dtype, int64_t index) {
    switch (dtype) {
    case DTYPE_FP16: return __half2float(((const __half *)data)[index]);
    case DTYPE_BF16: return __bfloat162float(((const __nv_bfloat16 *)data)[index]);
    case DTYPE_FP32: return ((const float *)data)[index];
    default: return ((const double *)data)[index];
    }
}

static inline __device__ uint64_t read_integer(const void *data, DType dtype, int64_t index) {
    switch (dtype) {
    case DTYPE_INT8: return ((const int8_t *)data)[index];
    case DTYPE_UINT8: return ((const uint8_t *)data)[index];
    case DTYPE_INT32: return ((const int32_t *)data)[index];
    default: return ((const uint64_t *)data)[index];
    }
}

static __global__ void random_kernel(void *data, DType dtype, int64_t rows, int64_t length,
                                     int64_t stride, uint64_t seed) {
    int64_t index = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= rows * length)
        return;
    uint64_t bits = scramble(scramble(seed) + index);
    double real = (int64_t)bits * 0x1p-63;
    int64_t at = index / length * stride + index % length;
    switch (dtype) {
    case DTYPE_FP16: ((__half *)data)[at] = __float2half(real); break;
    case DTYPE_BF16: ((__nv_bfloat16 *)data)[at] = __float2bfloat16(real); break;
    case DTYPE_FP32: ((float *)data)[at] = real; break;
    case DTYPE_FP64: ((double *)data)[at] = real; break;
    case DTYPE_INT64: ((uint64_t *)data)[at] = bits; break;
    default: ((uint8_t *)data)[at] = bits;
    }
}

// Fills the first `length` values of each row: floats from -1 to 1, integers over their range.
static inline void fill_random(void *data, DType dtype, int64_t rows, int64_t length,
                               int64_t stride, uint64_t seed) {
    random_kernel<<<rows * length / 256 + 1, 256>>>(data, dtype, rows, length, stride, seed);
    MUST(cudaGetLastError());
}

static inline __device__ bool float_is_right(const DenseProduct &product, int64_t a, int64_t b,
                                             int64_t out) {
    double sum = 0, magnitude = 0;
    for (int64_t i = 0; i < product.k; i++) {
        double term = read_float(product.a.data, product.a.dtype, a + i) *
                      read_float(product.b.data, product.b.dtype, b + i);
        sum += term;
        magnitude += fabs(term);
    }
    double allowed = magnitude * (product.a.dtype == DTYPE_FP64 ? 0x1p-47 : 0x1p-18);
    if (product.tf32)
        allowed += magnitude * 0x1p-10;
    const GpuFinish &finish = product.finish;
    if (finish.bias)
        sum += read_float(finish.bias, finish.bias_dtype, out % product.n);
    if (finish.activation)
        sum = finish.activation == OP_RELU ? fmax(sum, 0.0) : activate(finish.activation, sum);
    if (finish.other) {
        double other = read_float(finish.other, product.out_dtype,
                                  out / product.n * finish.other_stride + out % product.n);
        sum = finish.gates ? sum * other : sum + other;
    }
    if (finish.bias || finish.activation || finish.other)
        allowed = 2 * allowed + 1e-5;
    if (product.out_dtype == DTYPE_FP16)
        allowed += fmax(fabs(sum) * 0x1p-11, 0x1p-25);
    if (product.out_dtype == DTYPE_BF16)
        allowed += fabs(sum) * 0x1p-8;
    return fabs(read_float(product.out, product.out_dtype, out) - sum) <= allowed;
}

static inline __device__ bool integer_is_right(const DenseProduct &product, int64_t a, int64_t b,
                                               int64_t out) {
    uint64_t sum = 0;
    for (int64_t i = 0; i < product.k; i++)
        sum += read_integer(product.a.data, product.a.dtype, a + i) *
               read_integer(product.b.data, product.b.dtype, b + i);
    if (product.out_dtype == DTYPE_INT32)
        sum = (int32_t)sum;
    return read_integer(product.out, product.out_dtype, out) == sum;
}

// Each thread checks one result, drawn from its own run of `spacing`.
static __global__ void check_kernel(DenseProduct product, int64_t spacing, unsigned *wrong) {
    int64_t run = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    int64_t out = run * spacing + scramble(run) % spacing;
    if (out >= product.batch * product.m * product.n)
        return;
    int64_t batch = out / product.n / product.m;
    int64_t a = batch * product.a.batch_stride + out / product.n % product.m * product.a.row_stride;
    int64_t b = batch * product.b.batch_stride + out % product.n * product.b.row_stride;
    bool integers = product.out_dtype == DTYPE_INT32 || product.out_dtype == DTYPE_INT64;
    if (!(integers ? integer_is_right(product, a, b, out) : float_is_right(product, a, b, out)))
        atomicAdd(wrong, 1);
}

// Counts the results further from the float64 or integer sum than rounding explains. Where there
// are more than `samples`, about that many are checked.
static inline unsigned count_wrong(const DenseProduct &product, int64_t samples = INT64_MAX) {
    int64_t count = product.batch * product.m * product.n, spacing = count / samples + 1;
    unsigned wrong = 0;
    DeviceBuffer counter(sizeof wrong);
    MUST(cudaMemset(counter.data, 0, sizeof wrong));
    check_kernel<<<count / spacing / 256 + 1, 256>>>(product, spacing, (unsigned *)counter.data);
    MUST(cudaGetLastError());
    MUST(cudaMemcpy(&wrong, counter.data, sizeof wrong, cudaMemcpyDeviceToHost));
    return wrong;
}
