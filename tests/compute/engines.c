// Creates an engine for each ISA and device, and checks after each test that no memory is left.
#include "tests/compute/engines.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "compute/base/memory.h"
#include "tests/compute/reference.h"

Engine *engines[MAX_ISAS];
size_t engine_count;

static size_t memory_at_start;

Device tested_device(void) {
    const char *only = getenv("TEST_ISA");
    Device device = DEVICE_COUNT - 1;
    while (device > DEVICE_CPU && !(only && strcmp(only, DEVICE_NAMES[device]) == 0))
        device--;
    return device;
}

bool testing_gpu(void) {
    return tested_device() != DEVICE_CPU;
}

static Engine *engine_for(const char *isa, int threads) {
    Error error = {0};
    EngineOptions options = {threads, isa, DEVICE_CPU, getenv("GEMMD_OPENCL_DEVICE")};
    if (isa && strcmp(isa, DEVICE_NAMES[tested_device()]) == 0) {
        options.isa = NULL;
        options.device = tested_device();
    }
    Engine *engine = engine_create(&options, &error);
    if (!engine)
        ck_abort_msg("%s", error.message);
    return engine;
}

static void create_engines(void) {
    memory_at_start = budget_used();
    Engine *best = engine_for(NULL, 1);
    const EngineInfo *info = engine_info(best);
    const char *only = getenv("TEST_ISA");
    engine_count = 0;
    for (size_t i = 0; i < info->isa_count; i++)
        if (!only || strcmp(only, info->isas[i]) == 0)
            engines[engine_count++] = engine_for(info->isas[i], 2);
    if (testing_gpu())
        engines[engine_count++] = engine_for(only, 2);
    engine_destroy(best);
    ck_assert_uint_gt(engine_count, 0);
}

static void destroy_engines(void) {
    for (size_t i = 0; i < engine_count; i++)
        engine_destroy(engines[i]);
    ck_assert_uint_eq(budget_used(), memory_at_start);
}

void use_engines(TCase *tests) {
    tcase_add_checked_fixture(tests, create_engines, destroy_engines);
}

Engine *engine_with_threads(const Engine *engine, int threads) {
    Engine *other = engine_for(engine_name(engine), threads);
    engine_slice_finely(other);
    return other;
}

const char *engine_name(const Engine *engine) {
    return testing_gpu() ? DEVICE_NAMES[tested_device()] : engine_info(engine)->isa;
}

bool same_as_alone(const Tensor *result, const Tensor *alone) {
    if (!testing_gpu() || !dtype_is_float(alone->dtype))
        return tensor_identical(result, alone);
    size_t count = shape_count(&alone->shape);
    long double largest = 0, error = 0;
    if (result->dtype != alone->dtype || !shape_equal(&result->shape, &alone->shape))
        return false;
    for (size_t i = 0; i < count; i++) {
        long double got = reference_exact(result, i), expected = reference_exact(alone, i);
        largest = fmaxl(largest, fabsl(expected));
        if (!same_value(got, expected))
            error = isfinite(got - expected) ? fmaxl(error, fabsl(got - expected)) : INFINITY;
    }
    return error <= largest * fmax(0x1p-16, ldexp(1, -(int)DTYPES[alone->dtype].fraction_bits));
}

void step_job_clear(StepJob *job) {
    steps_clear(&job->list);
    job_clear(&job->job);
}

Tensor *job_result(const StepJob *job) {
    return job_output(&job->job, STEPS_RESULT);
}

Tensor *job_indices(const StepJob *job) {
    return job_output(&job->job, STEPS_INDICES);
}

StepJob job_from(Tensor *input, const char *input_field) {
    return (StepJob){.list = {.input = tensor_retain(input), .input_field = input_field}};
}

StepJob cast_job(Tensor *input, DType to) {
    StepJob job = job_from(input, "x");
    job.list.to.dtype = to;
    return job;
}

Step *job_add_step(StepJob *job, Op op, const char *field) {
    Error error = {0};
    Step *step = steps_add(&job->list, op, field, &error);
    if (!step)
        ck_abort_msg("%s", error.message);
    return step;
}

void job_admit(const Engine *engine, StepJob *job) {
    Error error = {0};
    if (!steps_admit(engine, &job->list, &job->job, (size_t)1 << 30, &error))
        ck_abort_msg("refused at \"%s\": %s", error.field, error.message);
}

Tensor *job_run(Engine *engine, StepJob job) {
    job_admit(engine, &job);
    if (!engine_run(engine, &job.job))
        ck_abort_msg("failed on %s: %s", engine_name(engine), job.job.error.message);
    Tensor *result = tensor_retain(job_result(&job));
    step_job_clear(&job);
    return result;
}

static void retain_target(const Target *target) {
    tensor_retain(target->quantisation.scale);
    tensor_retain(target->quantisation.zero_point);
}

StepJob job_copy(const StepJob *job) {
    const StepList *list = &job->list;
    StepJob copy = job_from(list->input, list->input_field);
    copy.list.precision = list->precision;
    copy.list.to = list->to;
    retain_target(&list->to);
    for (size_t i = 0; i < list->step_count; i++) {
        const Step *step = &list->steps[i];
        *job_add_step(&copy, step->op, "") = *step;
        tensor_retain(step->operand.tensor);
        tensor_retain(step->addend.tensor);
        tensor_retain(step->top_k.mask);
        tensor_retain(step->top_k.allow);
        tensor_retain(step->top_k.deny);
        retain_target(&step->to);
    }
    return copy;
}

Step *job_then(StepJob *job, Op op, Tensor *operand) {
    Step *step = job_add_step(job, op, "");
    step->operand.tensor = operand;
    return step;
}

StepJob step_job(Tensor *input, Op op, Tensor *operand) {
    StepJob job = job_from(input, "x");
    tensor_release(input);
    job_then(&job, op, operand);
    return job;
}

void job_expect(StepJob job, Tensor *expected) {
    for (size_t e = 0; e < engine_count; e++) {
        Tensor *result = job_run(engines[e], job_copy(&job));
        TensorText type = tensor_text(result), expected_type = tensor_text(expected);
        ck_assert_str_eq(type.text, expected_type.text);
        for (size_t i = 0; i < shape_count(&result->shape); i++)
            if (!same_value(reference_exact(result, i), reference_exact(expected, i)))
                ck_abort_msg("%s: value %zu of %s is %.20Lg, not %.20Lg", engine_name(engines[e]),
                             i, tensor_text(result).text, reference_exact(result, i),
                             reference_exact(expected, i));
        tensor_release(result);
    }
    tensor_release(expected);
    step_job_clear(&job);
}

void job_expect_error(StepJob job, ErrorCode code, const char *field) {
    for (size_t e = 0; e < engine_count; e++) {
        StepJob copy = job_copy(&job);
        ck_assert(
            !steps_admit(engines[e], &copy.list, &copy.job, (size_t)1 << 30, &copy.job.error) ||
            !engine_run(engines[e], &copy.job));
        ck_assert_str_eq(error_code_name(copy.job.error.code), error_code_name(code));
        ck_assert_str_eq(copy.job.error.field, field);
        ck_assert_ptr_null(job_result(&copy));
        step_job_clear(&copy);
    }
    step_job_clear(&job);
}

Batch *batch_start(Engine *engine, StepJob *jobs, size_t count) {
    Job **members = calloc(count, sizeof *members);
    ck_assert_ptr_nonnull(members);
    for (size_t i = 0; i < count; i++) {
        job_admit(engine, &jobs[i]);
        members[i] = &jobs[i].job;
    }
    Batch *batch = batch_create(engine, members, count);
    free(members);
    ck_assert_ptr_nonnull(batch);
    return batch;
}

void batch_finish(Batch *batch) {
    while (!batch_run_slice(batch)) {
    }
    batch_destroy(batch);
}
