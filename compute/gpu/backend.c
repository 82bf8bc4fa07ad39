// The GPU as a device. No call waits for it, so a slice can end after any round.
#include "compute/run/backend.h"

#include <stdlib.h>
#include <string.h>

#include "compute/base/checked.h"
#include "compute/gpu/gpu.h"
#include "compute/gpu/heads.h"
#include "compute/gpu/product.h"
#include "compute/gpu/trip.h"

// Most of a slice goes on waiting for the GPU, and it costs nothing to end one.
static const uint64_t SLICE_NS = 20 * NS_PER_US, LONG_SLICE_NS = 20 * NS_PER_MS;

// More products than this simply take another piece.
enum { MAX_STACK = 1024 };

static bool is_product(const GpuStage *stage) {
    return stage->first->primitive == PRIMITIVE_PRODUCT;
}

// To be timed, a stage must have run and not only be queued.
static void update_state(GpuStage *stage) {
    Call *call = &stage->call;
    bool is_done = gpu_stage_is_done(stage) && (!call->job->profiles || gpu->is_idle());
    call->state = gpu_take_fault(&call->job->error) ? CALL_FAILED
                  : is_done                         ? CALL_DONE
                                                    : CALL_RUNNING;
}

static void fail_call(Call *call) {
    gpu_explain_shortage(&call->job->error);
    call->state = CALL_FAILED;
}

static void report(Call *call, const char *kernel, size_t requests, size_t rows) {
    if (!call->reports)
        return;
    call->reports = false;
    call->job->batch_requests = requests;
    call->job->batch_rows = rows;
    stpcpy(call->job->kernel, kernel);
}

// No other job may come between the stages of a recording. A fault is left for its end.
static void record(GpuStage *stage) {
    bool goes_on = gpu_stage_begin(stage);
    while (goes_on && !gpu_stage_is_done(stage) && !is_product(stage))
        goes_on = gpu_stage_map(stage);
    while (goes_on && !gpu_stage_is_done(stage)) {
        char kernel[KERNEL_NAME_SIZE];
        gpu_product_queue(&stage, 1, kernel);
        report(&stage->call, kernel, 1 + stage->call.job->merged_in, stage->rows);
    }
    stage->call.state = CALL_DONE;
    if (!goes_on && !gpu->has_fault())
        fail_call(&stage->call);
}

static void begin(Backend *backend, Call *call) {
    (void)backend;
    GpuStage *stage = (GpuStage *)call;
    if (gpu_is_recording()) {
        record(stage);
    } else if (!gpu_stage_begin(stage)) {
        fail_call(call);
    } else {
        update_state(stage);
        if (call->state == CALL_RUNNING && is_product(stage) && call->bound.inputs[1]->stored)
            call->state = CALL_WAITING;
    }
}

static bool stacks(const Call *a, const Call *b) {
    return gpu_products_stack((const GpuStage *)a, (const GpuStage *)b);
}

// Each piece is stacked anew, from the calls that still have rows.
static void join(Backend *backend, Call *const *calls, size_t count) {
    (void)backend;
    for (size_t i = 0; i < count; i++)
        calls[i]->state = CALL_RUNNING;
}

// Queues a piece of the first call's product, with the rows of those that stack on it.
static void multiply(Call *const *calls, size_t count) {
    GpuStage *stack[MAX_STACK];
    stack[0] = (GpuStage *)calls[0];
    size_t stacked = 0, requests = 0, rows = 0;
    for (size_t i = 0; i < count && stacked < MAX_STACK; i++) {
        GpuStage *stage = (GpuStage *)calls[i];
        if (i == 0 || (calls[i]->state == CALL_RUNNING && is_product(stage) &&
                       !gpu_stage_is_done(stage) && stacks(calls[0], calls[i]))) {
            stack[stacked++] = stage;
            requests += 1 + stage->call.job->merged_in;
            rows += stage->rows;
        }
    }
    char kernel[KERNEL_NAME_SIZE];
    gpu_product_queue(stack, stacked, kernel);
    Error fault;
    bool failed = gpu_take_fault(&fault);
    for (size_t i = 0; i < stacked; i++) {
        Call *call = &stack[i]->call;
        if (failed) {
            call->job->error = fault;
            call->state = CALL_FAILED;
        } else {
            report(call, kernel, requests, rows);
            update_state(stack[i]);
        }
    }
}

static void advance(Backend *backend, Call *const *calls, size_t count, const Deadline *deadline) {
    (void)backend;
    (void)deadline;
    for (size_t i = 0; i < count; i++) {
        GpuStage *stage = (GpuStage *)calls[i];
        if (calls[i]->state != CALL_RUNNING)
            continue;
        bool queues = !gpu_stage_is_done(stage) && !gpu_is_backlogged();
        if (queues && is_product(stage))
            multiply(calls + i, count - i);
        else if (queues && !gpu_stage_map(stage))
            fail_call(calls[i]);
        else
            update_state(stage);
    }
}

static void end(Call *call) {
    gpu_stage_clear((GpuStage *)call);
}

static void destroy(Backend *backend) {
    if (gpu->settle)
        gpu->settle();
    free(backend);
}

// Staging makes the bus as slow as one core's memcpy. docs/benchmarks/gpu.md has the measurements.
static bool is_faster(const Job *job, int cpu_threads) {
    const double trip_us = 40, stage_us = 6, bytes_per_us = 8000;
    return trip_us + stage_us * (double)job->plan->stage_count +
               (double)job->cost.final_bytes / bytes_per_us <
           job->cost.microseconds / cpu_threads;
}

static bool can_hold(const Job *job, Error *error) {
    const Graph *graph = job->plan->graph;
    size_t bytes = 0;
    for (const Value *value = graph->constants; value; value = value->next_constant)
        bytes += value->constant->stored ? tensor_whole_bytes(value->constant) : 0;
    // Weights that cannot be multiplied as they lie are also kept in another form.
    for (const Node *node = graph->nodes; node; node = node->next) {
        const Tensor *b = node->primitive == PRIMITIVE_PRODUCT ? node->inputs[1]->constant : NULL;
        if (b && b->stored && (!node->matmul.trans_b || tensor_is_quantised(b)))
            bytes += tensor_whole_bytes(b);
    }
    return bytes <= gpu->capacity ||
           fail(error, ERROR_TOO_LARGE, "device",
                "the weights would take %zu bytes on the GPU, which has %zu; quantise them, or ask "
                "for \"device\": \"cpu\"",
                bytes, gpu->capacity);
}

static GpuState state(const Backend *backend) {
    return (GpuState){.memory_bytes = gpu->memory_used(),
                      .busy_seconds = as_seconds(backend->busy_ns),
                      .failure = gpu->failure()};
}

Backend *gpu_backend_create(const EngineOptions *options, EngineInfo *info, Error *error) {
    const char *absence = "memory is short";
    bool is_opencl = options->device == DEVICE_OPENCL;
    const GpuDevice *device =
        is_opencl ? opencl_open(options->opencl_device, &absence) : cuda_open(&absence);
    Backend *backend = device ? malloc(sizeof *backend) : NULL;
    if (!backend) {
        error_set(error, ERROR_DEVICE_UNAVAILABLE, "device", "%s", absence);
        return NULL;
    }
    gpu = device;
    info->gpu_description = device->description;
    info->gpu_warning = device->warning && *device->warning ? device->warning : NULL;
    *backend = (Backend){.name = DEVICE_NAMES[is_opencl ? DEVICE_OPENCL : DEVICE_CUDA],
                         .call_size = sizeof(GpuStage),
                         .slice_ns = SLICE_NS,
                         .long_slice_ns = LONG_SLICE_NS,
                         .trips = &GPU_TRIPS,
                         .begin = begin,
                         .stacks = stacks,
                         .join = join,
                         .advance = advance,
                         .end = end,
                         .destroy = destroy,
                         .supports = gpu_supports,
                         .is_faster = is_faster,
                         .can_hold = can_hold,
                         .state = state};
    return backend;
}
