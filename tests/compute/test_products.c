// Products beyond the plain ones: any two dtypes, quantised operands and int8 precision.
#include "tests/compute/matmul.h"

#include <math.h>
#include <string.h>

static const DType CODES[] = {DTYPE_INT8,  DTYPE_UINT8, DTYPE_INT4,
                              DTYPE_UINT4, DTYPE_INT2,  DTYPE_UINT2};

typedef enum { ZERO_NONE, ZERO_OWN, ZERO_SHARED, ZERO_FLOAT, ZERO_COUNT } Zero;

static Tensor *random_scales(Random *random, Shape shape) {
    return tensor_between(random, random_below(random, 2) ? DTYPE_FP32 : DTYPE_FP16, shape, 0.1, 2);
}

static Tensor *in_blocks(Random *random, Tensor *tensor, Shape block, Zero zero) {
    Shape entries = tensor->shape;
    for (int axis = 0; axis < block.rank; axis++)
        entries.dims[axis] = ceil_div(entries.dims[axis], block.dims[axis]);
    Tensor *zero_point = NULL;
    if (zero != ZERO_NONE)
        zero_point = tensor_random(random, zero == ZERO_FLOAT ? DTYPE_FP32 : tensor->dtype,
                                   zero == ZERO_SHARED ? SCALAR : entries);
    return tensor_quantised(tensor, spec_of(random_scales(random, entries), zero_point, block));
}

// `block` is along K, then N.
static MatmulCase blocked_matmul(Random *random, DType codes, size_t m, size_t n, size_t k,
                                 Shape block, Zero zero) {
    MatmulCase matmul = matmul_random(random, (Pairing){DTYPE_FP32, codes}, m, n, k,
                                      random_below(random, LAYOUT_COUNT));
    in_blocks(random, matmul.b, matmul.trans_b ? shape_transposed(block) : block, zero);
    return matmul;
}

START_TEST(multiplies_any_two_dtypes) {
    Random random = {_i};
    for (int b = FIRST_DTYPE; b < DTYPE_COUNT; b++) {
        for (unsigned layout = 0; layout <= TRANS_B; layout += TRANS_B) {
            MatmulCase matmul = matmul_of(tensor_between(&random, _i, SHAPE(19, 19), -9, 9),
                                          tensor_between(&random, b, SHAPE(19, 19), -9, 9));
            matmul.trans_a = matmul.trans_b = layout;
            matmul_check(matmul);
        }
    }
}
END_TEST

START_TEST(multiplies_fp64) {
    Random random = {0};
    const size_t sizes[][3] = {{1, 70, 300}, {13, 33, 129}, {70, 17, 1}, {2, 3, 33000}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        MatmulCase matmul = matmul_random(&random, (Pairing){DTYPE_FP64, DTYPE_FP64}, sizes[i][0],
                                          sizes[i][1], sizes[i][2], _i);
        matmul.c = tensor_random(&random, DTYPE_FP64, SHAPE(sizes[i][1]));
        matmul.alpha = 0.1;
        matmul.beta = 0.3;
        matmul_check(matmul);
    }
}
END_TEST

START_TEST(multiplies_int64_exactly_and_wraps) {
    enum { M = 5, N = 21, K = 150 };
    Random random = {_i};
    MatmulCase matmul = matmul_random(&random, (Pairing){DTYPE_INT64, DTYPE_UINT64}, M, N, K, _i);
    const uint64_t *a = matmul.a->data, *b = matmul.b->data;
    Tensor *sums = tensor_filled(DTYPE_INT64, SHAPE(M, N), 0);
    for (size_t m = 0; m < M; m++)
        for (size_t n = 0; n < N; n++)
            for (size_t k = 0; k < K; k++)
                ((uint64_t *)sums->data)[m * N + n] += a[matmul.trans_a ? k * M + m : m * K + k] *
                                                       b[matmul.trans_b ? n * K + k : k * N + n];
    job_expect(matmul_job(&matmul), sums);
    matmul_clear(&matmul);
}
END_TEST

START_TEST(multiplies_by_weights_in_blocks) {
    const size_t blocks[] = {16, 32, 48, 64, 96, 128, 256, 512, 1, 7, 24}, rows[] = {1, 3, 7, 30};
    Random random = {_i};
    DType codes = CODES[_i / 2];
    for (size_t i = 0; i < COUNT_OF(blocks) * ZERO_COUNT; i++) {
        size_t depth = blocks[i / ZERO_COUNT], k = depth + 1 + random_below(&random, 1100);
        Shape block = SHAPE(depth, random_below(&random, 3) ? 1 : 5);
        Zero zero = i % ZERO_COUNT;
        MatmulCase matmul =
            blocked_matmul(&random, codes, rows[random_below(&random, COUNT_OF(rows))],
                           1 + random_below(&random, 70), k, block, zero);
        bool packed = depth % 16 == 0 && !(zero == ZERO_FLOAT && dtype_is_signed(codes));
        matmul.precision = _i % 2 && packed ? PRECISION_INT8 : PRECISION_FULL;
        matmul.kernel = matmul.precision ? " int8 x scaled " : " fp32 x ";
        matmul_check(matmul);
    }
}
END_TEST

// MXFP4 and NVFP4, and longer blocks.
START_TEST(multiplies_by_fp4_in_blocks) {
    const size_t blocks[] = {16, 32, 48, 256}, rows[] = {1, 3, 7, 30, 90};
    Random random = {_i};
    for (size_t i = 0; i < COUNT_OF(blocks) * COUNT_OF(rows); i++) {
        size_t block = blocks[i % COUNT_OF(blocks)], k = block + 1 + random_below(&random, 1100);
        MatmulCase matmul =
            blocked_matmul(&random, DTYPE_FP4E2M1, rows[i / COUNT_OF(blocks)],
                           1 + random_below(&random, 70), k, SHAPE(block, 1), ZERO_NONE);
        matmul.precision = _i ? PRECISION_INT8 : PRECISION_FULL;
        matmul.kernel = _i ? " int8 x scaled fp4e2m1" : " fp32 x fp4e2m1";
        matmul_check(matmul);
    }
}
END_TEST

// A GPU has kernels of its own for these.
START_TEST(multiplies_half_rows_by_weights_in_blocks) {
    const size_t blocks[] = {32, 96, 128, 2000}, rows[] = {1, 9, 70};
    Random random = {_i};
    for (size_t i = 0; i < COUNT_OF(blocks) * ZERO_FLOAT; i++) {
        Pairing pairing = {i % 2 ? DTYPE_FP16 : DTYPE_BF16, CODES[_i]};
        MatmulCase matmul =
            matmul_random(&random, pairing, rows[random_below(&random, COUNT_OF(rows))],
                          1 + random_below(&random, 70), 1 + random_below(&random, 600),
                          random_below(&random, LAYOUT_COUNT));
        Shape block = SHAPE(blocks[i / ZERO_FLOAT], 1);
        in_blocks(&random, matmul.b, matmul.trans_b ? shape_transposed(block) : block,
                  i % ZERO_FLOAT);
        matmul.to = i % 4 ? DTYPE_FP32 : DTYPE_NONE;
        matmul_check(matmul);
    }
}
END_TEST

START_TEST(multiplies_by_large_quantised_weights) {
    // M, N, K and the block along K.
    const size_t sizes[][4] = {{300, 40, 131, 32},
                               {2, 600, 257, 64},
                               {2, 3, 33001, 48},
                               {2, 3, 33001, 40000},
                               {20, 70, 1301, 2000}};
    Random random = {_i};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        MatmulCase matmul = blocked_matmul(&random, CODES[_i / 2], sizes[i][0], sizes[i][1],
                                           sizes[i][2], SHAPE(sizes[i][3], 1), ZERO_OWN);
        matmul.precision = _i % 2 ? PRECISION_INT8 : PRECISION_FULL;
        matmul.kernel = _i % 2 ? " int8 x " : " fp32 x ";
        matmul_check(matmul);
    }
}
END_TEST

// Either way the result is exact: the operands are rounded to bf16, or they are left alone.
START_TEST(bf16_precision_rounds_operands_only_where_the_kernel_says_so) {
    for (size_t i = 0; i < engine_count; i++) {
        MatmulCase matmul =
            matmul_of(tensor_filled(DTYPE_FP32, SHAPE(19, 33), 1 + 0x1p-9),
                      tensor_filled(DTYPE_FP16, SHAPE(33, 35), 1 + 0x1p-7 - 0x1p-9));
        matmul.precision = PRECISION_BF16;
        matmul.b->stored = _i;
        StepJob job = matmul_job(&matmul);
        job_admit(engines[i], &job);
        ck_assert(engine_run(engines[i], &job.job));
        const char *isa = engine_name(engines[i]);
        bool rounds = strstr(isa, "bf16") || strstr(isa, "amx") || testing_gpu();
        ck_assert_ptr_nonnull(strstr(job.job.kernel, rounds ? " bf16 x " : " fp32 x "));
        double term = rounds ? 1 + 0x1p-7 : (1 + 0x1p-9) * (1 + 0x1p-7 - 0x1p-9);
        for (size_t at = 0; at < shape_count(&job_result(&job)->shape); at++)
            ck_assert_double_eq(((float *)job_result(&job)->data)[at], 33 * term);
        step_job_clear(&job);
        matmul_clear(&matmul);
    }
}
END_TEST

START_TEST(multiplies_quantised_batches_and_vectors) {
    const Shape shapes[][3] = {{SHAPE(2, 1, 4, 37), SHAPE(3, 37, 19), SHAPE(2, 16, 1)},
                               {SHAPE(37), SHAPE(3, 37, 19), SHAPE(1, 64, 3)},
                               {SHAPE(2, 5, 37), SHAPE(37), SHAPE(16)},
                               {SHAPE(37), SHAPE(37), SHAPE(64)}};
    Random random = {_i};
    for (size_t i = 0; i < 3 * COUNT_OF(shapes); i++) {
        Pairing pairing = {i % 3 == 2 ? DTYPE_UINT8 : DTYPE_FP16, CODES[_i]};
        MatmulCase matmul = matmul_shaped(&random, pairing, shapes[i / 3][0], shapes[i / 3][1], 0);
        in_blocks(&random, matmul.b, shapes[i / 3][2], ZERO_OWN);
        matmul.precision = i % 3 == 1 ? PRECISION_INT8 : PRECISION_FULL;
        matmul_check(matmul);
    }
}
END_TEST

static void quantise_lines(Random *random, Tensor *tensor, Shape entries, bool scaled) {
    Tensor *scale = scaled ? random_scales(random, entries) : NULL;
    tensor_quantised(tensor, spec_of(scale, tensor_random(random, tensor->dtype, entries), SCALAR));
}

START_TEST(takes_parameters_per_row_and_column) {
    enum { M = 14, N = 35 };
    const size_t depths[] = {0, 1, 67, 1030};
    Random random = {_i};
    for (size_t i = 0; i < 2 * COUNT_OF(depths) * COUNT_OF(CODES); i++) {
        Pairing pairing = {CODES[_i], CODES[i / 2 / COUNT_OF(depths)]};
        MatmulCase matmul =
            matmul_random(&random, pairing, M, N, depths[i / 2 % COUNT_OF(depths)], 0);
        quantise_lines(&random, matmul.a, SHAPE(M, 1), i % 2);
        quantise_lines(&random, matmul.b, SHAPE(1, N), i % 2);
        matmul.c = tensor_between(&random, DTYPE_INT32, SHAPE(N), -99, 99);
        tensor_set(matmul.c, 0, INT32_MAX);
        tensor_set(matmul.c, 1, INT32_MIN);
        matmul.kernel = " int8 x ";
        matmul_check(matmul);
    }
}
END_TEST

START_TEST(takes_zero_points_along_any_axis) {
    Random random = {_i};
    for (unsigned i = 0; i < 4 * LAYOUT_COUNT; i++) {
        MatmulCase matmul =
            matmul_random(&random, (Pairing){DTYPE_UINT8, CODES[_i]}, 21, 21, 21, i / 4);
        quantise_lines(&random, matmul.a, i & 1 ? SHAPE(21, 1) : SHAPE(1, 21), _i % 2);
        quantise_lines(&random, matmul.b, i & 2 ? SHAPE(21, 1) : SHAPE(1, 21), _i % 2);
        matmul_check(matmul);
    }
}
END_TEST

START_TEST(finishes_an_empty_sum) {
    Random random = {_i};
    for (int i = 2 * FIRST_DTYPE; i < 2 * DTYPE_COUNT; i++) {
        MatmulCase matmul = matmul_random(&random, (Pairing){_i, i / 2}, 2, 3, 0, i % LAYOUT_COUNT);
        if (i % 3 == 0)
            in_blocks(&random, matmul.b, SHAPE(16, 16), ZERO_OWN);
        matmul.precision = i % 2 ? PRECISION_INT8 : PRECISION_FULL;
        matmul.c = TENSOR(DTYPE_FP32, SHAPE(3), -1, 4, 99);
        matmul.beta = 3;
        StepJob job = matmul_job(&matmul);
        job_then(&job, OP_ADD, tensor_filled(DTYPE_INT8, SCALAR, 1));
        job.list.to =
            (Target){.dtype = DTYPE_UINT8,
                     .quantisation = spec_of(tensor_filled(DTYPE_FP32, SCALAR, 0.5),
                                             tensor_filled(DTYPE_UINT8, SCALAR, 10), SCALAR)};
        job_expect(job, TENSOR(DTYPE_UINT8, SHAPE(2, 3), 6, 36, 255, 6, 36, 255));
        matmul_clear(&matmul);
    }
}
END_TEST

START_TEST(requantises_an_integer_c_with_or_without_a_sum) {
    size_t k = _i;
    MatmulCase matmul = matmul_of(tensor_filled(DTYPE_UINT8, SHAPE(k), 133),
                                  tensor_filled(DTYPE_INT8, SHAPE(k, 3), 7));
    tensor_quantised(matmul.a, spec_of(TENSOR(DTYPE_FP32, SCALAR, 0.25),
                                       TENSOR(DTYPE_UINT8, SCALAR, 131), SCALAR));
    tensor_quantised(matmul.b, spec_of(TENSOR(DTYPE_FP32, SHAPE(1, 3), 1, 2, 4),
                                       TENSOR(DTYPE_INT8, SCALAR, 3), SCALAR));
    matmul.c = TENSOR(DTYPE_INT32, SHAPE(3), 40, -16, 1000);
    matmul.to = DTYPE_INT8;
    StepJob job = matmul_job(&matmul);
    job.list.to.quantisation =
        spec_of(TENSOR(DTYPE_FP32, SCALAR, 2), TENSOR(DTYPE_INT8, SCALAR, -9), SCALAR);
    job_expect(job, TENSOR(DTYPE_INT8, SHAPE(3), -4 + _i, -13 + 2 * _i, 127));
    matmul_clear(&matmul);
}
END_TEST

START_TEST(int8_precision_keeps_zero_and_nan_rows_apart) {
    Tensor *weights = tensor_filled(DTYPE_INT4, SHAPE(20, 1), 2),
           *rows = tensor_filled(DTYPE_FP32, SHAPE(3, 20), 0);
    tensor_quantised(weights,
                     spec_of(tensor_filled(DTYPE_FP32, SHAPE(_i + 1, 1), 0.5), NULL, SHAPE(16, 1)));
    tensor_set(rows, 39, NAN);
    tensor_set(rows, 40, 127);
    StepJob job = step_job(rows, OP_MATMUL, weights);
    job.list.precision = PRECISION_INT8;
    job_expect(job, TENSOR(DTYPE_FP32, SHAPE(3, 1), 0, NAN, 127));
}
END_TEST

static StepJob varied_job(Random *random, Tensor *weights) {
    const DType inputs[] = {DTYPE_FP32, DTYPE_FP16,  DTYPE_FP64,
                            DTYPE_INT8, DTYPE_UINT8, DTYPE_INT32};
    size_t m = 1 + random_below(random, 9), n = weights->shape.dims[1];
    MatmulCase matmul =
        matmul_of(tensor_random(random, inputs[random_below(random, COUNT_OF(inputs))],
                                SHAPE(m, weights->shape.dims[0])),
                  tensor_retain(weights));
    matmul.precision = random_below(random, PRECISION_COUNT);
    matmul.alpha = random_below(random, 2) ? 1 : 0.3;
    matmul.c = random_below(random, 2) ? tensor_random(random, DTYPE_INT16, SHAPE(m, n)) : NULL;
    StepJob job = matmul_job(&matmul);
    matmul_clear(&matmul);
    if (random_below(random, 2))
        job_then(&job, OP_RELU + random_below(random, OP_CAST - OP_RELU), NULL);
    if (random_below(random, 2))
        job_then(&job, OP_TOP_K, NULL)->top_k.k = random_below(random, 20);
    return job;
}

static void check_stacked(Engine *engine, Tensor *weights, int threads) {
    enum { COUNT = 24 };
    Random random = {threads};
    StepJob jobs[COUNT];
    Tensor *alone[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        jobs[i] = varied_job(&random, weights);
        alone[i] = job_run(engine, job_copy(&jobs[i]));
    }
    Engine *other = engine_with_threads(engine, threads);
    batch_finish(batch_start(other, jobs, COUNT));
    size_t most = 0;
    for (size_t i = 0; i < COUNT; i++) {
        ck_assert_msg(same_as_alone(job_result(&jobs[i]), alone[i]), "job %zu, %s", i,
                      jobs[i].job.kernel);
        most = size_max(most, jobs[i].job.batch_requests);
        tensor_release(alone[i]);
        step_job_clear(&jobs[i]);
    }
    ck_assert_uint_gt(most, 1);
    engine_destroy(other);
}

START_TEST(stacks_unlike_jobs_on_quantised_weights) {
    Random random = {_i};
    for (size_t e = 0; e < engine_count; e++) {
        Tensor *weights = tensor_random(&random, CODES[_i], SHAPE(301, 83));
        in_blocks(&random, weights, SHAPE(_i % 2 ? 32 : 512, 1), ZERO_OWN)->stored = true;
        for (int threads = 1; threads <= 5; threads += 2)
            check_stacked(engines[e], weights, threads);
        tensor_release(weights);
    }
}
END_TEST

START_TEST(splits_the_long_sums_of_few_columns) {
    Random random = {_i};
    const Pairing pairings[] = {
        {DTYPE_FP32, DTYPE_FP32}, {DTYPE_FP16, DTYPE_BF16}, {DTYPE_FP64, DTYPE_FP32}};
    const Shape shapes[][2] = {
        {SHAPE(1, 70001), SHAPE(70001, 1)},      {SHAPE(600, 256), SHAPE(256, 1)},
        {SHAPE(3, 1027), SHAPE(1027, 4)},        {SHAPE(5, 2, 300), SHAPE(5, 300, 3)},
        {SHAPE(2, 1, 3, 257), SHAPE(3, 257, 2)},
    };
    for (size_t i = 0; i < COUNT_OF(shapes) * COUNT_OF(pairings); i++) {
        const Shape *pair = shapes[i / COUNT_OF(pairings)];
        MatmulCase matmul =
            matmul_shaped(&random, pairings[i % COUNT_OF(pairings)], pair[0], pair[1], _i);
        matmul.c = tensor_random(&random, DTYPE_FP32, SHAPE(1));
        matmul_check(matmul);
    }
}
END_TEST

// Rows, K and N. The first matrix of many must have the bits that it has alone, in the GEMM.
START_TEST(multiplies_tiny_matrices_as_the_gemm_does) {
    enum { MATRICES = 2500 };
    const size_t sizes[][3] = {{1, 8, 1}, {3, 3, 3}, {2, 5, 19}, {7, 1, 2}, {1, 300, 2}};
    Random random = {_i};
    DType dtype = _i ? DTYPE_FP64 : DTYPE_FP32;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        size_t m = sizes[i][0], k = sizes[i][1], n = sizes[i][2];
        MatmulCase many = matmul_shaped(&random, (Pairing){dtype, dtype}, SHAPE(MATRICES / k, m, k),
                                        SHAPE(MATRICES / k, k, n), 0);
        MatmulCase one = matmul_random(&random, (Pairing){dtype, dtype}, m, n, k, 0);
        memcpy(one.a->data, many.a->data, tensor_bytes(one.a));
        memcpy(one.b->data, many.b->data, tensor_bytes(one.b));
        for (size_t e = 0; e < engine_count && !testing_gpu(); e++) {
            Tensor *all = matmul_run(engines[e], &many, false, GUARD_END);
            Tensor *first = matmul_run(engines[e], &one, false, GUARD_END);
            ck_assert_mem_eq(all->data, first->data, tensor_bytes(first));
            tensor_release(all);
            tensor_release(first);
        }
        matmul_clear(&one);
        matmul_check(many);
    }
}
END_TEST

// The largest codes by the largest bytes, where sums that are held in 16 bits would overflow first.
START_TEST(sums_extreme_narrow_codes_exactly) {
    enum { M = 11, N = 35, K = 1100 };
    const double largest[] = {127, 255, 7, 15, 1, 3};
    for (int a = INT8_MIN; a <= INT8_MAX; a += UINT8_MAX)
        matmul_check(matmul_of(tensor_filled(DTYPE_INT8, SHAPE(M, K), a),
                               tensor_filled(CODES[_i], SHAPE(K, N), largest[_i])));
}
END_TEST

SUITE(products) {
    enum { CODE_COUNT = COUNT_OF(CODES) };
    use_engines(tests);
    tcase_add_loop_test(tests, multiplies_any_two_dtypes, FIRST_DTYPE, DTYPE_COUNT);
    tcase_add_loop_test(tests, splits_the_long_sums_of_few_columns, 0, LAYOUT_COUNT);
    tcase_add_loop_test(tests, multiplies_tiny_matrices_as_the_gemm_does, 0, 2);
    tcase_add_loop_test(tests, sums_extreme_narrow_codes_exactly, 0, CODE_COUNT);
    tcase_add_loop_test(tests, multiplies_fp64, 0, LAYOUT_COUNT);
    tcase_add_loop_test(tests, multiplies_int64_exactly_and_wraps, 0, LAYOUT_COUNT);
    tcase_add_loop_test(tests, multiplies_by_weights_in_blocks, 0, 2 * CODE_COUNT);
    tcase_add_loop_test(tests, multiplies_by_fp4_in_blocks, 0, 2);
    tcase_add_loop_test(tests, multiplies_half_rows_by_weights_in_blocks, 0, CODE_COUNT);
    tcase_add_loop_test(tests, multiplies_by_large_quantised_weights, 0, 2 * CODE_COUNT);
    tcase_add_loop_test(tests, bf16_precision_rounds_operands_only_where_the_kernel_says_so, 0, 2);
    tcase_add_loop_test(tests, multiplies_quantised_batches_and_vectors, 0, CODE_COUNT);
    tcase_add_loop_test(tests, takes_parameters_per_row_and_column, 0, CODE_COUNT);
    tcase_add_loop_test(tests, takes_zero_points_along_any_axis, 0, CODE_COUNT);
    tcase_add_loop_test(tests, finishes_an_empty_sum, FIRST_DTYPE, DTYPE_COUNT);
    tcase_add_loop_test(tests, requantises_an_integer_c_with_or_without_a_sum, 0, 2);
    tcase_add_loop_test(tests, int8_precision_keeps_zero_and_nan_rows_apart, 0, 2);
    tcase_add_loop_test(tests, stacks_unlike_jobs_on_quantised_weights, 0, CODE_COUNT);
}
