// The engines under test, and jobs to give them.
#pragma once

#include "tests/compute/tensors.h"

#include "compute/run/engine.h"

// One engine of two threads for every ISA that this CPU can run, best last; or for $TEST_ISA alone.
// TEST_ISA=cuda gives one that runs every job on the GPU.
extern Engine *engines[MAX_ISAS];
extern size_t engine_count;

bool testing_gpu(void);

// A CPU gives a job the same bits in any company. The GPU picks its kernel by the rows of the whole
// stack, so its floats need only be close.
bool same_as_alone(const Tensor *result, const Tensor *alone);

// Gives each test of the suite its `engines`, and fails it if it leaves memory in use.
void use_engines(TCase *tests);

// The same back end with another number of threads. The caller destroys it.
Engine *engine_with_threads(const Engine *engine, int threads);

const char *engine_name(const Engine *engine);

// A job without steps. It takes a reference of its own to the input.
Job job_from(Tensor *input, const char *input_field);
Job cast_job(Tensor *input, DType to);
Step *job_add_step(Job *job, Op op, const char *field);

// These fail the test if the job is refused or fails.
void job_admit(const Engine *engine, Job *job);
Batch *batch_start(Engine *engine, Job *jobs, size_t count);

// Admits, runs and clears the job. The caller releases the result.
Tensor *job_run(Engine *engine, Job job);

// Makes a job with references of its own.
Job job_copy(const Job *job);

// A job of one step. It takes the tensors; `operand` may be NULL.
Job step_job(Tensor *input, Op op, Tensor *operand);

// Appends a step that takes `operand`, which may be NULL.
Step *job_then(Job *job, Op op, Tensor *operand);

// Every engine must give the values of `expected`. Takes both.
void job_expect(Job job, Tensor *expected);

// Admitting or running the job must fail in this way. Clears it.
void job_expect_error(Job job, ErrorCode code, const char *field);

// Runs the batch to its end and destroys it.
void batch_finish(Batch *batch);
