// No job keeps the threads or the memory from the others.
#include "tests/compute/engines.h"

#include "compute/base/memory.h"

static StepJob one_long_row(void) {
    return step_job(tensor_filled(DTYPE_FP16, SHAPE(24 << 20), 1), OP_SOFTMAX, NULL);
}

static StepJob long_filter(void) {
    StepJob job = step_job(tensor_filled(DTYPE_FP32, SHAPE(4), 1), OP_TOP_K, NULL);
    job.list.steps->top_k.k = 1;
    job.list.steps->top_k.allow = tensor_filled(DTYPE_INT8, SHAPE(8 << 20), 2);
    return job;
}

static StepJob with_long_chain(StepJob job) {
    while (job.list.step_count < MAX_STEPS)
        job_then(&job, OP_TANH, NULL);
    return job;
}

static StepJob long_chain(void) {
    return with_long_chain(step_job(tensor_filled(DTYPE_FP64, SHAPE(30000), 1), OP_TANH, NULL));
}

static StepJob long_chain_after_a_product(void) {
    return with_long_chain(step_job(tensor_filled(DTYPE_FP64, SHAPE(500, 1), 1), OP_MATMUL,
                                    tensor_filled(DTYPE_FP64, SHAPE(1, 64), 1)));
}

// Each was once a single task. Any machine needs far more than a slice for them.
START_TEST(a_slice_ends_within_what_has_few_values_or_rows) {
    static StepJob (*const JOBS[])(void) = {one_long_row, long_filter, long_chain,
                                            long_chain_after_a_product};
    Engine *engine = engine_with_threads(engines[engine_count - 1], 1);
    StepJob job = JOBS[_i]();
    Batch *batch = batch_start(engine, &job, 1);
    ck_assert(!batch_run_slice(batch) && !batch_run_slice(batch));
    batch_destroy(batch);
    step_job_clear(&job);
    engine_destroy(engine);
}
END_TEST

enum { SIDE = 512, WEIGHT_BYTES = SIDE * SIDE * sizeof(float) };

static void multiply_by(Tensor *weights, double value) {
    StepJob job =
        step_job(tensor_filled(DTYPE_FP32, SHAPE(1, SIDE), 1), OP_MATMUL, tensor_retain(weights));
    Tensor *result = job_run(engines[0], job);
    ck_assert_double_eq(((const float *)result->data)[SIDE - 1], SIDE * value);
    tensor_release(result);
}

START_TEST(packed_weights_give_way_when_memory_is_wanted) {
    Tensor *weights[6];
    for (size_t i = 0; i < COUNT_OF(weights); i++) {
        weights[i] = tensor_filled(DTYPE_FP32, SHAPE(SIDE, SIDE), (double)i);
        weights[i]->stored = true;
    }
    size_t unpacked = budget_used();
    budget_set_limit(unpacked + (size_t)5 * WEIGHT_BYTES);
    for (size_t i = 0; i < 2 * COUNT_OF(weights); i++)
        multiply_by(weights[i % COUNT_OF(weights)], (double)(i % COUNT_OF(weights)));
    ck_assert_uint_gt(budget_used(), unpacked + (size_t)2 * WEIGHT_BYTES);
    void *block = memory_alloc((size_t)4 * WEIGHT_BYTES);
    ck_assert_ptr_nonnull(block);
    memory_free(block);
    for (size_t i = 0; i < COUNT_OF(weights); i++) {
        multiply_by(weights[i], (double)i);
        tensor_release(weights[i]);
    }
}
END_TEST

START_TEST(jobs_that_do_not_fit_together_take_turns) {
    enum { COUNT = 4, VALUES = 1 << 20 };
    Tensor *input = tensor_filled(DTYPE_INT8, SHAPE(VALUES), 1);
    StepJob jobs[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        jobs[i] = step_job(tensor_retain(input), OP_CAST, NULL);
        jobs[i].list.steps->to.dtype = DTYPE_FP64;
        job_then(&jobs[i], OP_TOP_K, NULL)->top_k.k = 1;
    }
    budget_set_limit(budget_used() + (size_t)12 * VALUES);
    batch_finish(batch_start(engines[0], jobs, COUNT));
    for (size_t i = 0; i < COUNT; i++) {
        ck_assert_msg(job_result(&jobs[i]), "%s", jobs[i].job.error.message);
        step_job_clear(&jobs[i]);
    }
    tensor_release(input);
}
END_TEST

SUITE(sharing) {
    use_engines(tests);
    tcase_add_loop_test(tests, a_slice_ends_within_what_has_few_values_or_rows, 0, 4);
    tcase_add_test(tests, packed_weights_give_way_when_memory_is_wanted);
    tcase_add_test(tests, jobs_that_do_not_fit_together_take_turns);
}
