// Casts, by the engine's kernels and by the single-value functions that define them.
#include "tests/compute/engines.h"

#include <float.h>
#include <math.h>

#include "compute/number.h"
#include "tests/compute/reference.h"

// The narrow ones come first.
enum { HALF_COUNT = 2, NARROW_COUNT = 4, TYPE_COUNT = 6 };
static const DType TYPES[TYPE_COUNT] = {DTYPE_FP16,  DTYPE_BF16, DTYPE_INT8,
                                        DTYPE_UINT8, DTYPE_FP32, DTYPE_INT32};

static void check_value(const char *who, const Tensor *input, size_t index, DType to,
                        double actual) {
    double value = reference_value(input, index);
    double expected = reference_cast(to, input->dtype, value);
    if (!same_value(actual, expected))
        ck_abort_msg("%s: value %zu of %s, %a, becomes %a in %s, not %a", who, index,
                     tensor_text(input).text, value, actual, dtype_name(to), expected);
}

static void check_cast(const Tensor *input, DType to, GuardSide side) {
    size_t count = shape_count(&input->shape);
    for (size_t i = 0; i < count; i++) {
        uint64_t code = code_convert(to, input->dtype, code_load(input->dtype, input->data, i));
        check_value("code_convert", input, i, to, reference_decode(to, code));
    }

    Tensor *guarded = tensor_guarded(input, side);
    for (size_t e = 0; e < engine_count; e++) {
        Tensor *result = job_run(engines[e], cast_job(guarded, to));
        ck_assert(result->dtype == to && shape_equal(&result->shape, &input->shape));
        for (size_t i = 0; i < count; i++)
            check_value(engine_name(engines[e]), input, i, to, reference_value(result, i));
        tensor_release(result);
    }
    tensor_release(guarded);
}

// Releases the input.
static void check_casts_to_all(Tensor *input, GuardSide side) {
    for (size_t i = 0; i < TYPE_COUNT; i++)
        check_cast(input, TYPES[i], side);
    tensor_release(input);
}

// Any bits at all: for floats that is every magnitude, with subnormals and NaNs.
static Tensor *random_codes(Random *random, DType dtype, Shape shape) {
    Tensor *tensor = tensor_filled(dtype, shape, 0);
    for (size_t i = 0; i < tensor_bytes(tensor); i++)
        ((uint8_t *)tensor->data)[i] = (uint8_t)random_bits(random);
    return tensor;
}

START_TEST(reference_knows_published_values) {
    ck_assert_double_eq(reference_decode(DTYPE_FP16, 0x3C00), 1);
    ck_assert_double_eq(reference_decode(DTYPE_FP16, 0xFBFF), -65504);
    ck_assert_double_eq(reference_decode(DTYPE_FP16, 0x0001), 0x1p-24);
    ck_assert_double_eq(reference_decode(DTYPE_BF16, 0x4049), 3.140625);
    ck_assert_double_eq(reference_decode(DTYPE_FP32, 0x7F7FFFFF), FLT_MAX);
    ck_assert_double_eq(reference_round(DTYPE_FP16, 2049), 2048);
    ck_assert_double_eq(reference_round(DTYPE_FP16, 2051), 2052);
    ck_assert_double_eq(reference_round(DTYPE_FP16, 65519), 65504);
    ck_assert_double_infinite(reference_round(DTYPE_FP16, 65520));
    ck_assert_double_eq(reference_cast(DTYPE_INT8, DTYPE_FP32, 200), 127);
    ck_assert_double_eq(reference_cast(DTYPE_INT8, DTYPE_UINT8, 200), -56);
}
END_TEST

START_TEST(casts_every_narrow_value) {
    DType from = TYPES[_i];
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

START_TEST(rounds_around_every_midpoint) {
    DType to = TYPES[_i];
    size_t finite = code_from_double(to, INFINITY);
    Tensor *input = tensor_filled(DTYPE_FP32, SHAPE(finite, 6), 0);
    for (size_t code = 0; code < finite; code++) {
        // Above the largest value, the gap is as wide as the one below it.
        size_t lower = code + 1 < finite ? code : code - 1;
        double gap = reference_decode(to, lower + 1) - reference_decode(to, lower);
        double middle = reference_decode(to, code) + gap / 2;
        const float around[] = {nextafterf((float)middle, 0), (float)middle,
                                nextafterf((float)middle, INFINITY)};
        for (size_t i = 0; i < 6; i++)
            tensor_set(input, code * 6 + i, i < 3 ? around[i] : -around[i - 3]);

        // Closer than fp32 can tell, so rounding by way of fp32 would go wrong.
        if (code_from_double(to, nextafter(middle, 0)) != code ||
            code_from_double(to, nextafter(middle, INFINITY)) != code + 1)
            ck_abort_msg("code_from_double rounds twice near %a", middle);
    }
    check_cast(input, to, GUARD_END);
    tensor_release(input);
}
END_TEST

START_TEST(casts_values_at_the_limits) {
    const double limits[] = {0, 0.5, 0.99, 1.5, 127, 127.5, 128, 129, 255, 255.9, 256, 65504, 65519,
                             65520, 0x1p31, 1e10, FLT_MAX, FLT_MIN, NAN, FLT_TRUE_MIN, INFINITY,
                             0x1p31 - 128,
                             // As int32, this rounds the wrong way if it passes through fp32.
                             0x1p30 + 0x1p22 + 1};
    Tensor *input = tensor_filled(TYPES[_i], SHAPE(COUNT_OF(limits), 2), 0);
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
        check_casts_to_all(random_codes(&random, TYPES[_i], SHAPE(count)), GUARD_END);
    check_casts_to_all(random_codes(&random, TYPES[_i], SHAPE(7, 3)), GUARD_START);
    check_casts_to_all(random_codes(&random, TYPES[_i], SHAPE(2, 0, 3)), GUARD_START);
    check_casts_to_all(random_codes(&random, TYPES[_i], SCALAR), GUARD_START);
}
END_TEST

START_TEST(casts_enough_to_need_threads) {
    Random random = {_i};
    const Shape shapes[] = {SHAPE(500009), SHAPE(100003, 5)};
    Tensor *input = random_codes(&random, DTYPE_FP32, shapes[_i]);
    check_cast(input, TYPES[_i], GUARD_END);
    tensor_release(input);
}
END_TEST

SUITE(cast) {
    use_engines(tests);
    tcase_add_test(tests, reference_knows_published_values);
    tcase_add_loop_test(tests, casts_every_narrow_value, 0, NARROW_COUNT);
    tcase_add_loop_test(tests, rounds_around_every_midpoint, 0, HALF_COUNT);
    tcase_add_loop_test(tests, casts_values_at_the_limits, 0, TYPE_COUNT);
    tcase_add_test(tests, keeps_a_nan_with_a_small_payload);
    tcase_add_loop_test(tests, casts_every_tail_length, 0, TYPE_COUNT);
    tcase_add_loop_test(tests, casts_enough_to_need_threads, 0, HALF_COUNT);
}
