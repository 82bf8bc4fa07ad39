// The device only ever touches copies of the host's bytes, so a job may leave at any time.
#include "compute/opencl/transfers.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "compute/base/checked.h"
#include "compute/opencl/faults.h"
#include "compute/opencl/memory.h"

enum { PIECE_BYTES = 4 << 20, MOST_STAGED_BYTES = 16 << 20 };

typedef struct Copy {
    STAILQ_ENTRY(Copy) link;
    cl_event done;
    const void *owner; // of a download, until it is cancelled
    void *to;
    size_t bytes;
    char staging[];
} Copy;

static STAILQ_HEAD(, Copy) copies = STAILQ_HEAD_INITIALIZER(copies);
static size_t staged_bytes;
static cl_event mark, last_marker;

// A device that is the CPU itself needs the core of whoever waits for it.
static bool has_passed(cl_event event) {
    cl_int state = CL_QUEUED;
    if (opencl_check(cl.Flush(cl.queue)))
        opencl_check(
            cl.GetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL));
    if (state > CL_COMPLETE && !cl.traits.is_gpu)
        sched_yield();
    return state <= CL_COMPLETE && opencl_check(state);
}

static void collect(void) {
    for (Copy *copy; (copy = STAILQ_FIRST(&copies)) && has_passed(copy->done); free(copy)) {
        if (copy->owner)
            gpu_copy_on_host(copy->to, copy->staging, copy->bytes);
        STAILQ_REMOVE_HEAD(&copies, link);
        staged_bytes -= copy->bytes;
        cl.ReleaseEvent(copy->done);
    }
}

static Copy *copy_create(const void *owner, void *to, size_t bytes) {
    if (bytes == 0 || opencl_has_fault())
        return NULL;
    Copy *copy = malloc(sizeof *copy + bytes);
    if (copy)
        *copy = (Copy){.owner = owner, .to = to, .bytes = bytes};
    else
        opencl_check(CL_OUT_OF_HOST_MEMORY);
    return copy;
}

static void keep_if_queued(Copy *copy, cl_int status) {
    if (!opencl_check(status)) {
        free(copy);
        return;
    }
    staged_bytes += copy->bytes;
    STAILQ_INSERT_TAIL(&copies, copy, link);
}

void opencl_send(void *to, const void *from, size_t bytes) {
    Copy *copy = copy_create(NULL, NULL, bytes);
    if (!copy)
        return;
    memcpy(copy->staging, from, bytes);
    keep_if_queued(copy, cl.EnqueueWriteBuffer(cl.queue, heap_of(to), CL_FALSE, offset_of(to),
                                               bytes, copy->staging, 0, NULL, &copy->done));
}

static size_t next_piece(size_t bytes) {
    if (staged_bytes >= MOST_STAGED_BYTES)
        collect();
    return staged_bytes < MOST_STAGED_BYTES ? size_min(bytes, PIECE_BYTES) : 0;
}

size_t opencl_upload(void *to, const void *from, size_t bytes) {
    bytes = next_piece(bytes);
    opencl_send(to, from, bytes);
    return opencl_has_fault() ? 0 : bytes;
}

size_t opencl_download(const void *owner, void *to, const void *from, size_t bytes) {
    bytes = next_piece(bytes);
    Copy *copy = copy_create(owner, to, bytes);
    if (copy)
        keep_if_queued(copy,
                       cl.EnqueueReadBuffer(cl.queue, heap_of(from), CL_FALSE, offset_of(from),
                                            bytes, copy->staging, 0, NULL, &copy->done));
    return opencl_has_fault() ? 0 : bytes;
}

bool opencl_is_downloading(const void *owner) {
    collect();
    const Copy *copy = STAILQ_FIRST(&copies);
    while (copy && copy->owner != owner)
        copy = STAILQ_NEXT(copy, link);
    return copy;
}

void opencl_cancel_downloads(const void *owner) {
    for (Copy *copy = STAILQ_FIRST(&copies); copy; copy = STAILQ_NEXT(copy, link))
        copy->owner = copy->owner == owner ? NULL : copy->owner;
}

static void forget(cl_event *marker) {
    if (*marker)
        cl.ReleaseEvent(*marker);
    *marker = NULL;
}

static bool place(cl_event *marker) {
    return opencl_check(cl.EnqueueMarkerWithWaitList(cl.queue, 0, NULL, marker));
}

bool opencl_move_mark(void) {
    if (mark && !has_passed(mark))
        return false;
    forget(&mark);
    return place(&mark);
}

// Work that others queue while this is polled is not waited for.
bool opencl_is_idle(void) {
    bool is_idle = (last_marker || place(&last_marker)) && has_passed(last_marker);
    if (is_idle)
        forget(&last_marker);
    return is_idle;
}
