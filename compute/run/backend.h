// What a device must provide to run batches. engine.h describes the calls.
#pragma once

#include "compute/run/engine.h"

typedef struct Backend Backend;

// A back end's own batch starts with this.
struct Batch {
    Backend *backend;
};

// And its own state starts with this.
struct Backend {
    Batch *(*create_batch)(Backend *backend, Job *const *jobs, size_t count);
    bool (*run_until)(Batch *batch, const atomic_bool *interrupted);
    void (*drop)(Batch *batch, Job *job);
    void (*destroy_batch)(Batch *batch);
    void (*destroy)(Backend *backend);

    // A GPU's only, from any thread. The first tells whether a checked program repays the trip.
    bool (*is_faster)(const Program *program, int cpu_threads);
    GpuState (*state)(const Backend *backend);
};

// Also fills in the ISAs and threads of `info`. NULL on failure.
Backend *cpu_backend_create(const EngineOptions *options, EngineInfo *info, Error *error);

// NULL, with the reason, where there is no GPU to use.
Backend *cuda_backend_create(Error *error);
