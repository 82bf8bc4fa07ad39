// The GPU as a device. No call waits for it, so a slice can end after any round.
#include "compute/run/backend.h"

#include <stdlib.h>
#include <string.h>

#include "compute/base/checked.h"
#include "compute/gpu/gpu.h"
#include "compute/gpu/mirror.h"
#include "compute/gpu/product.h"

static const uint64_t SLICE_NS = NS_PER_MS, LONG_SLICE_NS = 20 * NS_PER_MS;

// More products than this simply take another piece.
enum { MAX_STACK = 1024 };

static bool take_fault(Error *error) {
    if (!gpu_has_fault())
        return false;
    GpuFault fault = gpu_take_fault();
    if (fault.out_of_memory)
        error_set(error, ERROR_OUT_OF_MEMORY, NULL,
                  "the GPU is out of memory; try again, delete stored tensors, or ask for "
                  "\"device\": \"cpu\"");
    else
        error_set(error, ERROR_INTERNAL, NULL, "the GPU failed: %s", fault.cause);
    return true;
}

static const DeviceMemory MEMORY = {gpu_alloc,    gpu_free,           mirror_upload,
                                    gpu_download, gpu_is_downloading, gpu_cancel_downloads,
                                    take_fault};

static bool is_product(const GpuStage *stage) {
    return stage->first->primitive == PRIMITIVE_PRODUCT;
}

// False while the verdict is on its way.
static bool receive_verdict(GpuStage *stage) {
    if (!stage->verdict_is_queued)
        stage->verdict_is_queued =
            gpu_download(stage, &stage->non_finite, mirror_data(stage->verdict),
                         sizeof stage->non_finite) > 0;
    return stage->verdict_is_queued && !gpu_is_downloading(stage);
}

static void update_state(GpuStage *stage) {
    Call *call = &stage->call;
    bool is_done = stage->verdict ? receive_verdict(stage) : gpu_stage_is_done(stage);
    if (take_fault(&call->job->error) ||
        (is_done && stage->non_finite && !fit_scales_refuse(stage->first, &call->job->error)))
        call->state = CALL_FAILED;
    else
        call->state = is_done ? CALL_DONE : CALL_RUNNING;
}

static void begin(Backend *backend, Call *call) {
    (void)backend;
    GpuStage *stage = (GpuStage *)call;
    if (!gpu_stage_begin(stage)) {
        if (!take_fault(&call->job->error))
            error_set_out_of_memory(&call->job->error);
        call->state = CALL_FAILED;
        return;
    }
    update_state(stage);
    if (call->state == CALL_RUNNING && is_product(stage) && call->bound.inputs[1]->stored)
        call->state = CALL_WAITING;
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
    size_t stacked = 0, rows = 0;
    for (size_t i = 0; i < count && stacked < MAX_STACK; i++) {
        GpuStage *stage = (GpuStage *)calls[i];
        if (i == 0 ||
            (calls[i]->state == CALL_RUNNING && is_product(stage) && stacks(calls[0], calls[i]))) {
            stack[stacked++] = stage;
            rows += stage->rows;
        }
    }
    char kernel[KERNEL_NAME_SIZE];
    gpu_product_queue(stack, stacked, kernel);
    Error fault;
    bool failed = take_fault(&fault);
    for (size_t i = 0; i < stacked; i++) {
        Call *call = &stack[i]->call;
        if (failed) {
            call->job->error = fault;
        } else if (call->reports) {
            call->reports = false;
            call->job->batch_requests = stacked;
            call->job->batch_rows = rows;
            stpcpy(call->job->kernel, kernel);
        }
        call->state = failed ? CALL_FAILED : gpu_stage_is_done(stack[i]) ? CALL_DONE : CALL_RUNNING;
    }
}

static void advance(Backend *backend, Call *const *calls, size_t count, const Deadline *deadline) {
    (void)backend;
    (void)deadline;
    for (size_t i = 0; i < count; i++) {
        GpuStage *stage = (GpuStage *)calls[i];
        if (calls[i]->state != CALL_RUNNING)
            continue;
        if (!stage->verdict && !gpu_is_backlogged()) {
            if (is_product(stage))
                multiply(calls + i, count - i);
            else
                gpu_stage_map(stage);
        }
        if (calls[i]->state == CALL_RUNNING)
            update_state(stage);
    }
}

static void end(Call *call) {
    gpu_stage_clear((GpuStage *)call);
}

static void destroy(Backend *backend) {
    free(backend);
}

// Of the small floats, the kernels convert only FP8_DTYPES.
static bool converts(DType dtype) {
    return !dtype_is_float(dtype) || dtype <= DTYPE_FP8E5M2;
}

static bool converts_all_of(const Tensor *tensor) {
    return !tensor || (converts(tensor->dtype) && converts_all_of(tensor->quantisation.scale) &&
                       converts_all_of(tensor->quantisation.zero_point));
}

// The kernels read whole roots, and scales that are roots too.
static bool can_read(const Value *value) {
    if (value && !(converts(value->root->dtype) && converts_all_of(value->root->constant)))
        return false;
    if (!value || value == value->root)
        return true;
    const Scaling *scaling = value->scaling;
    return scaling && value->root->node && !value->strides &&
           dims_equal(&value->dims, &value->root->dims) && can_read(scaling->scale) &&
           can_read(scaling->zero_point);
}

static bool has_kernel(const Node *node, bool is_last) {
    DType dtype = node->outputs[0]->dtype;
    bool rounds = dtype_is_float(dtype) && dtype != node->lane;
    switch (node->primitive) {
    case PRIMITIVE_ELEMENTWISE:
        return (node->op < OP_COUNT || node->op == OP_ORDER_MIXED) && !rounds;
    case PRIMITIVE_NORMALISE: return node->op < OP_COUNT && node->axes.count == 1 && !rounds;
    case PRIMITIVE_PRODUCT: return node->matmul.depth_axes == 1 && node->inputs[1]->constant;
    case PRIMITIVE_CAST: return is_last;
    case PRIMITIVE_TOP_K: return !rounds;
    case PRIMITIVE_FIT_SCALES: return true;
    default: return false;
    }
}

static bool supports(const Stage *stage) {
    for (size_t i = 0; i < stage->node_count; i++) {
        const Node *node = stage->nodes[i];
        if (!has_kernel(node, i + 1 == stage->node_count) || !converts(node->outputs[0]->dtype))
            return false;
        for (size_t input = 0; input < node->input_count; input++)
            if (!can_read(node->inputs[input]))
                return false;
    }
    return true;
}

// Staging makes the bus as slow as one core's memcpy. docs/gpu-speed.md has the measurements.
static bool is_faster(const Job *job, int cpu_threads) {
    const double trip_us = 40, node_us = 10, bytes_per_us = 8000;
    return trip_us + node_us * (double)job->plan->graph->node_count +
               (double)job->cost.final_bytes / bytes_per_us <
           job->cost.microseconds / cpu_threads;
}

static GpuState state(const Backend *backend) {
    return (GpuState){.memory_bytes = gpu_memory_used(),
                      .busy_seconds = as_seconds(backend->busy_ns),
                      .failure = gpu_failure()};
}

Backend *cuda_backend_create(Error *error) {
    const char *absence = gpu_open();
    Backend *backend = absence ? NULL : malloc(sizeof *backend);
    if (!backend) {
        error_set(error, ERROR_DEVICE_UNAVAILABLE, "device", "%s",
                  absence ? absence : "memory is short");
        return NULL;
    }
    *backend = (Backend){.name = "cuda",
                         .call_size = sizeof(GpuStage),
                         .slice_ns = SLICE_NS,
                         .long_slice_ns = LONG_SLICE_NS,
                         .memory = &MEMORY,
                         .begin = begin,
                         .stacks = stacks,
                         .join = join,
                         .advance = advance,
                         .end = end,
                         .destroy = destroy,
                         .supports = supports,
                         .is_faster = is_faster,
                         .state = state};
    return backend;
}
