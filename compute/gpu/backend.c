// Runs a batch by visiting its jobs in turn. Nothing blocks, so a slice can end between any two.
#include "compute/run/backend.h"

#include <stdlib.h>
#include <string.h>

#include "compute/base/checked.h"
#include "compute/base/clock.h"
#include "compute/base/memory.h"
#include "compute/gpu/product.h"
#include "compute/gpu/run.h"

static const uint64_t SLICE_NS = NS_PER_MS, LONG_SLICE_NS = 20 * NS_PER_MS;

typedef struct {
    Backend base;
    _Atomic uint64_t busy_ns;
} CudaBackend;

typedef struct {
    Batch base;
    size_t count, turn;
    GpuStage **stack; // room for every run's
    GpuRun runs[];
} CudaBatch;

static Batch *create_batch(Backend *backend, Job *const *jobs, size_t count) {
    CudaBatch *batch =
        memory_alloc_zeroed(sizeof *batch + count * (sizeof(GpuRun) + sizeof(GpuStage *)));
    if (!batch)
        return NULL;
    batch->base.backend = backend;
    batch->count = count;
    batch->stack = (GpuStage **)(batch->runs + count);
    for (size_t i = 0; i < count; i++)
        batch->runs[i].job = jobs[i];
    return &batch->base;
}

// Whether another job that has these stored weights is still on its way to a product.
static bool expects_company(const CudaBatch *batch, const Tensor *weights) {
    for (const GpuRun *run = batch->runs; run < batch->runs + batch->count; run++)
        if (run->job && run->job->program.weights == weights && run->phase != RUN_DOWNLOADING &&
            !run->multiplied && !gpu_run_awaits_product(run))
            return true;
    return false;
}

static GpuRun *run_of(GpuStage *stage) {
    return (GpuRun *)((char *)stage - offsetof(GpuRun, stage));
}

static void multiply(CudaBatch *batch, GpuRun *lead) {
    if (gpu_is_backlogged() || expects_company(batch, lead->stage.first->operand.tensor))
        return;
    size_t count = 1, rows = lead->stage.rows;
    batch->stack[0] = &lead->stage;
    for (GpuRun *run = batch->runs; run < batch->runs + batch->count; run++) {
        if (run != lead && gpu_run_awaits_product(run) &&
            gpu_products_stack(&lead->stage, &run->stage)) {
            batch->stack[count++] = &run->stage;
            rows += run->stage.rows;
        }
    }
    char kernel[KERNEL_NAME_SIZE];
    gpu_product_queue(batch->stack, count, kernel);
    GpuFault fault = gpu_take_fault();
    for (size_t i = 0; i < count; i++) {
        GpuRun *run = run_of(batch->stack[i]);
        if (fault.cause) {
            gpu_run_fail(run, fault);
        } else if (!run->multiplied) {
            run->multiplied = true;
            run->job->batch_requests = count;
            run->job->batch_rows = rows;
            stpcpy(run->job->kernel, kernel);
        }
    }
}

static bool run_until(Batch *base, const atomic_bool *interrupted) {
    CudaBatch *batch = (CudaBatch *)base;
    uint64_t start = clock_now(), elapsed = 0;
    size_t gone = 0; // runs in a row that have no job
    while (gone < batch->count && elapsed < (*interrupted ? SLICE_NS : LONG_SLICE_NS)) {
        GpuRun *run = &batch->runs[batch->turn++ % batch->count];
        if (gpu_run_awaits_product(run))
            multiply(batch, run);
        if (run->job)
            gpu_run_advance(run);
        gone = run->job ? 0 : gone + 1;
        elapsed = clock_now() - start;
    }
    ((CudaBackend *)base->backend)->busy_ns += elapsed;
    for (size_t i = 0; i < batch->count; i++)
        if (batch->runs[i].job)
            return false;
    return true;
}

static void drop(Batch *base, Job *job) {
    CudaBatch *batch = (CudaBatch *)base;
    for (size_t i = 0; i < batch->count; i++)
        if (batch->runs[i].job == job)
            gpu_run_clear(&batch->runs[i]);
}

static void destroy_batch(Batch *base) {
    CudaBatch *batch = (CudaBatch *)base;
    for (size_t i = 0; i < batch->count; i++)
        gpu_run_clear(&batch->runs[i]);
    memory_free(batch);
}

static void destroy(Backend *backend) {
    free(backend);
}

// Staging makes the bus as slow as one core's memcpy. docs/gpu-speed.md has the measurements.
static bool is_faster(const Program *program, int cpu_threads) {
    const double trip_us = 40, step_us = 10, bytes_per_us = 8000;
    const ValueType *answer = &program->steps[program->step_count - 1].result;
    size_t bytes =
        size_add(program->inline_bytes, dtype_bytes(answer->dtype, shape_count(&answer->shape)));
    return trip_us + step_us * (double)program->step_count + (double)bytes / bytes_per_us <
           program->cost / cpu_threads;
}

static GpuState state(const Backend *backend) {
    return (GpuState){.memory_bytes = gpu_memory_used(),
                      .busy_seconds = as_seconds(((const CudaBackend *)backend)->busy_ns),
                      .failure = gpu_failure()};
}

Backend *cuda_backend_create(Error *error) {
    const char *absence = gpu_open();
    CudaBackend *backend = absence ? NULL : calloc(1, sizeof *backend);
    if (!backend) {
        error_set(error, ERROR_DEVICE_UNAVAILABLE, "device", "%s",
                  absence ? absence : "memory is short");
        return NULL;
    }
    backend->base =
        (Backend){create_batch, run_until, drop, destroy_batch, destroy, is_faster, state};
    return &backend->base;
}
