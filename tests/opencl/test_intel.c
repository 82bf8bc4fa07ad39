// The bodies for Intel's matrix instructions, beside the reference.
#include "tests/compute/matmul.h"

#include <stdio.h>
#include <string.h>

static const size_t ROWS[] = {1, 8, 9, 35};

static bool device_has(const char *text) {
    return strstr(engine_info(engines[0])->gpu_description, text);
}

static bool is_skipped(void) {
    return !device_has("Intel's matrix") && puts("SKIPPED: the device lacks Intel's instructions");
}

START_TEST(multiplies_dense_operands) {
    if (is_skipped())
        return;
    static const Pairing PAIRINGS[] = {{DTYPE_FP16, DTYPE_FP16},  {DTYPE_BF16, DTYPE_BF16},
                                       {DTYPE_INT8, DTYPE_INT8},  {DTYPE_INT8, DTYPE_UINT8},
                                       {DTYPE_UINT8, DTYPE_INT8}, {DTYPE_UINT8, DTYPE_UINT8},
                                       {DTYPE_INT8, DTYPE_UINT2}};
    static const size_t DEPTHS[] = {0, 1, 15, 32, 67, 130};
    Random random = {_i};
    for (size_t i = 0; i < COUNT_OF(DEPTHS) * COUNT_OF(ROWS); i++) {
        size_t columns = 8 * (1 + random_below(&random, 4)) - i % 2;
        MatmulCase matmul = matmul_random(&random, PAIRINGS[_i], ROWS[i / COUNT_OF(DEPTHS)],
                                          columns, DEPTHS[i % COUNT_OF(DEPTHS)], i % LAYOUT_COUNT);
        matmul.c = i % 3 ? tensor_random(&random, PAIRINGS[_i].a, SHAPE(columns)) : NULL;
        matmul.kernel = " intel";
        matmul_check(matmul);
    }
}
END_TEST

START_TEST(multiplies_rounded_rows_by_codes) {
    if (is_skipped())
        return;
    static const DType CODES[] = {DTYPE_INT8,  DTYPE_UINT8, DTYPE_INT4,
                                  DTYPE_UINT4, DTYPE_INT2,  DTYPE_UINT2};
    static const DType FLOATS[] = {DTYPE_FP32, DTYPE_FP16, DTYPE_BF16};
    static const size_t BLOCKS[] = {32, 96, 128, 1000};
    bool is_narrow = dtype_bits(CODES[_i]) < 8 && device_has("2 bits");
    Random random = {_i};
    for (size_t i = 0; i < COUNT_OF(BLOCKS) * COUNT_OF(ROWS); i++) {
        size_t block = BLOCKS[i % COUNT_OF(BLOCKS)], columns = 1 + random_below(&random, 40);
        size_t depth = 1 + random_below(&random, 300);
        MatmulCase matmul = matmul_random(&random, (Pairing){FLOATS[i % 3], CODES[_i]},
                                          ROWS[i / COUNT_OF(BLOCKS)], columns, depth, 0);
        Shape entries = SHAPE(ceil_div(depth, block), columns);
        tensor_quantised(matmul.b,
                         spec_of(tensor_between(&random, DTYPE_FP32, entries, 0.1, 2),
                                 tensor_random(&random, CODES[_i], entries), SHAPE(block, 1)));
        matmul.precision = PRECISION_INT8;
        matmul.kernel = is_narrow ? " intel_narrow" : " intel";
        matmul_check(matmul);
    }
}
END_TEST

SUITE(intel) {
    use_engines(tests);
    tcase_add_loop_test(tests, multiplies_dense_operands, 0, 7);
    tcase_add_loop_test(tests, multiplies_rounded_rows_by_codes, 0, 6);
}
