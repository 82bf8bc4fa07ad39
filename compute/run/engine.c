// Hands each job to the back end of its device.
#include "compute/run/engine.h"

#include <stdio.h>
#include <stdlib.h>

#include "compute/base/memory.h"
#include "compute/run/backend.h"
#include "compute/run/measure.h"
#include "compute/run/merge.h"
#include "compute/run/operands.h"

struct Engine {
    Backend *backends[DEVICE_COUNT];
    EngineInfo info;
    Device default_device;
    Device gpu;        // the one kind that it has, or looked for
    Error gpu_absence; // why it has none
};

bool engine_check_device(const Engine *engine, Device device, Error *error) {
    const char *reason = device == engine->gpu     ? engine->gpu_absence.message
                         : device == DEVICE_OPENCL ? "it takes --device opencl"
                                                   : "--device is opencl";
    return device == DEVICE_AUTO || engine->backends[device] ||
           fail(error, ERROR_DEVICE_UNAVAILABLE, "device",
                "there is no %s device here (%s); ask for \"cpu\", or leave the device out",
                DEVICE_NAMES[device], reason);
}

Engine *engine_create(const EngineOptions *options, Error *error) {
    Engine *engine = calloc(1, sizeof *engine);
    if (!engine) {
        error_set_out_of_memory(error);
        return NULL;
    }
    engine->default_device = options->device;
    engine->gpu = options->device == DEVICE_OPENCL ? DEVICE_OPENCL : DEVICE_CUDA;
    if (options->device == DEVICE_CPU)
        error_set(&engine->gpu_absence, ERROR_DEVICE_UNAVAILABLE, NULL, "--device is cpu");
    else
        engine->backends[engine->gpu] =
            gpu_backend_create(options, &engine->info, &engine->gpu_absence);
    engine->backends[DEVICE_CPU] =
        cpu_backend_create(options, !engine->backends[engine->gpu], &engine->info, error);
    if (!engine->backends[DEVICE_CPU] || !engine_check_device(engine, options->device, error)) {
        engine_destroy(engine);
        return NULL;
    }
    if (engine->backends[engine->gpu])
        engine->backends[engine->gpu]->host = engine->backends[DEVICE_CPU];
    engine->info.gpu_absence = engine->gpu_absence.message;
    for (Device device = 0; device < DEVICE_COUNT; device++)
        if (engine->backends[device])
            engine->info.devices[engine->info.device_count++] = device;
    return engine;
}

void engine_destroy(Engine *engine) {
    for (Device device = 0; engine && device < DEVICE_COUNT; device++)
        if (engine->backends[device])
            engine->backends[device]->destroy(engine->backends[device]);
    free(engine);
}

const EngineInfo *engine_info(const Engine *engine) {
    return &engine->info;
}

GpuState engine_gpu_state(const Engine *engine) {
    const Backend *gpu = engine->backends[engine->gpu];
    return gpu ? gpu->state(gpu) : (GpuState){0};
}

void engine_start_threads(Engine *engine) {
    engine->backends[DEVICE_CPU]->start_threads(engine->backends[DEVICE_CPU]);
}

void engine_slice_finely(Engine *engine) {
    engine->backends[DEVICE_CPU]->slice_ns = 0;
}

// The first node that the device cannot run, or NULL.
static const Node *find_unsupported(const Backend *backend, const Plan *plan) {
    const Node *node = backend->supports ? plan->graph->nodes : NULL;
    while (node && backend->supports(node))
        node = node->next;
    return node;
}

// From the job alone, so that a request's bits never depend on the load.
static bool choose_device(const Engine *engine, Job *job, Error *error) {
    const Backend *gpu = engine->backends[engine->gpu];
    Device wanted = job->device == DEVICE_AUTO ? engine->default_device : job->device;
    Error ignored;
    if (wanted == DEVICE_AUTO)
        wanted = gpu && gpu->is_faster(job, engine->info.threads) && gpu->can_hold(job, &ignored)
                     ? engine->gpu
                     : DEVICE_CPU;
    else if (wanted != DEVICE_CPU && !engine->backends[wanted]->can_hold(job, error))
        return false;
    const Node *unsupported = find_unsupported(engine->backends[wanted], job->plan);
    if (unsupported && job->device != DEVICE_AUTO)
        return fail(error, ERROR_DEVICE_UNAVAILABLE, "device",
                    "%s cannot run the %s of %s; ask for \"cpu\", or leave the device out",
                    DEVICE_NAMES[wanted], node_name(unsupported),
                    unsupported->origin->label ? unsupported->origin->label : "this job");
    job->device = unsupported ? DEVICE_CPU : wanted;
    return true;
}

bool engine_admit(const Engine *engine, Job *job, size_t max_result, Error *error) {
    if (job->only_packs)
        job_assume_inputs(job);
    if (!engine_check_device(engine, job->device, error) ||
        !(job->only_packs || job_bind_inputs(job, error)) || !job_measure(job, max_result, error) ||
        !choose_device(engine, job, error))
        return false;
    // A GPU keeps the intermediates in its own memory.
    bool has_own_memory = engine->backends[job->device]->trips;
    job_lay_out(job, has_own_memory);
    if (has_own_memory)
        job_prepare_to_merge(job);
    return budget_check_possible(has_own_memory ? job->cost.final_bytes : job->cost.peak_bytes) ||
           fail_out_of_memory(error);
}

Batch *batch_create(Engine *engine, Job *const *jobs, size_t count) {
    return batch_create_on(engine->backends[count ? jobs[0]->device : DEVICE_CPU], jobs, count);
}

static bool run_to_end(Backend *backend, Job *job) {
    static const atomic_bool UNINTERRUPTED = false;
    Batch *batch = batch_create_on(backend, &job, 1);
    if (!batch)
        return fail_out_of_memory(&job->error);
    while (!batch_run_until(batch, &UNINTERRUPTED))
        continue;
    batch_destroy(batch);
    return job->error.code == ERROR_NONE;
}

bool engine_run(Engine *engine, Job *job) {
    return run_to_end(engine->backends[job->device], job);
}

// A model's constants must not depend on the CPU that loaded it. These give the same bits on all.
static bool is_exact_anyway(const Node *node) {
    return node->primitive == PRIMITIVE_CAST || node->primitive == PRIMITIVE_FIT_SCALES ||
           node->primitive == PRIMITIVE_GATHER || node->primitive == PRIMITIVE_ASSEMBLE;
}

static bool fold_job(Job *job, Tensor **outputs, Error *error) {
    const Graph *graph = job->plan->graph;
    Backend *backend = cpu_backend_for_folding(is_exact_anyway(graph->nodes), error);
    if (!backend)
        return false;
    job_lay_out(job, false);
    bool done = run_to_end(backend, job);
    backend->destroy(backend);
    for (size_t i = 0; done && i < graph->output_count; i++)
        outputs[i] = tensor_retain(job->outputs[i]);
    if (!done)
        *error = job->error;
    return done;
}

bool engine_fold(Graph *graph, Tensor **outputs, Error *error) {
    Job job = {0};
    Plan *plan = plan_create(graph, error);
    bool done = plan && job_start(&job, plan, error) && job_measure(&job, SIZE_MAX, error) &&
                fold_job(&job, outputs, error);
    job_clear(&job);
    plan_release(plan);
    return done;
}

static bool name_product(const Backend *cpu, Job *job, const Stage *stage, char *name,
                         Error *error) {
    void *memory = memory_alloc(operands_bytes(job->plan));
    if (!memory)
        return fail_out_of_memory(error);
    Operands operands;
    Call call = {.job = job};
    operands_init(&operands, job, memory);
    job_assume_inputs(job);
    bool bound = operands_bind(&operands, stage, &call.bound, error);
    if (bound)
        cpu->name_product(cpu, &call, name);
    memory_free(memory);
    return bound;
}

bool engine_name_kernel(const Engine *engine, Plan *plan, size_t stage, Precision precision,
                        char name[KERNEL_NAME_SIZE], Error *error) {
    const Backend *cpu = engine->backends[DEVICE_CPU];
    const Node *head = stage_head(&plan->stages[stage]);
    snprintf(name, KERNEL_NAME_SIZE, "%s %s", cpu->name, node_name(head));
    Job job = {.precision = precision, .only_packs = true};
    bool done = head->primitive != PRIMITIVE_PRODUCT ||
                (job_start(&job, plan, error) &&
                 name_product(cpu, &job, &plan->stages[stage], name, error));
    job_clear(&job);
    return done;
}
