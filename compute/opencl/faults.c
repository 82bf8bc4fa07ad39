// OpenCL promises nothing after a failure, so only a want of memory is taken to pass.
#include "compute/opencl/faults.h"

#include <stdatomic.h>

static cl_int fault;
static _Atomic(const char *) failure;

bool opencl_check(cl_int status) {
    fault = fault ? fault : status;
    return status == CL_SUCCESS;
}

bool opencl_has_fault(void) {
    return fault;
}

GpuFault opencl_take_fault(void) {
    GpuFault taken = {fault == CL_MEM_OBJECT_ALLOCATION_FAILURE || fault == CL_OUT_OF_HOST_MEMORY,
                      fault ? driver_status_name(fault) : NULL};
    if (taken.out_of_memory)
        fault = CL_SUCCESS;
    else
        failure = taken.cause;
    return taken;
}

const char *opencl_failure(void) {
    return failure;
}
