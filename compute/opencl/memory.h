// The device's memory, as addresses that the host can add to.
//
// OpenCL 1.2 has buffers and no pointers. So blocks are cut from a few large buffers, the heaps,
// and an address holds the number of its heap, from 1, above its offset.
#pragma once

#include "compute/opencl/driver.h"
#include "compute/opencl/operands.h"

// NULL for one that is not made yet, and for the address NULL.
cl_mem heap_at(size_t index);
cl_mem heap_of(const void *address);

static inline size_t offset_of(const void *address) {
    return (uintptr_t)address & (((uintptr_t)1 << HEAP_SHIFT) - 1);
}

// As in compute/gpu/device.h.
void *opencl_alloc(size_t bytes);
void opencl_free(void *address);
void opencl_fill(void *address, size_t bytes, int byte);
void *opencl_grow(void *old, size_t kept, size_t bytes);
size_t opencl_memory_used(void);
