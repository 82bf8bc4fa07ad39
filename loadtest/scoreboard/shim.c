// The engine behind flat functions, so that Python's ctypes needs to know no struct.
// Those that return NULL or false leave the reason in shim_error().
#include <string.h>

#include "compute/steps/lower.h"

static Error error;
static Tensor *result; // of the last job

const char *shim_error(void) {
    return error.message;
}

Engine *shim_engine(int threads, const char *isa) {
    return engine_create(&(EngineOptions){threads, isa, DEVICE_CPU, NULL}, &error);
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

// As MatMulNBits has it: blocks along each row, and a zero point in the middle of the range.
bool shim_quantise(Tensor *codes, Tensor *scale, size_t block) {
    QuantisationSpec spec = {.scale = tensor_retain(scale),
                             .zero_point = tensor_create(codes->dtype, &(Shape){0}, &error),
                             .has_block = true,
                             .block = {2, {1, block}}};
    if (spec.zero_point)
        *(uint8_t *)spec.zero_point->data = 1 << (dtype_bits(codes->dtype) - 1);
    bool done = spec.zero_point && quantisation_resolve(&spec, codes->dtype, &codes->shape, "b",
                                                        &codes->quantisation, &error);
    quantisation_spec_clear(&spec);
    return done;
}

const void *shim_result(void) {
    return result ? result->data : NULL;
}

// Checks, runs and clears the job, as the service does for each request.
static void run(Engine *engine, StepList *list, Tensor *input, bool is_built) {
    Job job = {0};
    tensor_release(result);
    list->input = tensor_retain(input);
    if (is_built && steps_admit(engine, list, &job, SIZE_MAX, &error) && !engine_run(engine, &job))
        error = job.error;
    result = tensor_retain(job_output(&job, STEPS_RESULT));
    job_clear(&job);
    steps_clear(list);
}

// A bias brings a GELU with it. Quantised weights are N x K.
void shim_matmul(Engine *engine, Tensor *a, Tensor *b, Tensor *bias, bool permits_int8) {
    StepList list = {.input_field = "a",
                     .precision = permits_int8 ? PRECISION_INT8 : PRECISION_FULL};
    Step *step = steps_add(&list, OP_MATMUL, "", &error);
    if (step) {
        step->operand.tensor = tensor_retain(b);
        step->addend.tensor = tensor_retain(bias);
        step->trans_b = tensor_is_quantised(b);
    }
    if (step && bias)
        step = steps_add(&list, OP_GELU, "steps[0]", &error);
    run(engine, &list, a, step);
}

void shim_cast(Engine *engine, Tensor *x, DType dtype) {
    StepList list = {.input_field = "x", .to.dtype = dtype};
    run(engine, &list, x, true);
}
