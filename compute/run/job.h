// A job is a plan with its inputs, on its way to its outputs.
//
// Start from a zeroed Job. Give it a plan with job_start, fill `inputs`, and pass it to
// engine_admit. End with job_clear, wherever it got to.
#pragma once

#include "compute/plan/plan.h"
#include "compute/plan/precision.h"

typedef enum { DEVICE_AUTO, DEVICE_CPU, DEVICE_CUDA, DEVICE_OPENCL, DEVICE_COUNT } Device;

extern const char *const DEVICE_NAMES[DEVICE_COUNT];

enum { KERNEL_NAME_SIZE = 48 };

// What a job will take, for admission and scheduling.
typedef struct {
    double operations;     // multiplies and adds of all products
    double microseconds;   // a rough guess, for one core
    DType weights_dtype;   // of the first product's b; DTYPE_NONE without one
    const Tensor *weights; // the first stored b: jobs that share it gain from one batch
    size_t rows;           // of the first input; without inputs, what it multiplies by `weights`
    size_t inline_bytes;   // of the inputs and the constants, stored tensors aside
    size_t output_bytes;
    size_t final_bytes; // the least that it holds once it has run: those two
    size_t peak_bytes;  // and at any one time, the copy of the outputs in a reply included
} Cost;

typedef struct Likeness Likeness;

// For one stage of the plan.
typedef struct {
    uint64_t nanoseconds; // of the rounds that it took part in, which other jobs may have shared
} StageProfile;

typedef struct {
    Plan *plan;
    Tensor **inputs; // owned; in the order of the graph's
    Precision precision;
    Device device;   // as asked for; engine_admit makes it the one that runs
    bool only_packs; // it needs no inputs and gives no outputs, but leaves its weights packed
    bool profiles;
    size_t merged_in; // how many more than one request it stands for

    // Set by engine_admit.
    Cost cost;
    int64_t *sizes;       // of the graph's formulas
    size_t *slot_offsets; // in the arena; one more than there are slots
    Likeness *likeness;   // of a list of steps that can merge with others; owned

    // Set by the engine. Once `finished`, the job has outputs or an error and has left its batch.
    bool finished;
    Error error;
    Tensor **outputs;                  // owned; in the order of the graph's
    StageProfile *profile;             // if it `profiles`
    char kernel[KERNEL_NAME_SIZE];     // of its first product, or else of its first stage
    size_t batch_requests, batch_rows; // what shared its first product
} Job;

// Retains the plan, and makes room for the inputs and outputs.
bool job_start(Job *job, Plan *plan, Error *error);

// NULL if the job has no such output, or has not got so far.
static inline Tensor *job_output(const Job *job, size_t index) {
    return job->plan && index < job->plan->graph->output_count ? job->outputs[index] : NULL;
}

// Releases all that the job holds, and leaves it zeroed. Any thread.
void job_clear(Job *job);
