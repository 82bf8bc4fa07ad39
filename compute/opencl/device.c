// OpenCL's table of compute/gpu/device.h. It records nothing, and leaves scatters and the
// estimators to the CPU.
#include "compute/gpu/device.h"

#include <stdio.h>

#include "compute/opencl/faults.h"
#include "compute/opencl/launches.h"
#include "compute/opencl/memory.h"
#include "compute/opencl/multiply.h"
#include "compute/opencl/self_test.h"
#include "compute/opencl/transfers.h"
#include "compute/opencl/variants.h"

static char description[2 * DEVICE_TEXT_SIZE];
static Error warning;

// Whoever ends the process must not pull the driver from under its own threads.
static void settle(void) {
    variants_await();
    cl.Finish(cl.queue);
}

static GpuDevice table = {.description = description,
                          .warning = warning.message,
                          .take_fault = opencl_take_fault,
                          .has_fault = opencl_has_fault,
                          .failure = opencl_failure,
                          .memory_used = opencl_memory_used,
                          .alloc = opencl_alloc,
                          .fill = opencl_fill,
                          .free = opencl_free,
                          .send = opencl_send,
                          .grow_for_upload = opencl_grow,
                          .upload = opencl_upload,
                          .download = opencl_download,
                          .is_downloading = opencl_is_downloading,
                          .cancel_downloads = opencl_cancel_downloads,
                          .move_mark = opencl_move_mark,
                          .is_idle = opencl_is_idle,
                          .multiply = opencl_multiply,
                          .codes_fuse = opencl_codes_fuse,
                          .specialise = opencl_specialise,
                          .settle = settle};

static bool try_body(int body, Error *error) {
    int before = opencl_best_body;
    opencl_best_body = body;
    bool works = variants_build(body, error) && self_test(&table, body, error);
    opencl_best_body = works ? body : before;
    return works;
}

static bool start(const char *wanted, Error *error) {
    static const char *const BODIES[] = {"portable kernels", "Intel's matrix instructions",
                                         "Intel's matrix instructions for 8, 4 and 2 bits"};
    if (!driver_open(wanted, error) || !launches_install(&table, error) ||
        !try_body(BODY_PORTABLE, error))
        return false;
    if (cl.traits.matrix_lanes && try_body(BODY_INTEL, &warning))
        try_body(BODY_INTEL_NARROW, &warning);
    if (opencl_has_fault()) {
        *error = warning;
        return false;
    }
    table.capacity = cl.traits.memory_bytes;
    table.lacks_fp64 = !cl.traits.has_fp64;
    snprintf(description, sizeof description, "%s, with %s", cl.traits.name,
             BODIES[opencl_best_body]);
    return true;
}

const GpuDevice *opencl_open(const char *wanted, const char **absence) {
    static bool has_tried, is_open;
    static Error error;
    if (!has_tried)
        is_open = start(wanted, &error);
    has_tried = true;
    *absence = error.message;
    return is_open ? &table : NULL;
}
