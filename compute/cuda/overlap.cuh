// From Hopper on, a kernel can take its place on the GPU while the one before it still runs. That
// hides most of the gap between the short kernels of a network.
#pragma once

#include <cuda_runtime.h>

struct Card {
    int major, multiprocessors, shared_bytes;
};

// Zeros where there is none.
inline const Card &card() {
    static const Card found = [] {
        Card card = {};
        cudaDeviceGetAttribute(&card.major, cudaDevAttrComputeCapabilityMajor, 0);
        cudaDeviceGetAttribute(&card.multiprocessors, cudaDevAttrMultiProcessorCount, 0);
        cudaDeviceGetAttribute(&card.shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0);
        return card;
    }();
    return found;
}

// Cards after Hopper run our sm_80 code, which cannot wait.
inline bool card_is_hopper() {
    return card().major == 9;
}

// A kernel of launch_early calls this before it reads or writes global memory.
__device__ inline void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// Allowed before that wait.
__device__ inline void prefetch_to_l2(const void *address) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

__device__ inline void prefetch_to_l1(const void *address) {
    asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
}

struct LaunchShape {
    dim3 blocks;
    unsigned threads;
    size_t shared_bytes = 0;
    unsigned cluster = 0; // blocks in each
};

template <typename... Parameters, typename... Arguments>
cudaError_t launch_early(void (*kernel)(Parameters...), LaunchShape shape, cudaStream_t stream,
                         const Arguments &...arguments) {
    cudaLaunchAttribute attributes[2] = {};
    attributes[0].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[0].val.programmaticStreamSerializationAllowed = 1;
    attributes[1].id = cudaLaunchAttributeClusterDimension;
    attributes[1].val.clusterDim = {shape.cluster, 1, 1};
    unsigned count = card_is_hopper() + (shape.cluster > 0);
    cudaLaunchConfig_t launch = {shape.blocks, shape.threads, shape.shared_bytes,
                                 stream,       attributes,    count};
    return cudaLaunchKernelEx(&launch, kernel, arguments...);
}

// Loads the kernel and lets it have so much shared memory. Once that has worked it costs nothing.
template <auto KERNEL> cudaError_t prepare_kernel(int shared_bytes) {
    static cudaError_t status = cudaErrorNotReady;
    if (status != cudaSuccess)
        status =
            cudaFuncSetAttribute(KERNEL, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes);
    return status;
}
