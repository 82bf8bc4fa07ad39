// Numbers as text, checked against the C library and against exact midpoints.
#include "tests/proto/support.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compute/base/checked.h"
#include "compute/tensor/number.h"
#include "proto/text/decimal.h"

static Decimal parse(const char *text) {
    return decimal_read(text, text + strlen(text));
}

static uint64_t read_float(DType dtype, const char *text) {
    Decimal decimal = parse(text);
    Rounded value = decimal_round(&decimal);
    return code_from_double(dtype, dtype == DTYPE_FP64 ? value.nearest : value.odd);
}

static void expect_code(DType dtype, const char *text, uint64_t code) {
    if (read_float(dtype, text) != code)
        ck_abort_msg("%s read as the wrong %s", text, dtype_name(dtype));
}

static void check_against_libc(const char *text) {
    expect_code(DTYPE_FP64, text, code_from_double(DTYPE_FP64, strtod(text, NULL)));
    expect_code(DTYPE_FP32, text, code_from_double(DTYPE_FP32, strtof(text, NULL)));
}

START_TEST(reads_as_libc_does) {
    static const char *const EDGES[] = {
        "0",
        "-0",
        "0e999999999999999999999",
        "1e999999999999999999999",
        "1e-999999999999999999999",
        "4.9e-324",
        "2.4703282292062327e-324",
        "2.4703282292062328e-324",
        "1.7976931348623159e308",
        "2.2250738585072011e-308",
        "9007199254740993",
        "9007199254740993.0000000001",
        "1e23",
        "18446744073709551615",
        "18446744073709551616",
        "184467440737095516160001",
        "0.5",
        "1E+2",
        "16777217.000000001",
        "3.4028235677973366e38",
        "7.038531e-26",
        "18446744073709551615e288",
    };
    for (size_t i = 0; i < COUNT_OF(EDGES); i++)
        check_against_libc(EDGES[i]);
    Random random = {4};
    for (int round = 0; round < 100000; round++) {
        char text[80];
        unsigned long long digits = random_bits(&random) >> random_below(&random, 64);
        int reach = round % 2 ? 350 : 30;
        snprintf(text, sizeof text, "%llu.%0*de%d", digits, 1 + round % 3, round % 5 * 125,
                 (int)random_below(&random, 2 * reach) - reach);
        check_against_libc(text);
    }
}
END_TEST

static int significant_digits(const char *text) {
    uint64_t digits = parse(text).digits;
    while (digits % 10 == 0)
        digits /= 10;
    return snprintf(NULL, 0, "%llu", (unsigned long long)digits);
}

static void check_shortest(DType dtype, uint64_t code) {
    double value = code_to_double(dtype, code);
    if (!isfinite(value))
        return;
    char text[DECIMAL_SIZE], other[2 * DECIMAL_SIZE];
    char *end = decimal_write(text, dtype, code);
    *end = '\0';
    if (decimal_skip(text, end) != end)
        ck_abort_msg("%s is not JSON", text);
    expect_code(dtype, text, code);
    if (value == 0)
        return;
    int digits = significant_digits(text);
    snprintf(other, sizeof other, "%.*e", digits - 1, value);
    if (read_float(dtype, other) == code && strtod(other, NULL) != strtod(text, NULL))
        ck_abort_msg("%s: %s is closer than %s", dtype_name(dtype), other, text);
    // Any shorter text that worked would be one of the two beside ours.
    Decimal shorter = parse(text);
    for (; shorter.digits % 10 == 0; shorter.digits /= 10)
        shorter.exponent++;
    for (int up = 0; digits > 1 && up < 2; up++) {
        snprintf(other, sizeof other, "%s%llue%d", value < 0 ? "-" : "",
                 (unsigned long long)shorter.digits / 10 + up, (int)shorter.exponent + 1);
        if (read_float(dtype, other) == code)
            ck_abort_msg("%s: %s is shorter than %s", dtype_name(dtype), other, text);
    }
}

START_TEST(floats_are_written_shortest_and_read_back) {
    DType dtype = _i;
    unsigned bits = dtype_bits(dtype), fraction_bits = DTYPES[dtype].fraction_bits;
    Random random = {5};
    for (uint64_t i = 0; i < 1U << size_min(bits, 16); i++)
        check_shortest(dtype, bits <= 16 ? i : random_bits(&random) >> (64 - bits));
    for (uint64_t binade = 1; binade < 1U << (bits - 1 - fraction_bits); binade++) {
        check_shortest(dtype, binade);
        for (int step = -1; step <= 1; step++)
            check_shortest(dtype, (binade << fraction_bits) + step);
    }
}
END_TEST

// Text a hair off a midpoint becomes the midpoint itself in fp64.
static void check_midpoint(DType dtype, uint64_t code) {
    double middle = (code_to_double(dtype, code) + code_to_double(dtype, code + 1)) / 2;
    if (!isfinite(middle))
        return;
    char text[200];
    snprintf(text, sizeof text, "%.160e", middle);
    expect_code(dtype, text, code + (code & 1));
    char *last = strchr(text, 'e') - 1;
    *last = '1';
    expect_code(dtype, text, code + 1);
    for (*last = '0'; *last == '0' || *last == '.'; last--)
        *last = *last == '.' ? '.' : '9';
    --*last;
    expect_code(dtype, text, code);
}

START_TEST(midpoints_round_once) {
    Random random = {6};
    for (int round = 0; round < 5000; round++)
        check_midpoint(_i, random_below(&random, (1U << (dtype_bits(_i) - 1)) - 1));
}
END_TEST

START_TEST(far_digits_decide) {
    expect_code(DTYPE_FP16, "2049.0000000000001", 0x6801);
    expect_code(DTYPE_FP16, "2050.9999999999999", 0x6801);
    char text[3000];
    snprintf(text, sizeof text, "2049.%02000d", 1);
    expect_code(DTYPE_FP16, text, 0x6801);
    snprintf(text, sizeof text, "9007199254740993.%02000d", 1);
    check_against_libc(text);
    snprintf(text, sizeof text, "0.%02000de2000", 15);
    check_against_libc(text);
}
END_TEST

START_TEST(integers_are_exact_or_refused) {
    static const struct {
        DType dtype;
        const char *text, *written;
    } CASES[] = {
        {DTYPE_UINT64, "18446744073709551615", "18446744073709551615"},
        {DTYPE_UINT64, "1.8446744073709551615000e19", "18446744073709551615"},
        {DTYPE_UINT64, "18446744073709551616", NULL},
        {DTYPE_UINT64, "18446744073709551620", NULL},
        {DTYPE_UINT64, "-1", NULL},
        {DTYPE_UINT64, "-0.0", "0"},
        {DTYPE_INT64, "-9223372036854775808", "-9223372036854775808"},
        {DTYPE_INT64, "-9223372036854775809", NULL},
        {DTYPE_INT64, "9223372036854775808", NULL},
        {DTYPE_INT64, "9007199254740993", "9007199254740993"},
        {DTYPE_INT32, "12.000000000000000000000000", "12"},
        {DTYPE_INT32, "12.000000000000000000000001", NULL},
        {DTYPE_INT32, "1.5e3", "1500"},
        {DTYPE_INT32, "1e-99999999999", NULL},
        {DTYPE_INT32, "1e99999999999", NULL},
        {DTYPE_INT32, "0e99999999999", "0"},
        {DTYPE_INT4, "-8", "-8"},
        {DTYPE_INT4, "8", NULL},
        {DTYPE_BOOL, "1", "true"},
        {DTYPE_BOOL, "2", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        Decimal decimal = parse(CASES[i].text);
        uint64_t code;
        char text[DECIMAL_SIZE] = "";
        bool fits = decimal_to_integer(&decimal, CASES[i].dtype, &code);
        if (fits)
            decimal_write(text, CASES[i].dtype, code);
        ck_assert_pstr_eq(fits ? text : NULL, CASES[i].written);
    }
}
END_TEST

SUITE(decimal) {
    tcase_add_test(tests, reads_as_libc_does);
    // The last float, fp8e8m0, is written and read as fp32.
    tcase_add_loop_test(tests, floats_are_written_shortest_and_read_back, DTYPE_FP64,
                        DTYPE_FP8E8M0);
    tcase_add_loop_test(tests, midpoints_round_once, DTYPE_FP32, DTYPE_FP8E8M0);
    tcase_add_test(tests, far_digits_decide);
    tcase_add_test(tests, integers_are_exact_or_refused);
}
