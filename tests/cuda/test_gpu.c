// What only the GPU does: its choice of kernels, its pieces, and its memory.
#include "tests/compute/matmul.h"

#include <string.h>

START_TEST(multiplies_in_the_narrowest_arithmetic_that_is_permitted) {
    const struct {
        Pairing pairing;
        Precision precision;
        const char *kernel;
    } cases[] = {
        {{DTYPE_FP16, DTYPE_FP16}, PRECISION_FULL, "cuda fp16 x fp16"},
        {{DTYPE_BF16, DTYPE_UINT2}, PRECISION_FULL, "cuda bf16 x uint2"},
        {{DTYPE_FP16, DTYPE_BF16}, PRECISION_FULL, "cuda fp32 x bf16"},
        {{DTYPE_FP32, DTYPE_FP32}, PRECISION_FULL, "cuda fp32 x fp32"},
        {{DTYPE_FP32, DTYPE_FP32}, PRECISION_TF32, "cuda tf32 x fp32"},
        {{DTYPE_UINT8, DTYPE_INT8}, PRECISION_FULL, "cuda int8 x int8"},
        {{DTYPE_FP64, DTYPE_FP32}, PRECISION_FULL, "cuda fp64 x fp32"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        StepJob job = step_job(tensor_filled(cases[i].pairing.a, SHAPE(3, 64), 2), OP_MATMUL,
                               tensor_filled(cases[i].pairing.b, SHAPE(64, 5), 1));
        job.list.precision = cases[i].precision;
        job_admit(engines[0], &job);
        ck_assert(engine_run(engines[0], &job.job));
        ck_assert_msg(strstr(job.job.kernel, cases[i].kernel), "%s ran", job.job.kernel);
        Tensor *expected = tensor_filled(job_result(&job)->dtype, SHAPE(3, 5), 128);
        ck_assert(tensor_identical(job_result(&job), expected));
        tensor_release(expected);
        step_job_clear(&job);
    }
}
END_TEST

// Query i scores 1 on row 1000 i + 7, and 0 on the others.
START_TEST(searches_more_scores_than_one_piece_holds) {
    enum { QUERIES = 300, ROWS = 1000003, DEPTH = 304, FP16_ONE = 0x3C00 };
    Error error = {0};
    Tensor *queries = tensor_filled(DTYPE_FP16, SHAPE(QUERIES, DEPTH), 0);
    Tensor *rows = tensor_create(DTYPE_FP16, &SHAPE(ROWS, DEPTH), &error);
    memset(rows->data, 0, tensor_bytes(rows));
    for (size_t i = 0; i < QUERIES; i++) {
        tensor_set(queries, i * DEPTH + i, 1);
        tensor_set(rows, (1000 * i + 7) * DEPTH + i, 1);
    }
    StepJob job = step_job(queries, OP_MATMUL, rows);
    job.list.steps[0].trans_b = true;
    job_then(&job, OP_TOP_K, NULL)->top_k.k = 3;
    job_admit(engines[0], &job);
    ck_assert(engine_run(engines[0], &job.job));
    for (int64_t i = 0; i < QUERIES; i++) {
        const int64_t expected[] = {1000 * i + 7, 0, 1};
        ck_assert_mem_eq((int64_t *)job_indices(&job)->data + 3 * i, expected, sizeof expected);
        ck_assert_uint_eq(((uint16_t *)job_result(&job)->data)[3 * i], FP16_ONE);
    }
    step_job_clear(&job);
}
END_TEST

// The result is far larger than the staging buffers, and the job leaves ever later.
START_TEST(lets_a_job_leave_in_any_phase) {
    Tensor *input = tensor_filled(DTYPE_UINT8, SHAPE(8 << 20), 3);
    size_t level = engine_gpu_state(engines[0]).memory_bytes, slices = 0;
    for (bool finished = false; !finished; slices = 2 * slices + 1) {
        StepJob job = cast_job(input, DTYPE_INT64);
        Batch *batch = batch_start(engines[0], &job, 1);
        for (size_t i = 0; i < slices && !finished; i++)
            finished = batch_run_slice(batch);
        if (finished)
            ck_assert_int_eq(((int64_t *)job_result(&job)->data)[(8 << 20) - 1], 3);
        else
            batch_drop(batch, &job.job);
        step_job_clear(&job);
        batch_destroy(batch);
    }
    tensor_release(input);
    job_expect(step_job(TENSOR(DTYPE_INT8, SHAPE(2), -1, 5), OP_RELU, NULL),
               TENSOR(DTYPE_INT8, SHAPE(2), 0, 5));
    ck_assert_uint_le(engine_gpu_state(engines[0]).memory_bytes, level);
}
END_TEST

// The 2 TB of the sum fit on no card.
START_TEST(refuses_what_does_not_fit_and_loses_nothing) {
    Tensor *weights = tensor_filled(DTYPE_FP64, SHAPE(1, 1 << 19), 2);
    weights->stored = true;
    StepJob job = step_job(tensor_filled(DTYPE_FP64, SHAPE(1 << 19, 1), 1), OP_MATMUL,
                           tensor_retain(weights));
    ck_assert(steps_admit(engines[0], &job.list, &job.job, SIZE_MAX, &job.job.error));
    ck_assert(!engine_run(engines[0], &job.job));
    ck_assert_int_eq(job.job.error.code, ERROR_OUT_OF_MEMORY);
    ck_assert_ptr_nonnull(strstr(job.job.error.message, "GPU"));
    ck_assert_ptr_null(engine_gpu_state(engines[0]).failure);
    step_job_clear(&job);
    job_expect(step_job(tensor_filled(DTYPE_FP64, SHAPE(1, 1), 3), OP_MATMUL, weights),
               tensor_filled(DTYPE_FP64, SHAPE(1, 1 << 19), 6));
}
END_TEST

SUITE(gpu) {
    use_engines(tests);
    tcase_add_test(tests, multiplies_in_the_narrowest_arithmetic_that_is_permitted);
    tcase_add_test(tests, searches_more_scores_than_one_piece_holds);
    tcase_add_test(tests, lets_a_job_leave_in_any_phase);
    tcase_add_test(tests, refuses_what_does_not_fit_and_loses_nothing);
}
