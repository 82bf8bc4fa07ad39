// The OpenCL library, which is loaded only when it is asked for, and the one device that is used.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdbool.h>

#include "compute/base/error.h"

// clang-format off
#define OPENCL_FUNCTIONS(X)                                                                        \
    X(GetPlatformIDs) X(GetDeviceIDs) X(GetDeviceInfo) X(CreateContext) X(CreateCommandQueue)      \
    X(CreateBuffer) X(ReleaseMemObject) X(EnqueueFillBuffer) X(EnqueueCopyBuffer)                  \
    X(EnqueueReadBuffer) X(EnqueueWriteBuffer) X(EnqueueMarkerWithWaitList) X(Flush) X(Finish)     \
    X(GetEventInfo) X(ReleaseEvent) X(CreateProgramWithSource) X(CreateProgramWithBinary)          \
    X(BuildProgram) X(GetProgramInfo) X(GetProgramBuildInfo) X(ReleaseProgram) X(CreateKernel)     \
    X(SetKernelArg) X(EnqueueNDRangeKernel)
// clang-format on

#define OPENCL_FUNCTION(name) __typeof__(cl##name) *(name);

enum { DEVICE_TEXT_SIZE = 256 };

typedef struct {
    char name[DEVICE_TEXT_SIZE], driver_version[DEVICE_TEXT_SIZE];
    size_t memory_bytes, most_buffer_bytes;
    bool is_gpu, has_fp64, divides_exactly;
    unsigned matrix_lanes; // of the sub-groups of Intel's matrix instructions; 0 without those
    const char *prelude;   // more source for the products, with which tests emulate those
} DeviceTraits;

typedef struct {
    OPENCL_FUNCTIONS(OPENCL_FUNCTION)
    cl_device_id device;
    cl_context context;
    cl_command_queue queue; // in order, so memory can be used again as soon as it is freed
    DeviceTraits traits;
} Driver;

extern Driver cl;

// Opens the first device whose name holds `wanted`. For NULL that is the first GPU, or else any.
bool driver_open(const char *wanted, Error *error);

// Such as "CL_OUT_OF_RESOURCES".
const char *driver_status_name(cl_int status);
