// top_k against a plain sort.
#include "tests/compute/engines.h"

#include <math.h>
#include <stdlib.h>

#include "tests/compute/reference.h"

typedef struct {
    Exact score;
    size_t column;
} Candidate;

static int best_first(const void *left, const void *right) {
    const Candidate *a = left, *b = right;
    if (!isnan(a->score) != !isnan(b->score))
        return isnan(a->score) ? 1 : -1;
    if (islessgreater(a->score, b->score))
        return a->score > b->score ? -1 : 1;
    return a->column < b->column ? -1 : 1;
}

static bool lists(const Tensor *indices, size_t column) {
    for (size_t i = 0; indices && i < shape_count(&indices->shape); i++)
        if (reference_exact(indices, i) == column)
            return true;
    return false;
}

static size_t rank_row(const Step *step, const Tensor *input, size_t row, Candidate *ranked) {
    size_t columns = shape_columns(&input->shape), count = 0;
    for (size_t column = 0; column < columns; column++) {
        size_t index = row * columns + column;
        if (reference_parameter(step->top_k.mask, input, index, 1) != 0 &&
            (!step->top_k.allow || lists(step->top_k.allow, column)) &&
            !lists(step->top_k.deny, column))
            ranked[count++] = (Candidate){
                reference_exact(input, index) * (step->top_k.smallest ? -1 : 1), column};
    }
    qsort(ranked, count, sizeof *ranked, best_first);
    return count;
}

static void check_row(const StepJob *done, size_t row, const Candidate *ranked, size_t count) {
    const Tensor *input = done->list.input;
    size_t columns = shape_columns(&input->shape), k = shape_columns(&job_result(done)->shape);
    for (size_t place = 0; place < k; place++) {
        Exact index = place < count ? (Exact)ranked[place].column : -1;
        Exact value =
            place < count ? reference_exact(input, row * columns + ranked[place].column) : 0;
        if (reference_exact(job_indices(done), row * k + place) != index ||
            !same_value(reference_exact(job_result(done), row * k + place), value))
            ck_abort_msg("%s: place %zu of row %zu of %s is not %Lg at %Lg", done->job.kernel,
                         place, row, tensor_text(input).text, value, index);
    }
}

// Clears the job.
static void check_top_k(StepJob job) {
    const Tensor *input = job.list.input;
    const Step *step = job.list.steps;
    Shape shape = input->shape;
    Candidate *ranked = calloc(shape_columns(&shape) + 1, sizeof *ranked);
    shape.dims[shape.rank - 1] = size_min(step->top_k.k, shape_columns(&shape));
    for (size_t e = 0; e < engine_count; e++) {
        StepJob done = job_copy(&job);
        job_admit(engines[e], &done);
        ck_assert(engine_run(engines[e], &done.job) &&
                  shape_equal(&job_result(&done)->shape, &shape) &&
                  shape_equal(&job_indices(&done)->shape, &shape) &&
                  (dtype_is_float(input->dtype) || job_result(&done)->dtype == input->dtype));
        for (size_t row = 0; row < shape_rows(&shape); row++)
            check_row(&done, row, ranked, rank_row(step, input, row, ranked));
        step_job_clear(&done);
    }
    free(ranked);
    step_job_clear(&job);
}

static StepJob top_k_job(Tensor *input, size_t k, bool smallest) {
    StepJob job = step_job(input, OP_TOP_K, NULL);
    job.list.steps->top_k.k = k;
    job.list.steps->top_k.smallest = smallest;
    return job;
}

START_TEST(ranks_any_dtype_behind_any_filter) {
    const size_t ks[] = {0, 1, 7, 1000};
    Random random = {_i};
    for (size_t i = 0; i < 8 * COUNT_OF(ks); i++) {
        StepJob job = top_k_job(tensor_any_bits(&random, _i, SHAPE(3, 203)), ks[i / 8], i % 2);
        Step *step = job.list.steps;
        if (i % 8 / 2 == 1)
            step->top_k.mask =
                tensor_random(&random, DTYPE_BOOL, i % 2 ? SHAPE(203) : SHAPE(3, 203));
        if (i % 8 / 2 == 2)
            step->top_k.allow = tensor_between(&random, DTYPE_INT64, SHAPE(i % 12), 0, 203);
        if (i % 8 / 2 == 3)
            step->top_k.deny = tensor_between(&random, DTYPE_UINT8, SHAPE(40), 0, 203);
        check_top_k(job);
    }
}
END_TEST

START_TEST(orders_ties_zeros_and_nans) {
    for (size_t k = 1; k <= 9; k++)
        check_top_k(top_k_job(TENSOR(DTYPE_FP32, SHAPE(9), NAN, -0.0, -INFINITY, 0, -0.0, INFINITY,
                                     -NAN, -INFINITY, INFINITY),
                              k, _i));
    // All the same in fp32.
    check_top_k(top_k_job(TENSOR(DTYPE_INT64, SHAPE(4), 0x1p40 + 2, 0x1p40 + 1, 0x1p40 + 3, 0x1p40),
                          1, _i));
    check_top_k(top_k_job(tensor_filled(DTYPE_FP32, SHAPE(2, 0), 0), 3, _i));
}
END_TEST

START_TEST(ranks_long_rows_on_several_threads) {
    Random random = {_i};
    check_top_k(top_k_job(tensor_random(&random, DTYPE_BF16, SHAPE(70001)), _i ? 20000 : 10, _i));
}
END_TEST

SUITE(top_k) {
    use_engines(tests);
    tcase_add_loop_test(tests, ranks_any_dtype_behind_any_filter, FIRST_DTYPE, DTYPE_COUNT);
    tcase_add_loop_test(tests, orders_ties_zeros_and_nans, 0, 2);
    tcase_add_loop_test(tests, ranks_long_rows_on_several_threads, 0, 2);
}
