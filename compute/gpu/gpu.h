// The process's GPU: its memory, and the queues of copies and kernels. No call waits for it.
//
// A call that fails leaves a fault behind, and nothing more is queued until gpu_take_fault has
// collected that. So a caller may make many calls, and check once.
// Only the compute thread may call these, except where it says otherwise.
#pragma once

#include "compute/tensor/dtype.h"

// NULL, or a static reason why there is no GPU to use. It may be called again.
const char *gpu_open(void);

typedef struct {
    bool out_of_memory;
    const char *cause; // static; NULL if all went well
} GpuFault;

GpuFault gpu_take_fault(void);
bool gpu_has_fault(void);

// Any thread. The cause of a fault that has made the GPU unusable for good, or NULL.
const char *gpu_failure(void);
size_t gpu_memory_used(void);

// Memory for the kernels queued from now on. NULL after a fault.
void *gpu_alloc(size_t bytes);
void *gpu_alloc_filled(size_t bytes, int byte);
void gpu_fill(void *block, size_t bytes, int byte); // up to a multiple of 16

// Any thread. Kernels that are already queued may still use the block. Accepts NULL.
void gpu_free(void *block);

// Memory for uploads, which starts with the first `kept` bytes of `old`. Frees `old` on success.
void *gpu_grow_for_upload(void *old, size_t kept, size_t bytes);

// Both queue as much as the staging buffers have room for, and return how many bytes that is.
// Kernels queued later see an upload, and a download sees the kernels queued before it.
size_t gpu_upload(void *to, const void *from, size_t bytes);
size_t gpu_download(const void *owner, void *to, const void *from, size_t bytes);

// Delivers the downloads that have arrived, and tells whether any of the owner's are left.
bool gpu_is_downloading(const void *owner);
void gpu_cancel_downloads(const void *owner);

// Keep the queue of kernels a few milliseconds long, so that a new job does not wait behind it.
void gpu_note_work(double microseconds);
bool gpu_is_backlogged(void);
