// Activations and the steps along a row, against the C library in long double.
#include "tests/compute/engines.h"

#include <float.h>
#include <math.h>

#include "tests/compute/reference.h"

static Exact logistic(Exact x) {
    return x < -1000 ? 0 : x > 1000 ? 1 : 1 / (1 + expl(-x));
}

static Exact activate(Op op, Exact x) {
    if (x == -INFINITY)
        return op == OP_TANH ? -1 : 0;
    switch (op) {
    case OP_RELU: return x < 0 ? 0 : x;
    case OP_GELU: return x * erfcl(-x * M_SQRT1_2l) / 2;
    case OP_GELU_TANH: return x * logistic(2 * sqrtl(2 / M_PIl) * (x + 0.044715L * x * x * x));
    case OP_SILU: return x * logistic(x);
    case OP_SIGMOID: return logistic(x);
    default: return tanhl(x);
    }
}

static bool is_near(Exact actual, Exact expected, Exact slack) {
    return isfinite(expected) ? fabsl(actual - expected) <= slack : same_value(actual, expected);
}

static double epsilon_of(DType dtype) {
    return dtype == DTYPE_FP64 ? DBL_EPSILON : FLT_EPSILON;
}

// Relative, in epsilons. In GELU's negative tail, the rounding of its exponent is magnified.
static double activation_bound(Op op, double x) {
    bool in_tail = (op == OP_GELU || op == OP_GELU_TANH) && x < 0;
    return op == OP_RELU ? 0 : 4 + (in_tail ? 2 * fmin(x * x, 1e3) : 0);
}

START_TEST(activates_within_bounds) {
    enum { COUNT = 20000 };
    Op op = OP_RELU + _i / 2;
    DType dtype = _i % 2 ? DTYPE_FP64 : DTYPE_FP32;
    Random random = {_i};
    Tensor *input = tensor_any_bits(&random, dtype, SHAPE(COUNT));
    const double edges[] = {0, -0.0, NAN, INFINITY, -INFINITY, FLT_MAX, -FLT_MAX};
    for (size_t i = 0; i < COUNT - COUNT / 10; i++)
        tensor_set(input, i,
                   i < COUNT_OF(edges) ? edges[i] : random_unit(&random) * (i % 4 ? 6 : 100));
    StepJob job = step_job(input, op, NULL);
    for (size_t e = 0; e < engine_count; e++) {
        Tensor *result = job_run(engines[e], job_copy(&job));
        for (size_t i = 0; i < COUNT; i++) {
            double x = reference_value(input, i), actual = reference_value(result, i);
            Exact expected = activate(op, x);
            // Gates that would be subnormal in fp32 may be 0.
            Exact slack =
                activation_bound(op, x) * epsilon_of(dtype) * fabsl(expected) + 100 * FLT_MIN;
            if (!is_near(actual, expected, slack))
                ck_abort_msg("%s: %s(%a) is %a, not %La", engine_name(engines[e]), OPS[op].name, x,
                             actual, expected);
        }
        tensor_release(result);
    }
    step_job_clear(&job);
}
END_TEST

// A row's results are f(x - center) / divisor, where f is e^x for softmax.
typedef struct {
    Exact center, divisor;
} Norm;

static Exact centered(Op op, const Tensor *input, size_t index, Exact center) {
    Exact value = reference_value(input, index) - center;
    return op == OP_SOFTMAX ? expl(value) : value;
}

static Norm measure_row(const Step *step, const Tensor *input, size_t first, size_t length) {
    Exact largest = -INFINITY, mean = 0, total = 0;
    for (size_t i = first; i < first + length; i++) {
        largest = fmaxl(largest, reference_value(input, i));
        mean += reference_value(input, i);
    }
    Exact center = step->op == OP_SOFTMAX ? largest : step->op == OP_LAYER_NORM ? mean / length : 0;
    for (size_t i = first; i < first + length; i++) {
        Exact value = centered(step->op, input, i, center);
        total += step->op == OP_SOFTMAX ? value : value * value;
    }
    if (step->op == OP_LAYER_NORM)
        return (Norm){center, sqrtl(total / length + step->epsilon)};
    return (Norm){center, step->op == OP_SOFTMAX ? total : total == 0 ? 1 : sqrtl(total)};
}

// Takes the input.
static void check_rows(Tensor *input, Op op, double epsilon) {
    size_t length = shape_columns(&input->shape);
    StepJob job = step_job(tensor_guarded(input, GUARD_END), op, NULL);
    job.list.steps->epsilon = epsilon;
    for (size_t e = 0; e < engine_count; e++) {
        Tensor *result = job_run(engines[e], job_copy(&job));
        Norm norm = {0};
        for (size_t i = 0, count = shape_count(&input->shape); i < count; i++) {
            if (i % length == 0)
                norm = measure_row(job.list.steps, input, i, length);
            Exact expected = centered(op, input, i, norm.center) / norm.divisor;
            Exact size = op == OP_LAYER_NORM ? fabsl(expected) + 1 : fabsl(expected);
            if (!is_near(reference_value(result, i), expected,
                         16 * epsilon_of(input->dtype) * size + FLT_MIN))
                ck_abort_msg("%s: %s of %s has %a at %zu, not %La", engine_name(engines[e]),
                             OPS[op].name, tensor_text(input).text, reference_value(result, i), i,
                             expected);
        }
        tensor_release(result);
    }
    step_job_clear(&job);
    tensor_release(input);
}

START_TEST(normalises_rows) {
    Op op = OP_SOFTMAX + _i / 2;
    DType dtype = _i % 2 ? DTYPE_FP64 : DTYPE_FP32;
    Random random = {_i};
    const Shape shapes[] = {SHAPE(1), SHAPE(3, 0), SHAPE(900, 7), SHAPE(2, 3, 513),
                            SHAPE(2, 20001)};
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        check_rows(tensor_between(&random, dtype, shapes[i], -5, 5), op, 1e-5);
    check_rows(tensor_filled(dtype, SHAPE(2, 40), 0), op, 1e-5);
    check_rows(TENSOR(dtype, SHAPE(2, 3), 1, NAN, 2, 1, 2, 4), op, 0.5);
    check_rows(TENSOR(dtype, SHAPE(4), 1e6, 1e6 + 1, 1e6 + 2, 1e6 + 5), op, 1e-5);
    if (op == OP_SOFTMAX)
        check_rows(TENSOR(dtype, SHAPE(3), -INFINITY, 1, 2), op, 0);
}
END_TEST

START_TEST(normalises_rows_of_any_magnitude) {
    DType dtype = _i % 2 ? DTYPE_FP64 : DTYPE_FP32;
    const double sizes[][2] = {
        {FLT_MAX, DBL_MAX}, {1e30, 1e200}, {1e-30, 1e-200}, {8 * FLT_TRUE_MIN, 8 * DBL_TRUE_MIN}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        double size = sizes[i][_i % 2];
        check_rows(TENSOR(dtype, SHAPE(4), size, -size, size, size / 2), OP_SOFTMAX + _i / 2, 0);
        check_rows(TENSOR(dtype, SHAPE(2), size, size), OP_SOFTMAX + _i / 2, 1e-5);
    }
}
END_TEST

START_TEST(layer_norm_applies_weight_and_bias) {
    StepJob job = step_job(TENSOR(DTYPE_FP16, SHAPE(2, 2), 1, 5, 9, 3), OP_LAYER_NORM,
                           TENSOR(DTYPE_BF16, SHAPE(2), 2, 3));
    job.list.steps->addend.tensor = TENSOR(DTYPE_INT8, SHAPE(2), 10, 20);
    job.list.steps->epsilon = 0;
    job_expect(job, TENSOR(DTYPE_FP16, SHAPE(2, 2), 8, 23, 12, 17));
}
END_TEST

SUITE(functions) {
    use_engines(tests);
    tcase_add_loop_test(tests, activates_within_bounds, 0, 2 * (OP_SOFTMAX - OP_RELU));
    tcase_add_loop_test(tests, normalises_rows, 0, 6);
    tcase_add_loop_test(tests, normalises_rows_of_any_magnitude, 0, 6);
    tcase_add_test(tests, layer_norm_applies_weight_and_bias);
}
