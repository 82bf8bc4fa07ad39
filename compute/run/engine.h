// The engine runs admitted jobs in batches, a slice at a time.
//
// All calls that take a Batch come from one thread, the compute thread. Any number of batches may
// be under way, and their slices may be interleaved in any order.
#pragma once

#include "compute/run/job.h"

typedef struct Engine Engine;
typedef struct Batch Batch;

enum { MAX_THREADS = 1024, MAX_ISAS = 12, CPU_NAME_SIZE = 96 };

typedef struct {
    int threads;     // at least 1
    const char *isa; // NULL: the best there is
    Device device;   // for jobs that name none. DEVICE_CPU leaves the GPU alone altogether.
    const char *opencl_device; // a part of its name, or NULL
} EngineOptions;

typedef struct {
    char cpu[CPU_NAME_SIZE]; // the model, or the architecture where the system names no model
    int threads;
    const char *isa;
    const char *isas[MAX_ISAS]; // every one this CPU can run, best last
    size_t isa_count;
    Device devices[DEVICE_COUNT];
    size_t device_count;
    const char *gpu_absence;                   // why no GPU is used; empty if one is
    const char *gpu_description, *gpu_warning; // static, or NULL
} EngineInfo;

// All zeros without a GPU.
typedef struct {
    size_t memory_bytes;
    double busy_seconds;
    const char *failure; // static; set once an error has made the GPU unusable
} GpuState;

// NULL on failure, as when this CPU cannot run the ISA.
Engine *engine_create(const EngineOptions *options, Error *error);
void engine_destroy(Engine *engine);

// Any thread.
const EngineInfo *engine_info(const Engine *engine);
GpuState engine_gpu_state(const Engine *engine);

bool engine_check_device(const Engine *engine, Device device, Error *error);

// On the compute thread, before any job, so that no job can find the system out of threads.
void engine_start_threads(Engine *engine);

// For tests: a slice on the CPU then ends at its first chance, as it may on a busy machine.
void engine_slice_finely(Engine *engine);

// Checks the job's inputs, measures it, picks its device and refuses it if it can never fit in
// memory. Any thread.
bool engine_admit(const Engine *engine, Job *job, size_t max_result, Error *error);

// Takes any admitted jobs of one device. Those that share stored weights are stacked into one
// product; the others run side by side. The array is copied. NULL when memory is short.
Batch *batch_create(Engine *engine, Job *const *jobs, size_t count);

// Works for a few milliseconds at most. Jobs may finish in any slice; true once all have.
bool batch_run_slice(Batch *batch);

// The same, for a batch that has the engine to itself: it goes on for some tens of milliseconds,
// unless any thread sets the flag. Each end of a slice leaves threads idle for a moment.
bool batch_run_until(Batch *batch, const atomic_bool *interrupted);

// Whether a GPU has been given all of the batch's work, and another batch can be sent behind it.
bool batch_awaits_results(const Batch *batch);

// Takes an unfinished job out between slices. The batch never touches it again.
void batch_drop(Batch *batch, Job *job);

// Drops whatever is unfinished.
void batch_destroy(Batch *batch);

// Runs one admitted job to its end, on the compute thread. False if job->error is set.
bool engine_run(Engine *engine, Job *job);

// For GraphOptions. It takes over the graph, and computes on the calling thread.
bool engine_fold(Graph *graph, Tensor **outputs, Error *error);

// What runs a stage of the plan on the CPU, such as "avx2 fp32 x int8". Any thread.
bool engine_name_kernel(const Engine *engine, Plan *plan, size_t stage, Precision precision,
                        char name[KERNEL_NAME_SIZE], Error *error);
