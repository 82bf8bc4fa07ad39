// Casts, by the engine's kernels and by the single-value functions that define them.
#include "tests/compute/engines.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "compute/tensor/number.h"
#include "tests/compute/reference.h"

static void check_values(const char *who, const Tensor *input, const Tensor *result,
                         const Exact *expected) {
    for (size_t i = 0, count = shape_count(&input->shape); i < count; i++)
        if (!same_value(reference_exact(result, i), expected[i]))
            ck_abort_msg("%s: value %zu of %s, %La, becomes %La in %s, not %La", who, i,
                         tensor_text(input).text, reference_exact(input, i),
                         reference_exact(result, i), dtype_name(result->dtype), expected[i]);
}

static void check_target(const Tensor *input, Target to, GuardSide side) {
    size_t count = shape_count(&input->shape);
    DType from = input->dtype;
    Exact *expected = calloc(count + 1, sizeof *expected);
    Tensor *checked = tensor_filled(to.dtype, input->shape, 0);
    for (size_t i = 0; i < count; i++) {
        Exact value = reference_exact(input, i);
        expected[i] =
            to.overflows ? reference_round(to.dtype, value) : reference_cast(to.dtype, from, value);
        code_store(to.dtype, checked->data, i,
                   code_convert(to.dtype, from, code_load(from, input->data, i)));
    }
    // code_convert leaves saturating to its callers.
    if (to.overflows || !dtype_is_float(to.dtype) || dtype_bits(to.dtype) > 8)
        check_values("code_convert", input, checked, expected);
    else
        check_target(input, (Target){to.dtype, .overflows = true}, side);

    Tensor *guarded = tensor_guarded(input, side);
    for (size_t e = 0; e < engine_count; e++) {
        StepJob job = job_from(guarded, "x");
        job.list.to = to;
        Tensor *result = job_run(engines[e], job);
        if (result->dtype != to.dtype || !shape_equal(&result->shape, &input->shape))
            ck_abort_msg("%s became %s", tensor_text(input).text, tensor_text(result).text);
        if (e == 0 || !tensor_identical(result, checked))
            check_values(engine_name(engines[e]), input, result, expected);
        tensor_release(checked);
        checked = result;
    }
    tensor_release(checked);
    tensor_release(guarded);
    free(expected);
}

// Both release the input.
static void check_cast(Tensor *input, DType to) {
    check_target(input, (Target){.dtype = to}, GUARD_END);
    tensor_release(input);
}

static void check_casts_to_all(Tensor *input, GuardSide side) {
    for (int to = FIRST_DTYPE; to < DTYPE_COUNT; to++)
        check_target(input, (Target){.dtype = to}, side);
    tensor_release(input);
}

START_TEST(reference_knows_published_values) {
    ck_assert_double_eq(reference_decode(DTYPE_FP16, 0x3C00), 1);
    ck_assert_double_eq(reference_decode(DTYPE_FP16, 0xFBFF), -65504);
    ck_assert_double_eq(reference_decode(DTYPE_FP16, 0x0001), 0x1p-24);
    ck_assert_double_eq(reference_decode(DTYPE_BF16, 0x4049), 3.140625);
    ck_assert_double_eq(reference_decode(DTYPE_FP32, 0x7F7FFFFF), FLT_MAX);
    ck_assert_double_eq(reference_decode(DTYPE_FP8E4M3, 0x7E), 448);
    ck_assert_double_nan(reference_decode(DTYPE_FP8E4M3, 0x7F));
    ck_assert_double_eq(reference_decode(DTYPE_FP8E5M2, 0x01), 0x1p-16);
    ck_assert_ldouble_eq(reference_round(DTYPE_FP16, 2049), 2048);
    ck_assert_ldouble_eq(reference_round(DTYPE_FP16, 2051), 2052);
    ck_assert_ldouble_eq(reference_round(DTYPE_FP16, 65519), 65504);
    ck_assert_ldouble_infinite(reference_round(DTYPE_FP16, 65520));
    ck_assert_ldouble_eq(reference_cast(DTYPE_FP8E4M3, DTYPE_FP32, 1000), 448);
    ck_assert_ldouble_eq(reference_cast(DTYPE_INT8, DTYPE_FP32, 200), 127);
    ck_assert_ldouble_eq(reference_cast(DTYPE_INT8, DTYPE_UINT8, 200), -56);
}
END_TEST

static const DType NARROW[] = {DTYPE_FP16,        DTYPE_BF16,        DTYPE_FP8E4M3, DTYPE_FP8E5M2,
                               DTYPE_FP8E4M3FNUZ, DTYPE_FP8E5M2FNUZ, DTYPE_FP4E2M1, DTYPE_FP8E8M0,
                               DTYPE_INT16,       DTYPE_INT8,        DTYPE_INT4,    DTYPE_INT2,
                               DTYPE_UINT16,      DTYPE_UINT8,       DTYPE_UINT4,   DTYPE_UINT2,
                               DTYPE_BOOL};
enum { NARROW_FLOAT_COUNT = 7 }; // that round to nearest

START_TEST(casts_every_narrow_value) {
    DType from = NARROW[_i];
    size_t count = (size_t)1 << dtype_bits(from);
    Tensor *input = tensor_filled(from, SHAPE(count), 0);
    for (size_t code = 0; code < count; code++) {
        code_store(from, input->data, code, code);
        if (!same_value(code_to_double(from, code), reference_decode(from, code)))
            ck_abort_msg("code_to_double misreads %s %#zx", dtype_name(from), code);
    }
    check_casts_to_all(input, GUARD_END);
}
END_TEST

// From fp64 the neighbours are closer than fp32 can tell, so rounding twice would go wrong.
START_TEST(rounds_around_every_midpoint) {
    DType to = NARROW[_i / 2], from = _i % 2 ? DTYPE_FP64 : DTYPE_FP32;
    size_t finite = code_from_double(to, dtype_largest(to)) + 1;
    Tensor *input = tensor_filled(from, SHAPE(finite, 6), 0);
    for (size_t code = 0; code < finite; code++) {
        // Above the largest value, the gap is as wide as the one below it.
        size_t lower = code + 1 < finite ? code : code - 1;
        double gap = reference_decode(to, lower + 1) - reference_decode(to, lower);
        double middle = reference_decode(to, code) + gap / 2;
        for (size_t i = 0; i < 6; i++)
            code_store(from, input->data, code * 6 + i,
                       code_from_double(from, i < 3 ? middle : -middle) + i % 3 - 1);
    }
    check_cast(input, to);
}
END_TEST

START_TEST(rounds_up_around_every_power_of_two) {
    DType from = _i ? DTYPE_FP64 : DTYPE_FP32;
    Tensor *input = tensor_filled(from, SHAPE(260, 3), 0);
    for (int i = 0; i < 260 * 3; i++)
        code_store(from, input->data, i, code_from_double(from, ldexp(1, i / 3 - 131)) + i % 3 - 1);
    check_cast(input, DTYPE_FP8E8M0);
}
END_TEST

// A power of two, half a last place of some float, and one more or less.
START_TEST(rounds_wide_integers_once) {
    const DType wide[] = {DTYPE_INT32, DTYPE_UINT32, DTYPE_INT64, DTYPE_UINT64};
    Tensor *input = tensor_filled(wide[_i], SHAPE(64, 64, 6), 0);
    for (size_t i = 0; i < shape_count(&input->shape); i++) {
        uint64_t code = (1ULL << i / 6 / 64) + (1ULL << i / 6 % 64) + i % 3 - 1;
        code_store(input->dtype, input->data, i, i % 6 < 3 ? code : -code);
    }
    check_casts_to_all(input, GUARD_END);
}
END_TEST

START_TEST(casts_values_at_the_limits) {
    const double limits[] = {0, 0.5, 0.99, 1.5, 127, 127.5, 128, 129, 255, 255.9, 256, 65504, 65519,
                             65520, 0x1p31, 1e10, FLT_MAX, FLT_MIN, NAN, FLT_TRUE_MIN, INFINITY,
                             0x1p31 - 128, 0x1p31 - 0.5, 0x1p32, 0x1p32 - 0.5, 0x1p63,
                             0x1p63 - 1024, 0x1p64, 0x1p64 - 2048, DBL_MAX, DBL_TRUE_MIN, 7.9, 8,
                             15.5, 16, 464, 465, 61440,
                             // As int32, this rounds the wrong way if it passes through fp32.
                             0x1p30 + 0x1p22 + 1};
    Tensor *input = tensor_filled(_i, SHAPE(COUNT_OF(limits), 2), 0);
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        tensor_set(input, 2 * i, limits[i]);
        tensor_set(input, 2 * i + 1, -limits[i]);
    }
    check_casts_to_all(input, GUARD_END);
}
END_TEST

// Cutting off its low bits would leave an infinity.
START_TEST(keeps_a_nan_with_a_small_payload) {
    Tensor *input = tensor_filled(DTYPE_FP32, SHAPE(35), 0);
    for (size_t i = 0; i < 35; i++)
        code_store(DTYPE_FP32, input->data, i, i % 2 ? 0x7F800001 : 0xFFFFFFFF);
    check_casts_to_all(input, GUARD_END);
}
END_TEST

START_TEST(casts_every_tail_length) {
    Random random = {_i};
    for (size_t count = 0; count <= 130; count++)
        check_casts_to_all(tensor_any_bits(&random, _i, SHAPE(count)), GUARD_END);
    check_casts_to_all(tensor_any_bits(&random, _i, SHAPE(7, 3)), GUARD_START);
    check_casts_to_all(tensor_any_bits(&random, _i, SHAPE(2, 0, 3)), GUARD_START);
    check_casts_to_all(tensor_any_bits(&random, _i, SCALAR), GUARD_START);
}
END_TEST

START_TEST(casts_enough_to_need_threads) {
    Random random = {0};
    check_cast(tensor_any_bits(&random, DTYPE_FP32, SHAPE(500009)), DTYPE_FP16);
    check_cast(tensor_any_bits(&random, DTYPE_INT4, SHAPE(100003, 5)), DTYPE_UINT2);
}
END_TEST

START_TEST(casts_enough_to_bypass_the_caches) {
    Random random = {5};
    Tensor *input = tensor_random(&random, DTYPE_INT8, SHAPE((2 << 20) + 9000 + 3));
    for (size_t i = 0; i < engine_count; i++) {
        Tensor *result = job_run(engines[i], cast_job(input, DTYPE_INT64));
        for (size_t at = 0; at < input->shape.dims[0]; at++)
            if (((int64_t *)result->data)[at] != ((int8_t *)input->data)[at])
                ck_abort_msg("%s: value %zu is wrong", engine_name(engines[i]), at);
        tensor_release(result);
    }
    tensor_release(input);
}
END_TEST

SUITE(cast) {
    use_engines(tests);
    tcase_add_test(tests, reference_knows_published_values);
    tcase_add_loop_test(tests, casts_every_narrow_value, 0, COUNT_OF(NARROW));
    tcase_add_loop_test(tests, rounds_around_every_midpoint, 0, 2 * NARROW_FLOAT_COUNT);
    tcase_add_loop_test(tests, rounds_up_around_every_power_of_two, 0, 2);
    tcase_add_loop_test(tests, rounds_wide_integers_once, 0, 4);
    tcase_add_loop_test(tests, casts_values_at_the_limits, FIRST_DTYPE, DTYPE_COUNT);
    tcase_add_test(tests, keeps_a_nan_with_a_small_payload);
    tcase_add_loop_test(tests, casts_every_tail_length, FIRST_DTYPE, DTYPE_COUNT);
    tcase_add_test(tests, casts_enough_to_need_threads);
    tcase_add_test(tests, casts_enough_to_bypass_the_caches);
}
