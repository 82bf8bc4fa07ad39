// One job's way through its stages.
#pragma once

#include "compute/cpu/stage.h"
#include "compute/run/engine.h"

// Start from a zeroed one, which must not move afterwards.
typedef struct {
    Job *job; // NULL once it has finished or left
    const Kernels *kernels;
    Tensor **values; // numbered as Step.source is
    Stage stage;
} Run;

// After any of these, a run that still has its job has work with tasks left, or is in
// PHASE_PRODUCT.
void run_begin(Run *run, const Kernels *kernels, Job *job);
// Call when that work, or the product, is done.
void run_advance(Run *run);

void run_fail_out_of_memory(Run *run);

// Lets go of the job without finishing it. Accepts a run that has none.
void run_clear(Run *run);
