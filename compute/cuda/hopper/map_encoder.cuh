// The driver's function that describes a tensor to TMA.
#pragma once

#include <cudaTypedefs.h>
#include <cuda_runtime.h>

// Found at run time, so that the binary starts where there is no driver.
inline PFN_cuTensorMapEncodeTiled_v12000 map_encoder() {
    static void *const encoder = [] {
        void *found = nullptr;
        cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &found, 12000, cudaEnableDefault,
                                         nullptr);
        return found;
    }();
    return (PFN_cuTensorMapEncodeTiled_v12000)encoder;
}
