// What a matmul request means: its options, its shapes and its values at the extremes.
#include "tests/compute/matmul.h"

#include <math.h>

#include "tests/compute/reference.h"

START_TEST(multiplies_a_known_pair) {
    MatmulCase matmul = matmul_of(tensor_filled(PAIRINGS[_i].a, SHAPE(2, 2), 0),
                                  tensor_filled(PAIRINGS[_i].b, SHAPE(2, 2), 0));
    for (int i = 0; i < 4; i++) {
        tensor_set(matmul.a, i, 1 + i);
        tensor_set(matmul.b, i, 5 + i);
    }
    const double answer[] = {19, 22, 43, 50};
    Tensor *result = matmul_run(engines[0], &matmul, false, GUARD_END);
    for (size_t i = 0; i < COUNT_OF(answer); i++)
        ck_assert_double_eq(reference_value(result, i), answer[i]);
    tensor_release(result);
    matmul_check(matmul);
}
END_TEST

START_TEST(scales_and_adds_a_broadcast_c) {
    Random random = {_i};
    const Shape addends[] = {SCALAR,       SHAPE(1),      SHAPE(37),      SHAPE(1, 37),
                             SHAPE(17, 1), SHAPE(17, 37), SHAPE(2, 1, 1), SHAPE(2, 17, 37)};
    const DType dtypes[] = {DTYPE_FP32, DTYPE_FP16, DTYPE_BF16};
    const double factors[][2] = {{1, 1}, {-0.5, 1}, {1, 3}, {0.1, -0.7}, {0, 2}};
    for (size_t shape = 0; shape < COUNT_OF(addends); shape++)
        for (size_t i = 0; i < COUNT_OF(factors); i++) {
            MatmulCase matmul =
                matmul_shaped(&random, PAIRINGS[_i], SHAPE(2, 17, 9), SHAPE(9, 37), 0);
            matmul.c = tensor_random(&random, dtypes[i % COUNT_OF(dtypes)], addends[shape]);
            matmul.alpha = factors[i][0];
            matmul.beta = factors[i][1];
            matmul_check(matmul);
        }
}
END_TEST

START_TEST(ignores_c_when_beta_is_zero) {
    Random random = {_i};
    MatmulCase matmul = matmul_random(&random, PAIRINGS[_i], 5, 19, 7, 0);
    matmul.c = tensor_filled(DTYPE_FP32, SHAPE(5, 19), NAN);
    matmul.beta = 0;
    matmul_check(matmul);
}
END_TEST

START_TEST(rounds_once_to_the_target) {
    Random random = {_i};
    const DType targets[] = {DTYPE_FP32, DTYPE_FP16,  DTYPE_BF16,
                             DTYPE_INT8, DTYPE_UINT8, DTYPE_INT32};
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        MatmulCase matmul = matmul_random(&random, PAIRINGS[_i], 15, 35, 70, 0);
        matmul.to = targets[i];
        matmul_check(matmul);
    }
}
END_TEST

START_TEST(broadcasts_batch_dimensions) {
    Random random = {_i};
    const Shape shapes[][2] = {
        {SHAPE(3, 4, 5), SHAPE(5, 18)},
        {SHAPE(4, 5), SHAPE(3, 5, 18)},
        {SHAPE(3, 15, 5), SHAPE(3, 5, 18)},
        {SHAPE(2, 1, 4, 5), SHAPE(3, 5, 6)},
        {SHAPE(2, 3, 4, 5), SHAPE(2, 1, 5, 6)},
        {SHAPE(1, 1, 4, 5), SHAPE(1, 5, 6)},
        {SHAPE(300, 1, 2), SHAPE(300, 2, 1)},
        {SHAPE(2, 1, 2, 1, 2, 1, 3, 2), SHAPE(2, 1, 2, 1, 2, 2, 3)},
        {SHAPE(0, 4, 5), SHAPE(1, 5, 6)},
        {SHAPE(4, 5), SHAPE(2, 0, 5, 6)},
    };
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        for (unsigned layout = 0; layout < LAYOUT_COUNT; layout++)
            matmul_check(matmul_shaped(&random, PAIRINGS[_i], shapes[i][0], shapes[i][1], layout));
}
END_TEST

START_TEST(takes_vectors_as_numpy_does) {
    Random random = {_i};
    const Shape shapes[][3] = {
        {SHAPE(21), SHAPE(21), SCALAR},
        {SHAPE(21), SHAPE(21, 19), SHAPE(19)},
        {SHAPE(19, 21), SHAPE(21), SHAPE(19)},
        {SHAPE(21), SHAPE(3, 21, 19), SHAPE(3, 1)},
        {SHAPE(3, 19, 21), SHAPE(21), SHAPE(3, 1)},
        {SHAPE(0), SHAPE(0), SCALAR},
    };
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        for (int with_c = 0; with_c < 2; with_c++) {
            MatmulCase matmul = matmul_shaped(&random, PAIRINGS[_i], shapes[i][0], shapes[i][1], 0);
            matmul.c = with_c ? tensor_random(&random, DTYPE_FP32, shapes[i][2]) : NULL;
            matmul_check(matmul);
        }
}
END_TEST

START_TEST(takes_empty_operands) {
    Random random = {_i};
    // Each of the low three bits empties one dimension.
    for (unsigned empty = 1; empty < 8; empty++)
        for (unsigned layout = 0; layout < LAYOUT_COUNT; layout++) {
            size_t m = empty & 1 ? 0 : 15, n = empty & 2 ? 0 : 33, k = empty & 4 ? 0 : 6;
            matmul_check(matmul_random(&random, PAIRINGS[_i], m, n, k, layout));

            MatmulCase matmul = matmul_random(&random, PAIRINGS[_i], m, n, k, layout);
            matmul.c = tensor_random(&random, DTYPE_FP32, SHAPE(n));
            matmul.beta = 2;
            matmul_check(matmul);
        }
}
END_TEST

// A kernel that pads with zeros instead of stopping would carry these into their neighbours.
START_TEST(keeps_nan_and_infinity_in_their_row_and_column) {
    Random random = {_i};
    const double poisons[] = {NAN, INFINITY, -INFINITY};
    const size_t sizes[][3] = {{2, 3, 1}, {3, 17, 5}, {15, 33, 31}, {29, 70, 131}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        for (size_t poison = 0; poison < COUNT_OF(poisons); poison++)
            for (unsigned layout = 0; layout < LAYOUT_COUNT; layout++) {
                MatmulCase matmul = matmul_random(&random, PAIRINGS[_i], sizes[i][0], sizes[i][1],
                                                  sizes[i][2], layout);
                // The start of the last row, which follows the end of another in memory.
                Tensor *operands[] = {matmul.a, matmul.b};
                for (size_t j = 0; j < COUNT_OF(operands); j++) {
                    const Shape *shape = &operands[j]->shape;
                    tensor_set(operands[j], shape_count(shape) - shape->dims[1], poisons[poison]);
                }
                matmul_check(matmul);
            }
}
END_TEST

START_TEST(keeps_fp16_subnormals_and_sums_beyond_fp16) {
    const double factors[][2] = {{0x1p-24, 1024}, {1024, 0x1p-24}, {65504, 65504}};
    for (size_t i = 0; i < COUNT_OF(factors); i++)
        for (int widened = 0; widened < 2; widened++) {
            MatmulCase matmul = matmul_of(tensor_filled(DTYPE_FP16, SHAPE(3, 8), factors[i][0]),
                                          tensor_filled(DTYPE_FP16, SHAPE(8, 17), factors[i][1]));
            matmul.to = widened ? DTYPE_FP32 : DTYPE_NONE;
            matmul_check(matmul);
        }
}
END_TEST

// 33,025 products of 255 * 255 are the most that int32 holds.
START_TEST(sums_extreme_integers_exactly) {
    const size_t depths[] = {2, 67, 33025, 33026, 70001};
    for (size_t i = 0; i < COUNT_OF(depths); i++) {
        size_t k = depths[i];
        MatmulCase matmul = matmul_of(tensor_filled(PAIRINGS[_i].a, SHAPE(2, k), INFINITY),
                                      tensor_filled(PAIRINGS[_i].b, SHAPE(k, 2), INFINITY));
        // Infinities clamp, so the four results pair each operand's lowest and highest value.
        for (size_t depth = 0; depth < k; depth++) {
            tensor_set(matmul.a, depth, -INFINITY);
            tensor_set(matmul.b, depth * 2, -INFINITY);
        }
        matmul_check(matmul);
    }
}
END_TEST

START_TEST(adds_an_integer_c_exactly) {
    Random random = {_i};
    MatmulCase matmul = matmul_random(&random, PAIRINGS[_i], 9, 35, 50, 0);
    matmul.c = tensor_filled(DTYPE_INT32, SHAPE(35), 0);
    // Odd and above 2^24, so a trip through fp32 would show.
    for (int column = 0; column < 35; column++)
        tensor_set(matmul.c, column, (1 << 30) + 2 * column + 1);
    matmul_check(matmul);
}
END_TEST

SUITE(matmul) {
    use_engines(tests);
    tcase_add_loop_test(tests, multiplies_a_known_pair, 0, PAIRING_COUNT);
    tcase_add_loop_test(tests, scales_and_adds_a_broadcast_c, 0, PAIRING_COUNT);
    tcase_add_loop_test(tests, ignores_c_when_beta_is_zero, 0, PAIRING_COUNT);
    tcase_add_loop_test(tests, rounds_once_to_the_target, 0, PAIRING_COUNT);
    tcase_add_loop_test(tests, broadcasts_batch_dimensions, 0, PAIRING_COUNT);
    tcase_add_loop_test(tests, takes_vectors_as_numpy_does, 0, PAIRING_COUNT);
    tcase_add_loop_test(tests, takes_empty_operands, 0, PAIRING_COUNT);
    tcase_add_loop_test(tests, keeps_nan_and_infinity_in_their_row_and_column, 0,
                        FLOAT_PAIRING_COUNT);
    tcase_add_test(tests, keeps_fp16_subnormals_and_sums_beyond_fp16);
    tcase_add_loop_test(tests, sums_extreme_integers_exactly, FLOAT_PAIRING_COUNT,
                        PLAIN_PAIRING_COUNT);
    tcase_add_loop_test(tests, adds_an_integer_c_exactly, FLOAT_PAIRING_COUNT, PLAIN_PAIRING_COUNT);
}
