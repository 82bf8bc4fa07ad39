// Cuts K into parts when a few-row product has too few columns to fill the GPU, and adds them up.
#include "compute/cuda/gemm/skinny_sums.cuh"

#include <algorithm>

namespace skinny {
namespace {

constexpr int THREADS = 64;

// A shorter part saves less than the second kernel costs.
constexpr int LEAST_PART_DEPTH = 1024;

// No kernel that cuts K gives a block more columns.
constexpr int WIDEST_BLOCK = 128;

__global__ void add_parts_kernel(SkinnyProduct product, int parts) {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
    const int64_t row = blockIdx.y, column = (blockIdx.x * THREADS + threadIdx.x) * 4;
    if (column >= product.n)
        return;
    const float *partial = static_cast<const float *>(product.workspace) + row * product.n + column;
    float sums[4] = {};
    for (int part = 0; part < parts; part++, partial += product.m * product.n)
#pragma unroll
        for (int i = 0; i < 4; i++)
            sums[i] += column + i < product.n ? __ldcg(partial + i) : 0;
    store_four(product.out_dtype, product.out, row * product.out_stride + column,
               finish_four(product.finish, product.out_dtype, row, column,
                           {sums[0], sums[1], sums[2], sums[3]}),
               product.n - column);
}

} // namespace

bool is_valid(const SkinnyProduct &product) {
    const auto is_narrow = [](DType dtype) { return dtype == DTYPE_FP16 || dtype == DTYPE_BF16; };
    return is_narrow(product.dtype) &&
           (is_narrow(product.out_dtype) || product.out_dtype == DTYPE_FP32) &&
           product.m <= SKINNY_MAX_ROWS && product.a_stride % LANE_DEPTH == 0 &&
           reinterpret_cast<uintptr_t>(product.a) % sizeof(uint4) == 0;
}

int device_attribute(cudaDeviceAttr attribute) {
    // A failure here shows again in the launch that follows.
    int device = 0, value = 1;
    cudaGetDevice(&device);
    cudaDeviceGetAttribute(&value, attribute, device);
    return value;
}

int multiprocessors() {
    return device_attribute(cudaDevAttrMultiProcessorCount);
}

int count_parts(int64_t blocks, int64_t k) {
    return std::max<int64_t>(1, std::min(multiprocessors() / blocks, k / LEAST_PART_DEPTH));
}

cudaError_t add_parts(const SkinnyProduct &product, int parts, cudaStream_t stream) {
    if (parts == 1)
        return cudaSuccess;
    // Only code built for Hopper or later waits by itself.
    cudaFuncAttributes built = {};
    const cudaError_t status = cudaFuncGetAttributes(&built, add_parts_kernel);
    if (status != cudaSuccess)
        return status;
    cudaLaunchAttribute early = {};
    early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    early.val.programmaticStreamSerializationAllowed = 1;
    const dim3 grid(divide_up(product.n, 4 * THREADS), product.m);
    const cudaLaunchConfig_t config = {grid, THREADS, 0, stream, &early, built.ptxVersion >= 90};
    return cudaLaunchKernelEx(&config, add_parts_kernel, product, parts);
}

} // namespace skinny

size_t skinny_workspace_bytes(int64_t m, int64_t n, int64_t k) {
    using namespace skinny;
    const int parts = n == 0 ? 1 : count_parts(divide_up(n, WIDEST_BLOCK), k);
    return parts == 1 ? 0 : parts * m * n * sizeof(float);
}
