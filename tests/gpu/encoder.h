// A small encoder of texts, with the forms that real ones have, and jobs for it.
#pragma once

#include "tests/compute/graphs.h"

enum { ENCODER_WORDS = 50, ENCODER_LONGEST = 200 };

typedef struct {
    size_t head_size;
    DType weights;
    bool is_modern; // rotary, gated, causal within a window, and pooled by a pick; else biased
} Encoder;

Plan *encoder_plan(Encoder encoder);

// Of random texts with these lengths. It is not admitted yet. Its first input has the words.
Job encoder_job(Plan *plan, Precision precision, uint64_t seed, const size_t *lengths,
                size_t count);

// The job's first output when it runs by itself, in full precision and on the CPU. The caller
// releases it.
Tensor *result_on_cpu(const Job *job);

// Admits the jobs for the GPU.
Batch *batch_of(Job *jobs, size_t count);

// Checks a finished job against result_on_cpu, and clears it.
void check_and_clear(Job *job, double tolerance);
