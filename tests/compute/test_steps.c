// Steps in sequence: fusing, named results, the dtype of the answer, and what is refused.
#include "tests/compute/matmul.h"

#include <stdio.h>

#define SET_NAME(field, name) snprintf(field, sizeof(field), "%s", name)

static void add_random_step(Random *random, StepJob *job, size_t columns) {
    Op op = OP_ADD + random_below(random, OP_CAST);
    DType dtype = FIRST_DTYPE + random_below(random, DTYPE_COUNT - FIRST_DTYPE);
    Step *step = job_then(job, op, NULL);
    if (op <= OP_GE)
        step->operand.tensor = tensor_random(random, dtype, SHAPE(columns));
    step->swap = random_below(random, 2);
    step->to.dtype = op == OP_CAST ? dtype : DTYPE_NONE;
}

// Each step is followed by one that nothing reads, so every value must exist whole.
static StepJob unfused(const StepJob *job) {
    StepJob copy = job_copy(job), result = job_from(job->list.input, "a");
    result.list.to.dtype = job->list.to.dtype;
    for (size_t i = 0; i < job->list.step_count; i++) {
        if (i > 0)
            SET_NAME(job_then(&result, OP_RELU, NULL)->from, "input");
        Step *step = job_then(&result, OP_RELU, NULL);
        *step = copy.list.steps[i];
        SET_NAME(step->from, i > 0 ? "before" : "input");
        SET_NAME(step->as, "before");
    }
    copy.list.step_count = 0;
    step_job_clear(&copy);
    return result;
}

START_TEST(fusing_changes_no_value) {
    Random random = {_i};
    for (int round = 0; round < 30; round++) {
        size_t columns = 1 + random_below(&random, 90);
        MatmulCase matmul =
            matmul_random(&random, PAIRINGS[_i], 1 + random_below(&random, 15), columns, 9, 0);
        matmul.c = round % 2 ? tensor_random(&random, DTYPE_INT32, SHAPE(columns)) : NULL;
        matmul.to = round % 5 ? DTYPE_FP64 : DTYPE_INT4;
        StepJob job = matmul_job(&matmul);
        for (size_t steps = random_below(&random, 5); steps > 0; steps--)
            add_random_step(&random, &job, columns);
        if (round % 3 == 0)
            job_then(&job, OP_TOP_K, NULL)->top_k.k = 5;
        for (size_t e = 0; e < engine_count; e++) {
            Tensor *fused = job_run(engines[e], job_copy(&job)),
                   *whole = job_run(engines[e], unfused(&job));
            ck_assert_msg(tensor_identical(fused, whole), "%s, round %d", engine_name(engines[e]),
                          round);
            tensor_release(fused);
            tensor_release(whole);
        }
        step_job_clear(&job);
        matmul_clear(&matmul);
    }
}
END_TEST

// What networks have behind their products, which takes a short cut.
START_TEST(fusing_floats_changes_no_bit) {
    static const Op OPS_TRIED[] = {OP_ADD, OP_SUB, OP_MUL, OP_MAX, OP_GELU, OP_RELU, OP_LAYER_NORM};
    Random random = {_i};
    for (int round = 0; round < 60; round++) {
        size_t rows = 1 + random_below(&random, 15), columns = 8 * (1 + random_below(&random, 12));
        const Shape shapes[] = {SCALAR, SHAPE(columns), SHAPE(rows, 1), SHAPE(rows, columns)};
        DType dtype = _i ? DTYPE_INT8 : DTYPE_FP32;
        StepJob job = step_job(tensor_random(&random, dtype, SHAPE(rows, 5)), OP_MATMUL,
                               tensor_random(&random, dtype, SHAPE(5, columns)));
        for (size_t steps = 1 + random_below(&random, 5); steps > 0; steps--) {
            Op op = OPS_TRIED[random_below(&random, COUNT_OF(OPS_TRIED))];
            Tensor *operand =
                op == OP_GELU || op == OP_RELU
                    ? NULL
                    : tensor_random(&random, DTYPE_FP32, shapes[random_below(&random, 4)]);
            job_then(&job, op, operand)->swap =
                op != OP_LAYER_NORM && random_below(&random, 4) == 0;
        }
        Engine *engine = engines[(size_t)round % engine_count];
        Tensor *fused = job_run(engine, job_copy(&job)), *whole = job_run(engine, unfused(&job));
        ck_assert_msg(tensor_identical(fused, whole), "%s, round %d", engine_name(engine), round);
        tensor_release(fused);
        tensor_release(whole);
        step_job_clear(&job);
    }
}
END_TEST

START_TEST(adds_a_low_rank_update) {
    size_t rank = _i;
    StepJob job = step_job(TENSOR(DTYPE_FP16, SHAPE(1, 2), 1, 2), OP_MATMUL,
                           TENSOR(DTYPE_FP16, SHAPE(2, 2), 1, 2, 3, 4));
    SET_NAME(job.list.steps->as, "base");
    SET_NAME(job_then(&job, OP_MATMUL, tensor_filled(DTYPE_FP16, SHAPE(2, rank), 1))->from,
             "input");
    Step *up = job_then(&job, OP_MATMUL, tensor_filled(DTYPE_FP16, SHAPE(rank, 2), 4));
    up->alpha = 0.5;
    SET_NAME(up->addend.variable, "base");
    job_expect(job, TENSOR(DTYPE_FP16, SHAPE(1, 2), 7 + 6 * _i, 10 + 6 * _i));
}
END_TEST

START_TEST(reads_earlier_values) {
    StepJob job = step_job(TENSOR(DTYPE_FP32, SHAPE(2), -3, 4), OP_RELU, NULL);
    SET_NAME(job_then(&job, OP_ADD, NULL)->operand.variable, "input");
    SET_NAME(job.list.steps[1].as, "sum");
    SET_NAME(job_then(&job, OP_MUL, NULL)->operand.variable, "sum");
    job_expect(job, TENSOR(DTYPE_FP32, SHAPE(2), 9, 64));
}
END_TEST

START_TEST(rounds_at_a_cast_and_at_the_end_only) {
    StepJob job =
        step_job(TENSOR(DTYPE_FP16, SHAPE(1), 2048), OP_ADD, TENSOR(DTYPE_FP32, SCALAR, 1));
    if (_i)
        job_then(&job, OP_CAST, NULL)->to.dtype = DTYPE_BF16;
    job_then(&job, OP_SUB, TENSOR(DTYPE_FP32, SCALAR, 2040));
    job_expect(job, _i ? TENSOR(DTYPE_BF16, SHAPE(1), 8) : TENSOR(DTYPE_FP16, SHAPE(1), 9));
}
END_TEST

START_TEST(relu_keeps_integers) {
    job_expect(step_job(TENSOR(DTYPE_INT4, SHAPE(3), -8, 0, 7), OP_RELU, NULL),
               TENSOR(DTYPE_INT4, SHAPE(3), 0, 0, 7));
    job_expect(step_job(TENSOR(DTYPE_UINT64, SCALAR, 0x1p63), OP_RELU, NULL),
               TENSOR(DTYPE_UINT64, SCALAR, 0x1p63));
}
END_TEST

static Tensor *bare(double value) {
    Tensor *tensor = TENSOR(DTYPE_FP32, SHAPE(1), value);
    tensor->as_fp64 = TENSOR(DTYPE_FP64, SHAPE(1), value);
    return tensor;
}

START_TEST(reads_bare_numbers_as_fp64_beside_it) {
    job_expect(step_job(TENSOR(DTYPE_FP64, SHAPE(1), 2), OP_MUL, bare(0.1)),
               TENSOR(DTYPE_FP64, SHAPE(1), 0.2));
    job_expect(step_job(bare(0.1), OP_MATMUL, TENSOR(DTYPE_FP64, SHAPE(1), 2)),
               TENSOR(DTYPE_FP64, SCALAR, 0.2));
    job_expect(step_job(bare(0.1), OP_MUL, bare(2)), TENSOR(DTYPE_FP32, SHAPE(1), 0.2));
}
END_TEST

// With a float result there is no excuse for wrapping.
START_TEST(scales_wide_integer_products_without_wrapping) {
    StepJob job = step_job(tensor_filled(DTYPE_INT32, SHAPE(4), INT32_MIN), OP_MATMUL,
                           tensor_filled(DTYPE_INT32, SHAPE(4), INT32_MIN));
    job.list.steps->alpha = 0.5;
    job_expect(job, TENSOR(DTYPE_FP32, SCALAR, 0x1p63));
}
END_TEST

static StepJob on_matrix(Op op, Tensor *operand) {
    return step_job(tensor_filled(DTYPE_FP32, SHAPE(2, 3), 1), op, operand);
}

START_TEST(refuses_faulty_steps) {
    job_expect_error(on_matrix(OP_ADD, NULL), ERROR_MISSING_FIELD, "other");
    job_expect_error(on_matrix(OP_CAST, NULL), ERROR_MISSING_FIELD, "to");
    job_expect_error(on_matrix(OP_LT, tensor_filled(DTYPE_FP32, SHAPE(2), 1)), ERROR_SHAPE_MISMATCH,
                     "other");
    job_expect_error(on_matrix(OP_LAYER_NORM, tensor_filled(DTYPE_FP32, SHAPE(2), 1)),
                     ERROR_SHAPE_MISMATCH, "weight");
    job_expect_error(step_job(TENSOR(DTYPE_FP32, SCALAR, 1), OP_SOFTMAX, NULL),
                     ERROR_SHAPE_MISMATCH, "x");

    StepJob job = on_matrix(OP_LAYER_NORM, NULL);
    job.list.steps->epsilon = -1;
    job_expect_error(job, ERROR_INVALID_VALUE, "epsilon");

    job = on_matrix(OP_TOP_K, NULL);
    job_then(&job, OP_RELU, NULL);
    job_expect_error(job, ERROR_INVALID_VALUE, "");

    job = on_matrix(OP_TOP_K, NULL);
    job.list.steps->top_k.deny = TENSOR(DTYPE_INT64, SHAPE(2), 0, 3);
    job_expect_error(job, ERROR_INVALID_VALUE, "deny");

    job = on_matrix(OP_RELU, NULL);
    SET_NAME(job.list.steps->as, "itself");
    SET_NAME(job.list.steps->from, "itself");
    job_expect_error(job, ERROR_INVALID_VALUE, "from");

    job = on_matrix(OP_RELU, NULL);
    SET_NAME(job.list.steps->as, "input");
    job_expect_error(job, ERROR_INVALID_VALUE, "as");
}
END_TEST

SUITE(steps) {
    use_engines(tests);
    tcase_add_loop_test(tests, fusing_changes_no_value, 0, PAIRING_COUNT);
    tcase_add_loop_test(tests, fusing_floats_changes_no_bit, 0, 2);
    tcase_add_loop_test(tests, adds_a_low_rank_update, 0, 3);
    tcase_add_test(tests, reads_earlier_values);
    tcase_add_loop_test(tests, rounds_at_a_cast_and_at_the_end_only, 0, 2);
    tcase_add_test(tests, relu_keeps_integers);
    tcase_add_test(tests, reads_bare_numbers_as_fp64_beside_it);
    tcase_add_test(tests, scales_wide_integer_products_without_wrapping);
    tcase_add_test(tests, refuses_faulty_steps);
}
