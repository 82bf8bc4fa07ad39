// The engine runs checked programs in batches, a slice at a time.
//
// All calls that take a Batch come from one thread, the compute thread. Any number of batches may
// be under way, and their slices may be interleaved in any order.
#pragma once

#include "compute/steps/program.h"

typedef struct Engine Engine;
typedef struct Batch Batch;

typedef enum { DEVICE_AUTO, DEVICE_CPU, DEVICE_CUDA, DEVICE_COUNT } Device;

extern const char *const DEVICE_NAMES[DEVICE_COUNT];

enum { MAX_THREADS = 1024, MAX_ISAS = 12, KERNEL_NAME_SIZE = 48, CPU_NAME_SIZE = 96 };

typedef struct {
    int threads;     // at least 1
    const char *isa; // NULL: the best there is
    Device device;   // for jobs that name none. DEVICE_CPU leaves the GPU alone altogether.
} EngineOptions;

typedef struct {
    char cpu[CPU_NAME_SIZE]; // the model, or the architecture where the system names no model
    int threads;
    const char *isa;
    const char *isas[MAX_ISAS]; // every one this CPU can run, best last
    size_t isa_count;
    Device devices[DEVICE_COUNT];
    size_t device_count;
    const char *gpu_absence; // why no GPU is used; empty if one is
} EngineInfo;

// All zeros without a GPU.
typedef struct {
    size_t memory_bytes;
    double busy_seconds;
    const char *failure; // static; set once an error has made the GPU unusable
} GpuState;

// Start from a zeroed Job.
typedef struct {
    Program program;
    Device device; // as asked for; engine_admit makes it the one that runs

    // Set by the engine. Once `finished`, the job has a result or an error and has left its batch.
    bool finished;
    Error error;
    Tensor *result;
    Tensor *indices; // after top_k
    char kernel[KERNEL_NAME_SIZE];
    size_t batch_requests, batch_rows; // what shared its first product
} Job;

// NULL on failure, as when this CPU cannot run the ISA.
Engine *engine_create(const EngineOptions *options, Error *error);
void engine_destroy(Engine *engine);

// Any thread.
const EngineInfo *engine_info(const Engine *engine);
GpuState engine_gpu_state(const Engine *engine);

// Checks the job's program, picks its device and refuses it if it can never fit in memory. Any
// thread.
bool engine_admit(const Engine *engine, Job *job, size_t max_result, Error *error);

// Takes any admitted jobs of one device. Those that share stored weights are stacked into one
// product; the others run side by side. The array is copied. NULL when memory is short.
Batch *batch_create(Engine *engine, Job *const *jobs, size_t count);

// Works for a few milliseconds at most. Jobs may finish in any slice; true once all have.
bool batch_run_slice(Batch *batch);

// The same, for a batch that has the engine to itself: it goes on for some tens of milliseconds,
// unless any thread sets the flag. Each end of a slice leaves threads idle for a moment.
bool batch_run_until(Batch *batch, const atomic_bool *interrupted);

// Takes an unfinished job out between slices. The batch never touches it again.
void batch_drop(Batch *batch, Job *job);

// Drops whatever is unfinished.
void batch_destroy(Batch *batch);

// Runs one admitted job to its end, on the compute thread. False if job->error is set.
bool engine_run(Engine *engine, Job *job);

// Releases the program and the results. Any thread.
void job_clear(Job *job);
