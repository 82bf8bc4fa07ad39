// One job's way through its stages, and to and from the device's memory.
#pragma once

#include "compute/run/backend.h"
#include "compute/run/operands.h"

typedef enum { RUN_NEW, RUN_UPLOADING, RUN_COMPUTING, RUN_DOWNLOADING, RUN_OVER } RunPhase;

struct Run {
    Backend *backend;
    Job *job;
    RunPhase phase;
    Operands operands;
    Call *call;   // while computing, of `stage`
    size_t stage; // of the plan
    bool has_multiplied;
    void *trip;
};

// Of the memory that run_init needs, which need not be zeroed.
size_t run_bytes(const Backend *backend, const Job *job);
void run_init(Run *run, Backend *backend, Job *job, void *memory);

// Takes a new run's arena. Without one it stays new if it `can_wait`, and fails if not.
void run_start(Run *run, bool can_wait);

// Does all that needs no waiting. Afterwards a run that is computing has a call that is running or
// waiting. The job may finish.
void run_settle(Run *run);

// Lets go of the job without finishing it. In any phase.
void run_clear(Run *run);
