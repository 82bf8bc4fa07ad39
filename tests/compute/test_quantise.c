// Quantising and dequantising, with scales that are given and with automatic ones.
#include "tests/compute/engines.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "tests/compute/reference.h"

static const DType TARGETS[] = {DTYPE_INT8,    DTYPE_UINT8,   DTYPE_INT4,        DTYPE_UINT4,
                                DTYPE_INT2,    DTYPE_UINT2,   DTYPE_INT16,       DTYPE_UINT16,
                                DTYPE_FP8E4M3, DTYPE_FP8E5M2, DTYPE_FP8E4M3FNUZ, DTYPE_FP4E2M1,
                                DTYPE_FP16,    DTYPE_INT32};
enum { AUTOMATIC_COUNT = 10, NO_AXIS = 99 };

typedef struct {
    Shape data, entries, block;
    int axis;
} Layout;

// `entries` is also what an automatic scale must choose.
static const Layout LAYOUTS[] = {
    {{0}, {0}, {0}, NO_AXIS},
    {{1, {1301}}, {1, {1}}, {0}, NO_AXIS},
    {{3, {2, 3, 37}}, {3, {2, 3, 1}}, {0}, NO_AXIS},
    {{2, {5, 1301}}, {2, {1, 1301}}, {0}, -1},
    {{3, {3, 5, 7}}, {3, {1, 5, 1}}, {0}, 1},
    {{2, {5, 1301}}, {2, {5, 41}}, {2, {1, 32}}, NO_AXIS},
    {{2, {35, 7}}, {2, {3, 7}}, {2, {16, 1}}, NO_AXIS},
    {{3, {3, 5, 7}}, {3, {2, 2, 2}}, {3, {2, 3, 4}}, NO_AXIS},
    {{2, {9, 5001}}, {2, {1, 1}}, {2, {100, 9000}}, NO_AXIS},
    {{2, {3, 0}}, {2, {3, 1}}, {0}, NO_AXIS},
    {{2, {0, 40}}, {2, {0, 2}}, {2, {1, 32}}, NO_AXIS},
};

static StepJob quantising_job(Tensor *input, DType to, QuantisationSpec spec) {
    StepJob job = cast_job(input, to);
    job.list.to.quantisation = spec;
    tensor_release(input);
    return job;
}

static QuantisationSpec layout_spec(const Layout *layout, Tensor *scale, Tensor *zero_point) {
    QuantisationSpec spec = spec_of(scale, zero_point, layout->block);
    spec.automatic = !scale;
    spec.has_axis = layout->axis != NO_AXIS;
    spec.axis = layout->axis;
    return spec;
}

// By the parameters that `result` carries, in fp32 as ONNX has it.
static void check_codes(const Engine *engine, const Tensor *input, const Tensor *result) {
    const Quantisation *given = &result->quantisation;
    for (size_t i = 0, count = shape_count(&input->shape); i < count; i++) {
        float ratio = (float)reference_value(input, i) /
                      (float)reference_parameter(given->scale, result, i, 1);
        double zero = reference_parameter(given->zero_point, result, i, -0.0);
        Exact expected = reference_cast(result->dtype, DTYPE_FP32,
                                        dtype_is_float(result->dtype) ? ratio + (float)zero
                                                                      : rintf(ratio) + zero);
        if (reference_exact(result, i) != expected)
            ck_abort_msg("%s: value %zu of %s is %g, not %Lg", engine_name(engine), i,
                         tensor_text(result).text, reference_value(result, i), expected);
    }
}

// Takes the tensor.
static void check_dequantised(Tensor *tensor) {
    Tensor *guarded = tensor_guarded(tensor, GUARD_END);
    Tensor *expected = tensor_filled(DTYPE_FP32, tensor->shape, 0);
    for (size_t i = 0, count = shape_count(&tensor->shape); i < count; i++) {
        double zero = reference_parameter(tensor->quantisation.zero_point, tensor, i, 0);
        tensor_set(expected, i,
                   (float)(reference_value(tensor, i) - zero) *
                       reference_parameter(tensor->quantisation.scale, tensor, i, 1));
    }
    job_expect(quantising_job(guarded, DTYPE_FP32, (QuantisationSpec){0}), expected);
    tensor_release(tensor);
}

START_TEST(quantises_and_dequantises_by_given_scales) {
    Random random = {_i};
    DType to = TARGETS[_i];
    for (size_t i = 0; i < COUNT_OF(LAYOUTS); i++) {
        const Layout *layout = &LAYOUTS[i];
        Shape entries =
            layout->axis == NO_AXIS ? layout->entries : SHAPE(shape_count(&layout->entries));
        double reach = fmin(dtype_largest(to), 1000);
        Tensor *scale = tensor_between(&random, DTYPE_FP32, entries, 0.5, 2);
        Tensor *zero =
            tensor_between(&random, i % 3 == 2 ? DTYPE_FP32 : to, entries, -reach, reach);
        if (zero->dtype != to) // halves, so that adding one is exact
            for (size_t at = 0; at < shape_count(&entries); at++)
                tensor_set(zero, at, rint(2 * reference_value(zero, at)) / 2);
        Tensor *input = tensor_between(&random, i % 2 ? DTYPE_FP16 : DTYPE_FP32, layout->data,
                                       -2 * reach, 2 * reach);
        StepJob job = quantising_job(input, to, layout_spec(layout, scale, zero));
        for (size_t e = 0; e < engine_count; e++) {
            Tensor *result = job_run(engines[e], job_copy(&job));
            ck_assert(shape_equal(&result->quantisation.scale->shape, &layout->entries));
            ck_assert_ptr_eq(result->quantisation.zero_point->data, zero->data);
            check_codes(engines[e], input, result);
            if (e == 0)
                check_dequantised(tensor_retain(result));
            tensor_release(result);
        }
        step_job_clear(&job);
    }
}
END_TEST

static void check_automatic_scales(const Tensor *input, const Tensor *result) {
    const Tensor *scales = result->quantisation.scale, *zeros = result->quantisation.zero_point;
    size_t entries = shape_count(&scales->shape);
    float *below = calloc(2 * entries + 1, sizeof *below), *above = below + entries;
    for (size_t i = 0, count = shape_count(&input->shape); i < count; i++) {
        size_t at = reference_index(&scales->shape, &input->shape, result->quantisation.block, i);
        below[at] = fmaxf(below[at], -(float)reference_value(input, i));
        above[at] = fmaxf(above[at], (float)reference_value(input, i));
    }
    ck_assert(!zeros == (DTYPES[result->dtype].kind != KIND_UNSIGNED));
    float largest = (float)reference_cast(result->dtype, DTYPE_FP32, INFINITY);
    for (size_t i = 0; i < entries; i++) {
        float scale = (zeros ? below[i] + above[i] : fmaxf(below[i], above[i])) / largest;
        scale = scale < FLT_MIN ? 1 : scale;
        if (reference_value(scales, i) != scale ||
            (zeros && reference_value(zeros, i) != rintf(below[i] / scale)))
            ck_abort_msg("entry %zu of %s is wrong", i, tensor_text(result).text);
    }
    free(below);
}

START_TEST(chooses_scales) {
    Random random = {_i};
    for (size_t i = 0; i < COUNT_OF(LAYOUTS); i++) {
        Tensor *input = tensor_between(&random, DTYPE_FP32, LAYOUTS[i].data, -3, 7);
        // Leaves some rows and blocks with nothing to measure.
        for (size_t at = 0; at < shape_count(&input->shape) / 3; at++)
            tensor_set(input, at, at < 40 ? 0 : FLT_TRUE_MIN);
        StepJob job = quantising_job(input, TARGETS[_i], layout_spec(&LAYOUTS[i], NULL, NULL));
        for (size_t e = 0; e < engine_count; e++) {
            Tensor *result = job_run(engines[e], job_copy(&job));
            ck_assert(shape_equal(&result->quantisation.scale->shape, &LAYOUTS[i].entries));
            check_automatic_scales(input, result);
            check_codes(engines[e], input, result);
            tensor_release(result);
        }
        step_job_clear(&job);
    }
}
END_TEST

START_TEST(rounds_ties_to_even_before_the_zero_point) {
    Tensor *input = TENSOR(DTYPE_FP32, SHAPE(7), 1, 3, 5, -1, NAN, INFINITY, -INFINITY);
    QuantisationSpec spec =
        spec_of(TENSOR(DTYPE_FP32, SCALAR, 2), TENSOR(DTYPE_UINT8, SCALAR, 3), SCALAR);
    job_expect(quantising_job(input, DTYPE_UINT8, spec),
               TENSOR(DTYPE_UINT8, SHAPE(7), 3, 5, 5, 3, 3, 255, 0));
}
END_TEST

static Tensor *shifted(Tensor *data, Tensor *zero_point) {
    return tensor_quantised(data, spec_of(TENSOR(DTYPE_FP32, SCALAR, 0.5), zero_point, SCALAR));
}

START_TEST(takes_zero_points_off_wide_integers_exactly) {
    check_dequantised(shifted(TENSOR(DTYPE_INT32, SHAPE(2), INT32_MAX, INT32_MIN),
                              TENSOR(DTYPE_INT32, SCALAR, INT32_MAX - 3)));
    check_dequantised(
        shifted(TENSOR(DTYPE_UINT8, SHAPE(2), 0, 255), TENSOR(DTYPE_INT32, SCALAR, -1000)));
    // These differences do not fit int64.
    check_dequantised(
        shifted(TENSOR(DTYPE_UINT64, SHAPE(2), 0x1.8p63, 0), TENSOR(DTYPE_UINT64, SCALAR, 8)));
    check_dequantised(
        shifted(TENSOR(DTYPE_INT64, SHAPE(2), 0x1.8p62, 0), TENSOR(DTYPE_INT64, SCALAR, -0x1p62)));

    Tensor *near =
        shifted(TENSOR(DTYPE_INT64, SCALAR, 0x1p62), TENSOR(DTYPE_INT64, SCALAR, 0x1p62));
    *(int64_t *)near->data += 3;
    job_expect(quantising_job(near, DTYPE_FP32, (QuantisationSpec){0}),
               TENSOR(DTYPE_FP32, SCALAR, 1.5));
}
END_TEST

START_TEST(refuses_to_measure_what_is_not_finite) {
    const double faults[] = {NAN, INFINITY, -INFINITY};
    for (size_t i = 0; i < 2 * COUNT_OF(faults); i++) {
        Tensor *input = tensor_filled(DTYPE_FP32, SHAPE(3, 100), 1);
        tensor_set(input, 100 + 19 * i, faults[i / 2]);
        job_expect_error(
            quantising_job(input, TARGETS[i % 2], (QuantisationSpec){.automatic = true}),
            ERROR_INVALID_VALUE, "to.scale");
    }
}
END_TEST

START_TEST(refuses_misplaced_scales) {
    const struct {
        Layout layout;
        ErrorCode code;
        const char *field;
    } cases[] = {
        {{SHAPE(4, 4), SHAPE(4), SCALAR, NO_AXIS}, ERROR_SHAPE_MISMATCH, "to.scale"},
        {{SHAPE(4, 6), SHAPE(4), SCALAR, 1}, ERROR_SHAPE_MISMATCH, "to.scale"},
        {{SHAPE(4, 6), SHAPE(4, 2), SCALAR, NO_AXIS}, ERROR_SHAPE_MISMATCH, "to.scale"},
        {{SHAPE(4, 6), SHAPE(4, 3), SHAPE(1, 4), NO_AXIS}, ERROR_SHAPE_MISMATCH, "to.scale"},
        {{SHAPE(4, 6), SHAPE(4), SCALAR, -3}, ERROR_INVALID_VALUE, "to.axis"},
        {{SHAPE(4, 6), SHAPE(4, 2), SHAPE(3), NO_AXIS}, ERROR_SHAPE_MISMATCH, "to.block"},
        {{SHAPE(4, 6), SHAPE(4, 2), SHAPE(1, 0), NO_AXIS}, ERROR_INVALID_VALUE, "to.block"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const Layout *layout = &cases[i].layout;
        QuantisationSpec spec =
            layout_spec(layout, tensor_filled(DTYPE_FP32, layout->entries, 1), NULL);
        job_expect_error(
            quantising_job(tensor_filled(DTYPE_FP32, layout->data, 1), DTYPE_INT8, spec),
            cases[i].code, cases[i].field);
    }
}
END_TEST

SUITE(quantise) {
    use_engines(tests);
    tcase_add_loop_test(tests, quantises_and_dequantises_by_given_scales, 0, COUNT_OF(TARGETS));
    tcase_add_loop_test(tests, chooses_scales, 0, AUTOMATIC_COUNT);
    tcase_add_test(tests, rounds_ties_to_even_before_the_zero_point);
    tcase_add_test(tests, takes_zero_points_off_wide_integers_exactly);
    tcase_add_test(tests, refuses_to_measure_what_is_not_finite);
    tcase_add_test(tests, refuses_misplaced_scales);
}
