// The engine behind flat functions, so that Python's ctypes needs to know no struct.
// Those that return NULL leave the reason in shim_error().
#include <string.h>

#include "compute/engine.h"

static Error error;

const char *shim_error(void) {
    return error.message;
}

Engine *shim_engine(int threads, const char *isa) {
    return engine_create(&(EngineOptions){threads, isa, DEVICE_CPU}, &error);
}

const char *shim_isa(const Engine *engine) {
    return engine_info(engine)->isa;
}

// Copies the data, so that it lies where a request's would.
Tensor *shim_matrix(const char *dtype, size_t rows, size_t columns, const void *data, bool stored) {
    Tensor *tensor = tensor_create(dtype_parse(dtype), &(Shape){2, {rows, columns}}, &error);
    if (tensor) {
        memcpy(tensor->data, data, tensor_bytes(tensor));
        tensor->stored = stored;
    }
    return tensor;
}

const void *shim_data(const Tensor *tensor) {
    return tensor->data;
}

// Checks, runs and clears the job, as the service does for each request.
static Tensor *run(Engine *engine, Job *job) {
    if (engine_admit(engine, job, SIZE_MAX, &error) && !engine_run(engine, job))
        error = job->error;
    Tensor *result = tensor_retain(job->result);
    job_clear(job);
    return result;
}

Tensor *shim_matmul(Engine *engine, Tensor *a, Tensor *b) {
    Job job = {.program.input_field = "a"};
    Step *step = program_add_step(&job.program, OP_MATMUL, "", &error);
    if (!step)
        return NULL;
    job.program.input = tensor_retain(a);
    step->operand.tensor = tensor_retain(b);
    return run(engine, &job);
}
