// Sizes on both sides of every edge at which the engine changes kernel, tile, block or pass.
#include "tests/compute/matmul.h"

// Panels are 16 columns wide, and a tile is 1, 2 or 4 panels by up to 14 rows.
START_TEST(covers_every_tile_height_and_width) {
    Random random = {_i};
    const size_t widths[] = {1, 16, 17, 32, 47, 64, 65, 113};
    for (size_t m = 1; m <= 29; m++)
        for (size_t i = 0; i < COUNT_OF(widths); i++)
            matmul_check(matmul_random(&random, PAIRINGS[_i], m, widths[i], 9, 0));
}
END_TEST

START_TEST(covers_every_column_tail) {
    Random random = {_i};
    for (size_t n = 1; n <= 66; n++) {
        matmul_check(matmul_random(&random, PAIRINGS[_i], 1, n, 5, 0));
        matmul_check(matmul_random(&random, PAIRINGS[_i], 15, n, 5, TRANS_A | TRANS_B));
    }
}
END_TEST

START_TEST(covers_every_depth_tail) {
    Random random = {_i};
    for (size_t k = 1; k <= 66; k++) {
        matmul_check(matmul_random(&random, PAIRINGS[_i], 2, 17, k, TRANS_B));
        matmul_check(matmul_random(&random, PAIRINGS[_i], 17, 17, k, TRANS_A));
    }
}
END_TEST

START_TEST(crosses_depth_blocks) {
    Random random = {_i};
    for (size_t block = 128; block <= 2048; block *= 2)
        for (size_t k = block - 1; k <= block + 1; k++) {
            matmul_check(matmul_random(&random, PAIRINGS[_i], 1, 65, k, 0));
            matmul_check(matmul_random(&random, PAIRINGS[_i], 15, 18, k, k % LAYOUT_COUNT));
        }
}
END_TEST

START_TEST(crosses_depth_passes) {
    Random random = {_i};
    const size_t depths[] = {32767, 32768, 32769, 65538};
    for (size_t i = 0; i < COUNT_OF(depths); i++) {
        MatmulCase matmul = matmul_random(&random, PAIRINGS[_i], 3, 2, depths[i], i % LAYOUT_COUNT);
        // It must be added once, not in every pass.
        matmul.c = tensor_filled(DTYPE_INT8, SHAPE(2), 100);
        matmul_check(matmul);
    }
}
END_TEST

START_TEST(crosses_row_and_column_blocks) {
    Random random = {_i};
    const size_t sizes[][3] = {{1201, 19, 20}, {3, 2100, 20}, {301, 530, 6}, {130, 140, 530}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        size_t m = sizes[i][0], n = sizes[i][1], k = sizes[i][2];
        MatmulCase matmul = matmul_random(&random, PAIRINGS[_i], m, n, k, (_i + i) % LAYOUT_COUNT);
        matmul.c = tensor_random(&random, DTYPE_INT8, i % 2 ? SHAPE(n) : SHAPE(m, 1));
        matmul_check(matmul);
    }
}
END_TEST

// Small sizes are as likely as large ones.
static size_t random_size(Random *random, size_t largest_power) {
    return 1 + random_below(random, (size_t)2 << random_below(random, largest_power));
}

START_TEST(multiplies_random_shapes) {
    Random random = {_i};
    for (int round = 0; round < 30; round++) {
        size_t m = random_size(&random, 7), n = random_size(&random, 8);
        size_t k = random_size(&random, 9);
        unsigned layout = random_below(&random, LAYOUT_COUNT);
        MatmulCase matmul = matmul_random(&random, PAIRINGS[_i], m, n, k, layout);
        if (round % 3 == 0) {
            matmul.c = tensor_random(&random, DTYPE_FP32, SHAPE(m, n));
            matmul.alpha = random_unit(&random);
            matmul.beta = random_unit(&random);
        }
        matmul_check(matmul);
    }
}
END_TEST

SUITE(tiles) {
    use_engines(tests);
    tcase_add_loop_test(tests, covers_every_tile_height_and_width, 0, PLAIN_PAIRING_COUNT);
    tcase_add_loop_test(tests, covers_every_column_tail, 0, PLAIN_PAIRING_COUNT);
    tcase_add_loop_test(tests, covers_every_depth_tail, 0, PLAIN_PAIRING_COUNT);
    tcase_add_loop_test(tests, crosses_depth_blocks, 0, PLAIN_PAIRING_COUNT);
    tcase_add_loop_test(tests, crosses_depth_passes, 0, PLAIN_PAIRING_COUNT);
    tcase_add_loop_test(tests, crosses_row_and_column_blocks, 0, PLAIN_PAIRING_COUNT);
    tcase_add_loop_test(tests, multiplies_random_shapes, 0, PAIRING_COUNT);
}
