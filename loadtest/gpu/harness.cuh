// How the GPU benchmarks time kernels, and their peer, cuBLAS. Each .cu file beside this one is a
// program that prints one Markdown table. All work goes on the default stream.
#pragma once

#include <algorithm>
#include <cublasLt.h>
#include <functional>
#include <vector>

#include "tests/cuda/reference.cuh"

using Contender = std::function<void()>;

// Reads rather than writes, so that it leaves no dirty lines for the timed kernel to pay for.
static __global__ void evict_kernel(uint4 *data) {
    uint4 value = data[(size_t)blockIdx.x * blockDim.x + threadIdx.x];
    if ((value.x & value.y & value.z & value.w) == 0)
        data->x = 0;
}

// The median microseconds of each contender. They take turns, each from a cold L2 cache. The
// eviction also keeps the GPU busy while the host queues the launch.
static inline std::vector<double> time_in_turns(const std::vector<Contender> &contenders,
                                                int rounds = 31) {
    constexpr size_t EVICTED_BYTES = 512 << 20;
    constexpr int WARM_UP_ROUNDS = 2;
    DeviceBuffer evicted(EVICTED_BYTES);
    cudaEvent_t start, stop;
    MUST(cudaEventCreate(&start));
    MUST(cudaEventCreate(&stop));
    std::vector<std::vector<float>> samples(contenders.size());
    for (int round = -WARM_UP_ROUNDS; round < rounds; round++) {
        for (size_t i = 0; i < contenders.size(); i++) {
            evict_kernel<<<EVICTED_BYTES / sizeof(uint4) / 256, 256>>>((uint4 *)evicted.data);
            MUST(cudaEventRecord(start));
            contenders[i]();
            MUST(cudaEventRecord(stop));
            MUST(cudaEventSynchronize(stop));
            float milliseconds;
            MUST(cudaEventElapsedTime(&milliseconds, start, stop));
            if (round >= 0)
                samples[i].push_back(milliseconds);
        }
    }
    MUST(cudaEventDestroy(start));
    MUST(cudaEventDestroy(stop));
    std::vector<double> medians;
    for (std::vector<float> &times : samples) {
        std::sort(times.begin(), times.end());
        medians.push_back(times[times.size() / 2] * 1e3);
    }
    return medians;
}

static inline void print_card() {
    cudaDeviceProp card;
    MUST(cudaGetDeviceProperties(&card, 0));
    size_t version = cublasLtGetVersion();
    printf("\n%s, cuBLAS %zu.%zu.%zu\n\n", card.name, version / 10000, version / 100 % 100,
           version % 100);
}

// One unbatched product by cuBLASLt, with the fastest of the algorithms that it suggests.
class Cublas {
  public:
    explicit Cublas(const DenseProduct &product) : product(product), workspace(WORKSPACE_BYTES) {
        MUST(cublasLtCreate(&handle));
        describe();
        choose();
    }
    ~Cublas() {
        for (cublasLtMatrixLayout_t layout : {a, b, out})
            cublasLtMatrixLayoutDestroy(layout);
        cublasLtMatmulDescDestroy(operation);
        cublasLtDestroy(handle);
    }
    void run() const {
        run(fastest);
    }

  private:
    static constexpr size_t WORKSPACE_BYTES = 64 << 20;
    static constexpr int SUGGESTIONS = 8;
    DenseProduct product;
    DeviceBuffer workspace;
    cublasLtHandle_t handle;
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t a, b, out;
    cublasLtMatmulAlgo_t fastest;
    union {
        double fp64;
        float fp32;
        int32_t int32;
    } one, zero = {0};

    static cudaDataType type_of(DType dtype) {
        switch (dtype) {
        case DTYPE_FP16: return CUDA_R_16F;
        case DTYPE_BF16: return CUDA_R_16BF;
        case DTYPE_FP64: return CUDA_R_64F;
        case DTYPE_INT8: return CUDA_R_8I;
        case DTYPE_INT32: return CUDA_R_32I;
        default: return CUDA_R_32F;
        }
    }

    // cuBLAS is column-major, so it is asked for the transpose: b times a.
    void describe() {
        if (product.out_dtype == DTYPE_FP64) {
            one.fp64 = 1;
            MUST(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_64F, CUDA_R_64F));
        } else if (product.out_dtype == DTYPE_INT32) {
            one.int32 = 1;
            MUST(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32I, CUDA_R_32I));
        } else {
            one.fp32 = 1;
            auto compute = product.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
            MUST(cublasLtMatmulDescCreate(&operation, compute, CUDA_R_32F));
        }
        cublasOperation_t transpose = CUBLAS_OP_T;
        MUST(cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_TRANSA, &transpose,
                                            sizeof transpose));
        cudaDataType type = type_of(product.a.dtype), out_type = type_of(product.out_dtype);
        MUST(cublasLtMatrixLayoutCreate(&a, type, product.k, product.m, product.a.row_stride));
        MUST(cublasLtMatrixLayoutCreate(&b, type, product.k, product.n, product.b.row_stride));
        MUST(cublasLtMatrixLayoutCreate(&out, out_type, product.n, product.m, product.n));
    }

    void choose() {
        cublasLtMatmulPreference_t preference;
        size_t bytes = WORKSPACE_BYTES;
        MUST(cublasLtMatmulPreferenceCreate(&preference));
        MUST(cublasLtMatmulPreferenceSetAttribute(
            preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &bytes, sizeof bytes));
        cublasLtMatmulHeuristicResult_t suggested[SUGGESTIONS];
        int count = 0;
        MUST(cublasLtMatmulAlgoGetHeuristic(handle, operation, b, a, out, out, preference,
                                            SUGGESTIONS, suggested, &count));
        MUST(cublasLtMatmulPreferenceDestroy(preference));
        MUST(count == 0);
        std::vector<Contender> contenders;
        for (int i = 0; i < count; i++)
            contenders.push_back([&, i] { run(suggested[i].algo); });
        std::vector<double> times = time_in_turns(contenders, 5);
        fastest = suggested[std::min_element(times.begin(), times.end()) - times.begin()].algo;
    }

    void run(const cublasLtMatmulAlgo_t &algorithm) const {
        MUST(cublasLtMatmul(handle, operation, &one, product.b.data, b, product.a.data, a, &zero,
                            product.out, out, product.out, out, &algorithm, workspace.data,
                            WORKSPACE_BYTES, 0));
    }
};
