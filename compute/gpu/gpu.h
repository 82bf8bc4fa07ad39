// The process's GPU. Stored tensors outlive engines and keep memory on it, so there is only one.
#pragma once

#include "compute/gpu/device.h"
#include "compute/run/backend.h"

extern const GpuDevice *gpu;

// Whose threads gpu_copy_on_host takes. It is set before each transfer.
extern Backend *gpu_host;

void *gpu_alloc_filled(size_t bytes, int byte);

// Whether a call has failed. It then fills the error, and the GPU is ready for more.
bool gpu_take_fault(Error *error);

// For memory that was short on either side. Always false.
bool gpu_explain_shortage(Error *error);

// Keep the queue of kernels a few milliseconds long, so that a new job does not wait behind it.
void gpu_note_work(double microseconds);
bool gpu_is_backlogged(void);

// Until the second call, nothing waits and all kernels are recorded. That returns their time.
void gpu_begin_recording(void *scratch, size_t bytes);
void *gpu_end_recording(double *microseconds);
bool gpu_is_recording(void);
