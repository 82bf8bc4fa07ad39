// One job on its way through the GPU: its tensors go up, its stages are queued, and its answer
// comes down. Nothing else crosses the bus.
#pragma once

#include "compute/gpu/gpu.h"
#include "compute/gpu/stage.h"
#include "compute/run/engine.h"

typedef enum { RUN_UPLOADING, RUN_COMPUTING, RUN_DOWNLOADING } RunPhase;

enum { MAX_DOWNLOADS = 5 }; // data, scales, zero points, indices and the verdict

typedef struct {
    Job *job; // NULL once it has finished or left
    RunPhase phase;
    size_t uploaded_steps;
    Tensor **values; // numbered as Step.source is
    Tensor *indices, *verdict;
    GpuStage stage;
    bool multiplied; // the job has its kernel's name and the size of its stack
    struct {
        const Tensor *from;
        Tensor *to;
        size_t queued; // bytes
    } downloads[MAX_DOWNLOADS];
    size_t download_count;
} GpuRun;

// Whether it can go on only through gpu_product_queue.
static inline bool gpu_run_awaits_product(const GpuRun *run) {
    return run->job && run->phase == RUN_COMPUTING && run->stage.first->op == OP_MATMUL &&
           !gpu_stage_is_done(&run->stage);
}

// Does a bounded amount of whatever else it can do without waiting. The job may finish.
void gpu_run_advance(GpuRun *run);

// Finishes the job with the GPU's fault, or for want of memory if there is none.
void gpu_run_fail(GpuRun *run, GpuFault fault);

// Lets go of the job, and does not touch it.
void gpu_run_clear(GpuRun *run);
