// Faults as errors, and an estimate of how much work is queued.
#include "compute/gpu/gpu.h"

#include <string.h>

static const double BACKLOG_US = 1000;

const GpuDevice *gpu;
Backend *gpu_host;

static double unmarked_us, recorded_us;
static bool is_recording;

void *gpu_alloc_filled(size_t bytes, int byte) {
    void *block = gpu->alloc(bytes);
    gpu->fill(block, bytes, byte);
    return block;
}

// One core copies a tenth as fast as the bus, but the others take some time to wake.
void gpu_copy_on_host(void *to, const void *from, size_t bytes) {
    enum { LEAST_SHARED_BYTES = 1 << 20 };
    if (bytes >= LEAST_SHARED_BYTES)
        gpu_host->copy(gpu_host, to, from, bytes);
    else
        memcpy(to, from, bytes);
}

bool gpu_take_fault(Error *error) {
    if (!gpu->has_fault())
        return false;
    GpuFault fault = gpu->take_fault();
    if (fault.out_of_memory)
        error_set(error, ERROR_OUT_OF_MEMORY, NULL,
                  "the GPU is out of memory; try again, delete stored tensors, or ask for "
                  "\"device\": \"cpu\"");
    else
        error_set(error, ERROR_INTERNAL, NULL, "the GPU failed: %s", fault.cause);
    return true;
}

bool gpu_explain_shortage(Error *error) {
    return !gpu_take_fault(error) && fail_out_of_memory(error);
}

void gpu_note_work(double microseconds) {
    *(is_recording ? &recorded_us : &unmarked_us) += microseconds;
}

bool gpu_is_backlogged(void) {
    if (unmarked_us >= BACKLOG_US && gpu->move_mark())
        unmarked_us = 0;
    return unmarked_us >= BACKLOG_US;
}

void gpu_begin_recording(void *scratch, size_t bytes) {
    is_recording = true;
    recorded_us = 0;
    gpu->begin_recording(scratch, bytes);
}

void *gpu_end_recording(double *microseconds) {
    is_recording = false;
    *microseconds = recorded_us;
    return gpu->end_recording();
}

bool gpu_is_recording(void) {
    return is_recording;
}
