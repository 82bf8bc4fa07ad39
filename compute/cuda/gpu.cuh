// What the launchers of kernels need beyond gpu.h.
#pragma once

#include <cuda_runtime.h>

extern "C" {
#include "compute/base/checked.h"
#include "compute/gpu/gpu.h"
#include "compute/gpu/kernels.h"
}

cudaStream_t gpu_stream();

// Turns an error into the fault. False if there is one.
bool gpu_check(cudaError_t status);

constexpr int WARP = 32, THREADS = 256;
constexpr unsigned ALL_LANES = ~0U;

// Kernels loop over what their grid does not cover.
template <typename... Parameters, typename... Arguments>
void launch(void (*kernel)(Parameters...), size_t blocks, int threads, Arguments... arguments) {
    if (blocks == 0 || gpu_has_fault())
        return;
    kernel<<<size_min(blocks, 1 << 20), threads, 0, gpu_stream()>>>(arguments...);
    gpu_check(cudaGetLastError());
}

// One thread for each of `count` items.
template <typename Kernel, typename... Arguments>
void launch_each(Kernel kernel, size_t count, Arguments... arguments) {
    launch(kernel, ceil_div(count, THREADS), THREADS, arguments...);
}

#define FOR_EACH(i, count)                                                                         \
    for (size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x; i < (count);                    \
         i += (size_t)gridDim.x * blockDim.x)
