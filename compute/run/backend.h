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
    BoundStage bound;
    CallState state;
    bool reports; // it is the job's first product, which names the kernel and the stack
} Call;

typedef enum { TRANSFER_DONE, TRANSFER_UNDER_WAY, TRANSFER_FAILED } Transfer;

// Of a device that cannot read the host's. No call waits.
typedef struct {
    void *(*alloc)(size_t bytes);
    void (*free)(void *block);
    Transfer (*upload)(
        const Tensor *tensor); // goes on where it was; it stays while the tensor lives
    // Returns how many bytes it could queue.
    size_t (*download)(const void *owner, void *to, const void *from, size_t bytes);
    bool (*is_downloading)(const void *owner);
    void (*cancel_downloads)(const void *owner);
    // Whether any of these went wrong. It then fills the error, and is ready for more.
    bool (*take_fault)(Error *error);
} DeviceMemory;

typedef struct Backend Backend;

// A back end's own state starts with this.
struct Backend {
    const char *name; // before those of kernels
    size_t call_size;
    uint64_t slice_ns, long_slice_ns;
    const DeviceMemory *memory; // NULL where it is the host's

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
    void (*name_product)(const Backend *backend, const Call *call, char *name);

    // A GPU's only, from any thread. The second tells whether a job repays the trip.
    bool (*supports)(const Stage *stage);
    bool (*is_faster)(const Job *job, int cpu_threads);
    GpuState (*state)(const Backend *backend);

    _Atomic uint64_t busy_ns; // the executor counts it, for a GPU
};

// Also fills in the ISAs and threads of `info`. `is_alone` says that no other device will want the
// weights. NULL on failure.
Backend *cpu_backend_create(const EngineOptions *options, bool is_alone, EngineInfo *info,
                            Error *error);

// One thread, and quick to make. Unless it is `exact_anyway`, it has the ISA that every CPU has.
Backend *cpu_backend_for_folding(bool exact_anyway, Error *error);

// NULL, with the reason, where there is no GPU to use.
Backend *cuda_backend_create(Error *error);

// As batch_create.
Batch *batch_create_on(Backend *backend, Job *const *jobs, size_t count);
