// What the launchers of kernels share. compute/gpu/device.h says what each function does.
#pragma once

#include "compute/cuda/overlap.cuh"

extern "C" {
#include "compute/base/checked.h"
#include "compute/gpu/device.h"
}

#define DECLARE_KERNEL(name, Arguments) void gpu_##name(const Arguments *);
GPU_KERNELS(DECLARE_KERNEL)

const char *gpu_multiply(const GpuProduct *product);
void *gpu_shuffle_codes(const GpuCodes *codes, GpuStrided values, GpuStrided scales,
                        GpuStrided zero_points);
bool gpu_codes_fuse(const GpuCodes *codes, DType row_dtype);
void gpu_expand_codes(const GpuCodes *codes, const void *shuffled, const GpuRows *out);

void *gpu_alloc(size_t bytes);
void *gpu_alloc_set(size_t bytes, int byte);
void gpu_free(void *block);
bool gpu_has_fault();

// On which kernels are queued, or else recorded.
cudaStream_t gpu_stream();

// Turns an error into the fault. False if there is one.
bool gpu_check(cudaError_t status);

constexpr int WARP = 32, THREADS = 256;
constexpr unsigned ALL_LANES = ~0U;

// For a kernel that calls await_earlier_kernels.
template <typename Kernel, typename... Arguments>
void launch_shaped(Kernel kernel, LaunchShape shape, const Arguments &...arguments) {
    if (shape.blocks.x > 0 && !gpu_has_fault())
        gpu_check(launch_early(kernel, shape, gpu_stream(), arguments...));
}

// The same for one that loops over what its grid does not cover.
template <typename Kernel, typename... Arguments>
void launch(Kernel kernel, size_t blocks, unsigned threads, const Arguments &...arguments) {
    launch_shaped(kernel, {(unsigned)size_min(blocks, 1 << 20), threads}, arguments...);
}

// One thread for each of `count` items.
template <typename Kernel, typename... Arguments>
void launch_each(Kernel kernel, size_t count, const Arguments &...arguments) {
    launch(kernel, ceil_div(count, THREADS), THREADS, arguments...);
}

// The loop of such a kernel.
#define FOR_EACH(i, count)                                                                         \
    await_earlier_kernels();                                                                       \
    for (size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x; i < (count);                    \
         i += (size_t)gridDim.x * blockDim.x)
