// What a device provides: memory, and kernels for the stages that it supports. The executor in
// batch.c does everything else, the same way for every device.
#pragma once

#include "compute/base/clock.h"
#include "compute/plan/fuse.h"
#include "compute/run/engine.h"

// By clock_now. Passes at `soft_ns` if the flag is set, and else at `hard_ns`.
typedef struct {
    uint64_t soft_ns, hard_ns;
    const atomic_bool *interrupted;
} Deadline;

static inline bool deadline_has_passed(const Deadline *deadline) {
    bool interrupted = atomic_load_explicit(deadline->interrupted, memory_order_relaxed);
    return clock_now() >= (interrupted ? deadline->soft_ns : deadline->hard_ns);
}

typedef enum {
    CALL_RUNNING,
    CALL_WAITING, // a product, for others with the same weights
    CALL_DONE,
    CALL_FAILED, // the job has the error
} CallState;

// One job's stage on a device. A back end's own record of it starts with this.
typedef struct {
    Job *job;
    void *trip; // the device's record of the job, or NULL
    BoundStage bound;
    CallState state;
    bool reports; // it is the job's first product, which names the kernel and the stack
} Call;

typedef enum { TRANSFER_DONE, TRANSFER_UNDER_WAY, TRANSFER_FAILED } Transfer;

typedef struct Run Run;

// What a device that cannot read the host's memory does around a job's stages. No call waits, and
// one that fails sets the job's error.
typedef struct {
    size_t size; // of its record of a trip, which starts zeroed
    // Gives the operands their arena. It may be tried again.
    bool (*open)(Run *run, Error *error);
    // Both go on where they were. The first may queue all stages too, and moves the run past them.
    // The second fills the output slots, or sends the run back to its upload.
    Transfer (*upload)(Run *run);
    Transfer (*download)(Run *run);
    void (*close)(Run *run); // in any phase
} Trips;

typedef struct Backend Backend;

// A back end's own state starts with this.
struct Backend {
    const char *name; // before those of kernels
    size_t call_size;
    uint64_t slice_ns, long_slice_ns;
    const Trips *trips; // NULL where its memory is the host's

    // Sets the call's state. Its outputs are not all empty.
    void (*begin)(Backend *backend, Call *call);
    // Whether two waiting calls can be one product with more rows, and the start of that.
    bool (*stacks)(const Call *a, const Call *b);
    void (*join)(Backend *backend, Call *const *calls, size_t count);
    // Takes running calls further, and updates their states. It returns by the deadline.
    void (*advance)(Backend *backend, Call *const *calls, size_t count, const Deadline *deadline);
    // In any state. The calls that it stacks with keep their results.
    void (*end)(Call *call);
    void (*destroy)(Backend *backend);

    // The CPU's only.
    void (*start_threads)(Backend *backend);
    // Calls `lead`, and keeps the threads at hand meanwhile if rounds of this cost repay that.
    void (*hold_threads)(Backend *backend, double cost_us, void (*lead)(void *context),
                         void *context);
    void (*copy)(Backend *backend, void *to, const void *from, size_t bytes); // on all threads
    void (*name_product)(const Backend *backend, const Call *call, char *name);

    // A GPU's only, from any thread. The second tells whether a job repays the trip.
    bool (*supports)(const Node *node);
    bool (*is_faster)(const Job *job, int cpu_threads);
    bool (*can_hold)(const Job *job, Error *error); // its weights
    GpuState (*state)(const Backend *backend);
    Backend *host; // the CPU's, which the engine sets

    _Atomic uint64_t busy_ns; // the executor counts it, for a GPU
};

// Also fills in the ISAs and threads of `info`. `is_alone` says that no other device will want the
// weights. NULL on failure.
Backend *cpu_backend_create(const EngineOptions *options, bool is_alone, EngineInfo *info,
                            Error *error);

// One thread, and quick to make. Unless it is `exact_anyway`, it has the ISA that every CPU has.
Backend *cpu_backend_for_folding(bool exact_anyway, Error *error);

// NULL, with the reason, where there is no GPU to use. It is CUDA's unless the options ask for
// OpenCL's.
Backend *gpu_backend_create(const EngineOptions *options, EngineInfo *info, Error *error);

// As batch_create.
Batch *batch_create_on(Backend *backend, Job *const *jobs, size_t count);
