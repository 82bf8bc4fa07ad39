// What the engine refuses before any work is done, and what it tells of itself.
#include "tests/compute/matmul.h"

#include <stdio.h>
#include <string.h>

#include "compute/tensor/range.h"

enum { MAX_RESULT = 1 << 20 };

// `field` may be NULL where no single field is at fault. Clears the job.
static Error check_refused(StepJob job, ErrorCode code, const char *field) {
    Error error = {0};
    ck_assert(!steps_admit(engines[0], &job.list, &job.job, MAX_RESULT, &error));
    ck_assert_msg(error.code == code, "%s: %s", error_code_name(error.code), error.message);
    if (field)
        ck_assert_str_eq(error.field, field);
    ck_assert_str_ne(error.message, "");
    step_job_clear(&job);
    return error;
}

// `c` may be NULL.
static StepJob job_shaped(Shape a, Shape b, const Shape *c) {
    MatmulCase matmul = matmul_of(tensor_filled(DTYPE_FP32, a, 0), tensor_filled(DTYPE_FP32, b, 0));
    matmul.c = c ? tensor_filled(DTYPE_FP32, *c, 0) : NULL;
    StepJob job = matmul_job(&matmul);
    matmul_clear(&matmul);
    return job;
}

START_TEST(refuses_operands_that_do_not_fit_together) {
    const Shape shapes[][2] = {
        {SHAPE(2, 3), SHAPE(4, 5)},       {SHAPE(3), SHAPE(4)},
        {SHAPE(2, 1), SHAPE(3, 2)},       {SHAPE(2, 0), SHAPE(1, 2)},
        {SHAPE(2, 2, 3), SHAPE(3, 3, 2)}, {SHAPE(0, 2, 3), SHAPE(2, 3, 2)},
    };
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        Error error =
            check_refused(job_shaped(shapes[i][0], shapes[i][1], NULL), ERROR_SHAPE_MISMATCH, "b");
        ck_assert_ptr_nonnull(strstr(error.message, shape_text(&shapes[i][0]).text));
        ck_assert_ptr_nonnull(strstr(error.message, shape_text(&shapes[i][1]).text));
    }
}
END_TEST

START_TEST(refuses_a_transpose_that_breaks_the_fit) {
    StepJob job = job_shaped(SHAPE(2, 3), SHAPE(3, 5), NULL);
    job.list.steps[0].trans_b = true;
    check_refused(job, ERROR_SHAPE_MISMATCH, "b");
}
END_TEST

START_TEST(knows_the_range_of_a_tensor_after_one_look) {
    Tensor *sevens = tensor_filled(DTYPE_FP32, SHAPE(3), 7);
    Tensor *halves = tensor_filled(DTYPE_FP32, SHAPE(3), 0.5);
    Tensor *empty = tensor_filled(DTYPE_FP32, SHAPE(0), 0);
    ck_assert(tensor_holds_integers(sevens, 7, 7));
    memset(sevens->data, 0, tensor_bytes(sevens)); // which a second look would see
    ck_assert(tensor_holds_integers(sevens, 7, 9));
    ck_assert(!tensor_holds_integers(sevens, 0, 6) && !tensor_holds_integers(sevens, 8, 9));
    ck_assert(!tensor_holds_integers(halves, 0, 1));
    ck_assert(tensor_holds_integers(empty, 0, -1));
    tensor_release(sevens);
    tensor_release(halves);
    tensor_release(empty);
}
END_TEST

// Clears the job.
static double cost_of(StepJob job) {
    ck_assert(steps_admit(engines[0], &job.list, &job.job, MAX_RESULT, &(Error){0}));
    double cost = job.job.cost.microseconds;
    step_job_clear(&job);
    return cost;
}

START_TEST(counts_work_that_few_values_hide) {
    ck_assert_double_lt(cost_of(job_shaped(SHAPE(16, 16), SHAPE(16, 16), NULL)), 10);
    ck_assert_double_gt(cost_of(job_shaped(SHAPE(100, 1, 1, 1), SHAPE(1, 100, 1, 1), NULL)), 1000);
    StepJob scales = {.list = {.input = tensor_filled(DTYPE_FP32, SHAPE(200000, 0), 0),
                               .input_field = "x",
                               .to = {DTYPE_INT8, {.automatic = true}}}};
    ck_assert_double_gt(cost_of(scales), 100);
}
END_TEST

START_TEST(refuses_scalar_operands) {
    check_refused(job_shaped(SCALAR, SHAPE(1, 1), NULL), ERROR_SHAPE_MISMATCH, "a");
    check_refused(job_shaped(SHAPE(1, 1), SCALAR, NULL), ERROR_SHAPE_MISMATCH, "b");
}
END_TEST

START_TEST(refuses_a_c_that_does_not_broadcast_to_the_result) {
    const Shape shapes[] = {SHAPE(2), SHAPE(5, 2), SHAPE(3, 2, 5), SHAPE(0)};
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        check_refused(job_shaped(SHAPE(2, 3), SHAPE(3, 5), &shapes[i]), ERROR_SHAPE_MISMATCH, "c");
}
END_TEST

START_TEST(names_the_step_at_fault) {
    StepJob job = job_shaped(SHAPE(2, 3), SHAPE(3, 5), NULL);
    job_add_step(&job, OP_MATMUL, "steps[0]")->operand.tensor =
        tensor_filled(DTYPE_FP32, SHAPE(4, 4), 0);
    check_refused(job, ERROR_SHAPE_MISMATCH, "steps[0].b");
}
END_TEST

START_TEST(admits_a_result_up_to_the_limit) {
    size_t values = MAX_RESULT / sizeof(float);
    StepJob job = job_shaped(SHAPE(1, 0), SHAPE(0, values), NULL);
    Error error = {0};
    ck_assert_msg(steps_admit(engines[0], &job.list, &job.job, MAX_RESULT, &error), "%s",
                  error.message);
    step_job_clear(&job);
    check_refused(job_shaped(SHAPE(1, 0), SHAPE(0, values + 1), NULL), ERROR_TOO_LARGE, NULL);

    Tensor *input = tensor_filled(DTYPE_INT8, SHAPE(values + 1), 0);
    check_refused(cast_job(input, DTYPE_FP32), ERROR_TOO_LARGE, NULL);
    tensor_release(input);
}
END_TEST

// Empty operands cost nothing to send, however large their product.
START_TEST(refuses_sizes_that_would_wrap) {
    const size_t huge = (size_t)1 << 32;
    const Shape shapes[][2] = {
        {SHAPE(huge, 0), SHAPE(0, huge)},         // 2^64 values
        {SHAPE(huge / 2, 0), SHAPE(0, huge / 2)}, // 2^64 bytes
        {SHAPE(huge, 1, 1, 0), SHAPE(huge, 0, 1)},
        {SHAPE(huge, 1, 0, 0), SHAPE(huge, 0, 1)}, // no values, but 2^64 matrices
    };
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        check_refused(job_shaped(shapes[i][0], shapes[i][1], NULL), ERROR_TOO_LARGE, NULL);
}
END_TEST

START_TEST(refuses_a_device_that_it_lacks) {
    StepJob job = job_shaped(SHAPE(1, 1), SHAPE(1, 1), NULL);
    job.job.device = DEVICE_CUDA;
    check_refused(job, ERROR_DEVICE_UNAVAILABLE, "device");
}
END_TEST

START_TEST(refuses_an_unknown_isa) {
    Error error = {0};
    ck_assert_ptr_null(engine_create(&(EngineOptions){1, "mmx", DEVICE_CPU, NULL}, &error));
    ck_assert_ptr_nonnull(strstr(error.message, "mmx"));
}
END_TEST

START_TEST(lists_every_isa_that_it_can_run) {
    char built[] = GEMMD_ISAS, *rest = NULL;
    size_t runnable = 0;
    for (char *isa = strtok_r(built, " ", &rest); isa; isa = strtok_r(NULL, " ", &rest)) {
        Error error = {0};
        Engine *engine = engine_create(&(EngineOptions){1, isa, DEVICE_CPU, NULL}, &error);
        if (engine) {
            ck_assert_uint_lt(runnable, engine_count);
            ck_assert_str_eq(engine_name(engines[runnable]), isa);
            runnable++;
            engine_destroy(engine);
        } else {
            fprintf(stderr, "SKIPPED: every test of %s, which this CPU cannot run\n", isa);
        }
    }
    ck_assert_uint_eq(runnable, engine_count);
}
END_TEST

SUITE(admission) {
    use_engines(tests);
    tcase_add_test(tests, refuses_operands_that_do_not_fit_together);
    tcase_add_test(tests, refuses_a_transpose_that_breaks_the_fit);
    tcase_add_test(tests, knows_the_range_of_a_tensor_after_one_look);
    tcase_add_test(tests, counts_work_that_few_values_hide);
    tcase_add_test(tests, refuses_scalar_operands);
    tcase_add_test(tests, refuses_a_c_that_does_not_broadcast_to_the_result);
    tcase_add_test(tests, names_the_step_at_fault);
    tcase_add_test(tests, admits_a_result_up_to_the_limit);
    tcase_add_test(tests, refuses_sizes_that_would_wrap);
    tcase_add_test(tests, refuses_an_unknown_isa);
    if (testing_gpu()) // the rest is about an engine that has only a CPU
        return;
    tcase_add_test(tests, refuses_a_device_that_it_lacks);
    tcase_add_test(tests, lists_every_isa_that_it_can_run);
}
