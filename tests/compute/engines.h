// The engines under test, and jobs to give them.
#pragma once

#include "tests/compute/tensors.h"

#include "compute/steps/lower.h"

// A list of steps, and the job that it becomes.
typedef struct {
    StepList list;
    Job job;
} StepJob;

void step_job_clear(StepJob *job);

// NULL until the job has them.
Tensor *job_result(const StepJob *job);
Tensor *job_indices(const StepJob *job);

// One engine of two threads for every ISA that this CPU can run, best last; or for $TEST_ISA alone.
// TEST_ISA=cuda or opencl gives one that runs every job on the GPU.
extern Engine *engines[MAX_ISAS];
extern size_t engine_count;

Device tested_device(void);
bool testing_gpu(void);

// A CPU gives a job the same bits in any company. The GPU picks its kernel by the rows of the whole
// stack, so its floats need only be close.
bool same_as_alone(const Tensor *result, const Tensor *alone);

// Gives each test of the suite its `engines`, and fails it if it leaves memory in use.
void use_engines(TCase *tests);

// The same back end with another number of threads, and the shortest slices. The caller destroys
// it.
Engine *engine_with_threads(const Engine *engine, int threads);

const char *engine_name(const Engine *engine);

// A job without steps. It takes a reference of its own to the input.
StepJob job_from(Tensor *input, const char *input_field);
StepJob cast_job(Tensor *input, DType to);
Step *job_add_step(StepJob *job, Op op, const char *field);

// These fail the test if the job is refused or fails.
void job_admit(const Engine *engine, StepJob *job);
Batch *batch_start(Engine *engine, StepJob *jobs, size_t count);

// Admits, runs and clears the job. The caller releases the result.
Tensor *job_run(Engine *engine, StepJob job);

// Makes a job with references of its own.
StepJob job_copy(const StepJob *job);

// A job of one step. It takes the tensors; `operand` may be NULL.
StepJob step_job(Tensor *input, Op op, Tensor *operand);

// Appends a step that takes `operand`, which may be NULL.
Step *job_then(StepJob *job, Op op, Tensor *operand);

// Every engine must give the values of `expected`. Takes both.
void job_expect(StepJob job, Tensor *expected);

// Admitting or running the job must fail in this way. Clears it.
void job_expect_error(StepJob job, ErrorCode code, const char *field);

// Runs the batch to its end and destroys it.
void batch_finish(Batch *batch);
