// Hands each job to the back end of its device.
#include "compute/run/engine.h"

#include <stdlib.h>

#include "compute/base/budget.h"
#include "compute/run/backend.h"

const char *const DEVICE_NAMES[DEVICE_COUNT] = {"auto", "cpu", "cuda"};

struct Engine {
    Backend *backends[DEVICE_COUNT];
    EngineInfo info;
    Device default_device;
    Error gpu_absence; // why there is no cuda back end
};

static bool check_device(const Engine *engine, Device device, Error *error) {
    return device == DEVICE_AUTO || engine->backends[device] ||
           fail(error, ERROR_DEVICE_UNAVAILABLE, "device",
                "there is no %s device here (%s); ask for \"cpu\", or leave the device out",
                DEVICE_NAMES[device], engine->gpu_absence.message);
}

Engine *engine_create(const EngineOptions *options, Error *error) {
    Engine *engine = calloc(1, sizeof *engine);
    if (!engine) {
        error_set_out_of_memory(error);
        return NULL;
    }
    engine->default_device = options->device;
    if (options->device == DEVICE_CPU)
        error_set(&engine->gpu_absence, ERROR_DEVICE_UNAVAILABLE, NULL, "--device is cpu");
    else
        engine->backends[DEVICE_CUDA] = cuda_backend_create(&engine->gpu_absence);
    engine->backends[DEVICE_CPU] = cpu_backend_create(options, &engine->info, error);
    if (!engine->backends[DEVICE_CPU] || !check_device(engine, options->device, error)) {
        engine_destroy(engine);
        return NULL;
    }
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
    const Backend *gpu = engine->backends[DEVICE_CUDA];
    return gpu ? gpu->state(gpu) : (GpuState){0};
}

// From the program alone, so that a request's bits never depend on the load.
static Device choose_device(const Engine *engine, const Program *program) {
    const Backend *gpu = engine->backends[DEVICE_CUDA];
    if (engine->default_device != DEVICE_AUTO)
        return engine->default_device;
    return gpu && gpu->is_faster(program, engine->info.threads) ? DEVICE_CUDA : DEVICE_CPU;
}

bool engine_admit(const Engine *engine, Job *job, size_t max_result, Error *error) {
    if (!check_device(engine, job->device, error) ||
        !program_check(&job->program, max_result, error))
        return false;
    if (job->device == DEVICE_AUTO)
        job->device = choose_device(engine, &job->program);
    // A GPU keeps the intermediates in its own memory.
    const Program *program = &job->program;
    return budget_check_possible(job->device == DEVICE_CPU ? program->peak_bytes
                                                           : program->final_bytes) ||
           fail_out_of_memory(error);
}

Batch *batch_create(Engine *engine, Job *const *jobs, size_t count) {
    Backend *backend = engine->backends[count ? jobs[0]->device : DEVICE_CPU];
    return backend->create_batch(backend, jobs, count);
}

// When a batch is interrupted.
static const atomic_bool ALWAYS = true, NEVER = false;

bool batch_run_slice(Batch *batch) {
    return batch_run_until(batch, &ALWAYS);
}

bool batch_run_until(Batch *batch, const atomic_bool *interrupted) {
    return batch->backend->run_until(batch, interrupted);
}

void batch_drop(Batch *batch, Job *job) {
    batch->backend->drop(batch, job);
}

void batch_destroy(Batch *batch) {
    if (batch)
        batch->backend->destroy_batch(batch);
}

bool engine_run(Engine *engine, Job *job) {
    Batch *batch = batch_create(engine, &job, 1);
    if (!batch)
        return fail_out_of_memory(&job->error);
    while (!batch_run_until(batch, &NEVER))
        continue;
    batch_destroy(batch);
    return job->error.code == ERROR_NONE;
}

void job_clear(Job *job) {
    program_clear(&job->program);
    tensor_release(job->result);
    tensor_release(job->indices);
    *job = (Job){0};
}
