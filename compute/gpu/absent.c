// Stands in for the device in a build without CUDA.
#include "compute/gpu/device.h"

const GpuDevice *cuda_open(const char **absence) {
    *absence = "this gemmd was built without CUDA";
    return NULL;
}
