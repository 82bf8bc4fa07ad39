// The binary operators, for every two dtypes and on either side.
#include "tests/compute/engines.h"

#include <math.h>

#include "compute/tensor/number.h"
#include "tests/compute/reference.h"

static bool compare(Op op, Exact a, Exact b) {
    const bool answers[] = {a == b, a != b, a<b, a <= b, a> b, a >= b};
    return answers[op - OP_EQ];
}

// Rounding these to fp32 afterwards gives what fp32 arithmetic would.
static double float_arithmetic(Op op, double a, double b) {
    const double answers[] = {a + b, a - b, a * b, a / b, fmin(a, b), fmax(a, b)};
    return isunordered(a, b) ? NAN : answers[op - OP_ADD];
}

static Exact integer_arithmetic(Op op, DType dtype, Exact a, Exact b) {
    uint64_t x = reference_bits(a), y = reference_bits(b);
    a = reference_wrap(dtype, x);
    b = reference_wrap(dtype, y);
    uint64_t quotient = b != 0 ? (uint64_t)fabsl(a) / (uint64_t)fabsl(b) : 0;
    const uint64_t answers[] = {x + y,         x - y,
                                x * y,         (a < 0) != (b < 0) ? -quotient : quotient,
                                a < b ? x : y, a > b ? x : y};
    return reference_wrap(dtype, answers[op - OP_ADD]);
}

static DType result_dtype(Op op, DType input, DType other) {
    if (op >= OP_EQ)
        return DTYPE_BOOL;
    if (!dtype_is_float(input) && !dtype_is_float(other))
        return input == other ? input : DTYPE_INT64;
    return dtype_is_float(input) && dtype_bits(input) > 8 ? input : DTYPE_FP32;
}

static Exact apply(Op op, DType input, DType other, Exact a, Exact b) {
    DType lane = input == DTYPE_FP64 || other == DTYPE_FP64 ? DTYPE_FP64 : DTYPE_FP32;
    DType dtype = result_dtype(op, input, other);
    // As in numpy, an integer and a float are compared in fp64.
    bool has_float = dtype_is_float(input) || dtype_is_float(other);
    if (op >= OP_EQ)
        return has_float ? compare(op, (double)a, (double)b) : compare(op, a, b);
    if (!dtype_is_float(dtype))
        return integer_arithmetic(op, dtype, a, b);
    double value =
        float_arithmetic(op, (double)reference_round(lane, a), (double)reference_round(lane, b));
    return reference_round(dtype, reference_round(lane, value));
}

static void check_result(const Engine *engine, const StepJob *job, const Tensor *result) {
    const Step *step = job->list.steps;
    const Tensor *x = job->list.input, *y = step->operand.tensor;
    if (result->dtype != result_dtype(step->op, x->dtype, y->dtype))
        ck_abort_msg("%s and %s give %s", tensor_text(x).text, tensor_text(y).text,
                     tensor_text(result).text);
    for (size_t i = 0, count = shape_count(&result->shape); i < count; i++) {
        Exact own = reference_exact(x, reference_index(&x->shape, &result->shape, NULL, i));
        Exact other = reference_exact(y, reference_index(&y->shape, &result->shape, NULL, i));
        Exact expected =
            apply(step->op, x->dtype, y->dtype, step->swap ? other : own, step->swap ? own : other);
        Exact actual = reference_exact(result, i);
        bool either_zero = (step->op == OP_MIN || step->op == OP_MAX) && actual == expected;
        if (!same_value(actual, expected) && !either_zero)
            ck_abort_msg("%s: %s %.20Lg %s %s %.20Lg (swap %d) is %.20Lg, not %.20Lg",
                         engine_name(engine), dtype_name(x->dtype), own, OPS[step->op].name,
                         dtype_name(y->dtype), other, step->swap, actual, expected);
    }
}

static void check_operator(const Tensor *input, Op op, const Tensor *other, bool swap,
                           Shape shape) {
    StepJob job = step_job(tensor_guarded(input, GUARD_END), op, tensor_guarded(other, GUARD_END));
    job.list.steps->swap = swap;
    Tensor *first = job_run(engines[0], job_copy(&job));
    if (!shape_equal(&first->shape, &shape))
        ck_abort_msg("the result is %s", tensor_text(first).text);
    check_result(engines[0], &job, first);
    for (size_t e = 1; e < engine_count; e++) {
        Tensor *result = job_run(engines[e], job_copy(&job));
        if (!tensor_identical(result, first))
            check_result(engines[e], &job, result);
        tensor_release(result);
    }
    tensor_release(first);
    step_job_clear(&job);
}

enum { EDGE_COUNT = 11 };

// For an integer dtype the infinities become its limits.
static Tensor *edge_values(DType dtype, Shape shape) {
    Tensor *tensor =
        TENSOR(dtype, shape, 0, -0.0, 1, -1, 7, -2.5, 0x1p24, 0x1p24 + 1, NAN, INFINITY, -INFINITY);
    // fp64 cannot tell 2^53 + 1 from 2^53.
    if (dtype == DTYPE_INT64 || dtype == DTYPE_UINT64)
        code_store(dtype, tensor->data, 1, (1ULL << 53) + 1);
    else if (dtype == DTYPE_FP32 || dtype == DTYPE_FP64)
        tensor_set(tensor, 4, 0x1p53);
    return tensor;
}

START_TEST(combines_any_two_dtypes) {
    Tensor *input = edge_values(_i, SHAPE(EDGE_COUNT, 1));
    for (int dtype = FIRST_DTYPE; dtype < DTYPE_COUNT; dtype++) {
        Tensor *other = edge_values(dtype, SHAPE(EDGE_COUNT));
        for (int i = 2 * OP_ADD; i <= 2 * OP_GE + 1; i++)
            check_operator(input, i / 2, other, i % 2, SHAPE(EDGE_COUNT, EDGE_COUNT));
        tensor_release(other);
    }
    tensor_release(input);
}
END_TEST

START_TEST(broadcasts_both_operands) {
    const Shape shapes[][3] = {
        {SCALAR, SCALAR, SCALAR},
        {SCALAR, SHAPE(3, 701), SHAPE(3, 701)},
        {SHAPE(31, 1301), SHAPE(1301), SHAPE(31, 1301)},
        {SHAPE(701, 3), SHAPE(701, 1), SHAPE(701, 3)},
        {SHAPE(2, 1, 5, 1), SHAPE(3, 1, 7), SHAPE(2, 3, 5, 7)},
        {SHAPE(0, 1), SHAPE(1, 4), SHAPE(0, 4)},
    };
    const DType dtypes[] = {DTYPE_FP32, DTYPE_BF16, DTYPE_INT4, DTYPE_INT64};
    Random random = {_i};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        Tensor *input = tensor_random(&random, dtypes[_i], shapes[i][0]);
        Tensor *other = tensor_random(&random, dtypes[_i], shapes[i][1]);
        check_operator(input, OP_SUB, other, i % 2, shapes[i][2]);
        check_operator(other, OP_DIV, input, i % 2, shapes[i][2]);
        tensor_release(input);
        tensor_release(other);
    }
}
END_TEST

SUITE(operators) {
    use_engines(tests);
    tcase_add_loop_test(tests, combines_any_two_dtypes, FIRST_DTYPE, DTYPE_COUNT);
    tcase_add_loop_test(tests, broadcasts_both_operands, 0, 4);
}
