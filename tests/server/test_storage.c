// Conversions, appends and the data directory, with JSON bodies. tests/interop sends real files.
#include "tests/server/harness.h"

#include "server/store/conversion.h"
#include "tests/support/directory.h"

START_TEST(a_conversion_outlasts_a_restart) {
    const char *directory = make_directory();
    for (int run = 0; run < 3; run++) {
        server_start(ARGUMENTS("--data-dir", directory));
        await_output("ready");
        if (run == 0)
            expect_member(ask("PUT", "/v1/tensors/w?normalize=l2&quantize=int8", "[[0,5]]"),
                          "dtype", "'int8'");
        char index[] = {(char)('1' + run), '\0'};
        expect_member(ask("POST", "/v1/tensors/w/rows", "[-2,0]"), "first_index", index);
        if (run == 2) {
            expect_member(ask("GET", "/v1/tensors/w?encoding=json", NULL), "data",
                          "[[0,127],[-127,0],[-127,0],[-127,0]]");
            ck_assert_double_eq(metric("gemmd_stored_bytes"), 4 * (2 + 4));
        }
        server_stop();
    }
    remove_directory(directory);
}
END_TEST

START_TEST(bare_rows_take_the_dtype_of_a_float_tensor) {
    server_start(NULL);
    expect_member(ask("PUT", "/v1/tensors/w", "{'dtype':'fp64','data':[[0.3]]}"), "bytes", "8");
    expect_member(ask("POST", "/v1/tensors/w/rows", "[[0.1]]"), "shape", "[2,1]");
    expect_error(ask("POST", "/v1/tensors/w/rows", "{'dtype':'fp16','data':[[1]]}"), 400,
                 "shape_mismatch");
    expect_member(ask("GET", "/v1/tensors/w?encoding=json", NULL), "data", "[[0.3],[0.1]]");
    server_stop();
}
END_TEST

START_TEST(a_name_is_not_found_by_its_prefix) {
    server_start(NULL);
    expect_member(ask("PUT", "/v1/tensors/w.1", "[1]"), "name", "'w.1'");
    expect_error(ask("GET", "/v1/tensors/w", NULL), 404, "not_found");
    expect_member(ask("PUT", "/v1/tensors/w", "[2]"), "name", "'w'");
    expect_error(ask("GET", "/v1/tensors/w/1", NULL), 404, "not_found");
    expect_error(ask("DELETE", "/v1/tensors/w/1", NULL), 404, "not_found");
    ck_assert_double_eq(metric("gemmd_stored_tensors"), 2);
    server_stop();
}
END_TEST

static const struct {
    const char *text, *block; // NULL if it is refused
} BLOCKS[] = {
    {"128", "[128]"},
    {"1,128", "[1,128]"},
    {"[1, 32]", "[1,32]"},
    {"", NULL},
    {"1,", NULL},
    {"[1,2", NULL},
    {"1x32", NULL},
    {"-1", NULL},
    {"99999999999999999999", NULL},
    {"1,1,1,1,1,1,1,1,1", NULL},
};

START_TEST(blocks_are_read_strictly) {
    const char *values[CONVERSION_SETTING_COUNT] = {
        [SETTING_QUANTIZE] = "int4", [SETTING_BLOCK] = BLOCKS[_i].text};
    Conversion conversion;
    Error error;
    ck_assert_int_eq(conversion_read(values, &conversion, &error), BLOCKS[_i].block != NULL);
    ShapeText block = shape_text(&conversion.block);
    if (BLOCKS[_i].block)
        ck_assert_str_eq(block.text, BLOCKS[_i].block);
    else
        ck_assert_str_eq(error.field, "block");
}
END_TEST

SUITE(storage) {
    tcase_add_test(tests, a_conversion_outlasts_a_restart);
    tcase_add_test(tests, bare_rows_take_the_dtype_of_a_float_tensor);
    tcase_add_test(tests, a_name_is_not_found_by_its_prefix);
    tcase_add_loop_test(tests, blocks_are_read_strictly, 0, COUNT_OF(BLOCKS));
}
