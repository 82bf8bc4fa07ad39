// The first call that failed, as compute/gpu/device.h has it.
#pragma once

#include "compute/gpu/device.h"
#include "compute/opencl/driver.h"

// Whether the call went well.
bool opencl_check(cl_int status);

bool opencl_has_fault(void);
GpuFault opencl_take_fault(void);
const char *opencl_failure(void);
