// Formulas for sizes come to what plain arithmetic gives, and nothing false is proved of them.
#include "tests/compute/graphs.h"

#include <stdlib.h>
#include <string.h>

#include "compute/base/memory.h"

enum { SYMBOLS = 3, FORMULAS = 40, LARGEST = 1 << 12 };

// Each formula beside its value, for one choice of the symbols.
typedef struct {
    Random random;
    Dim dims[FORMULAS];
    int64_t values[FORMULAS];
} Trial;

static int64_t floor_quotient(int64_t a, int64_t b) {
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static void add_formula(Graph *graph, Trial *trial, size_t at) {
    size_t i = random_below(&trial->random, at), j = random_below(&trial->random, at);
    Dim a = trial->dims[i], b = trial->dims[j], *dim = &trial->dims[at];
    int64_t x = trial->values[i], y = trial->values[j], *value = &trial->values[at];
    if (random_below(&trial->random, 3) == 0)
        b = y = (int64_t)random_below(&trial->random, 9) - 2;
    size_t kind = random_below(&trial->random, 6);
    // Products are of symbols and numbers only, so that formulas stay within their limits.
    if (kind == 0 && (i < SYMBOLS || dim_is_fixed(b)) && llabs(x * y) < LARGEST)
        *dim = dim_mul(graph, a, b), *value = x * y;
    else if (kind == 1 && y != 0)
        *dim = dim_div(graph, a, b), *value = floor_quotient(x, y);
    else if (kind == 2)
        *dim = dim_min(graph, a, b), *value = x < y ? x : y;
    else if (kind == 3)
        *dim = dim_max(graph, a, b), *value = x > y ? x : y;
    else if (kind == 4)
        *dim = dim_sub(graph, a, b), *value = x - y;
    else
        *dim = dim_add(graph, a, b), *value = x + y;
    ck_assert(!dim_is_at_most(graph, a, b) || x <= y);
}

static void build_formulas(Graph *graph, void *context) {
    Trial *trial = context;
    for (size_t i = 0; i < SYMBOLS; i++) {
        trial->dims[i] = dim_symbol(graph, NULL);
        trial->values[i] = 1 + (int64_t)random_below(&trial->random, 12);
    }
    for (size_t i = SYMBOLS; i < FORMULAS; i++)
        add_formula(graph, trial, i);
}

START_TEST(formulas_come_to_their_arithmetic) {
    for (uint64_t seed = 0; seed < 300; seed++) {
        Trial trial = {.random = {seed}};
        Plan *plan = plan_of(build_formulas, &trial, REWRITE_FREELY);
        int64_t *sizes = memory_alloc(plan->graph->formula_count * sizeof *sizes);
        memcpy(sizes, trial.values, SYMBOLS * sizeof *sizes);
        ck_assert(dims_evaluate(plan->graph, sizes, &(Error){0}));
        for (size_t i = 0; i < FORMULAS; i++)
            if (dim_in(sizes, trial.dims[i]) != trial.values[i])
                ck_abort_msg("seed %d: %s is not %d", (int)seed,
                             dims_text(plan->graph, &DIMS(trial.dims[i])).text,
                             (int)trial.values[i]);
        memory_free(sizes);
        plan_release(plan);
    }
}
END_TEST

static void build_identities(Graph *graph, void *context) {
    (void)context;
    Dim b = dim_symbol(graph, "batch"), s = dim_symbol(graph, "tokens"), quotient;
    Dim values = dims_count(graph, &DIMS(b, s, 384));
    ck_assert_int_eq(dim_symbol(graph, "batch"), b);
    ck_assert_int_eq(dim_div(graph, values, dims_count(graph, &DIMS(s, 32, b))), 12);
    ck_assert(dim_divides(graph, dim_add(graph, s, 1), dim_add(graph, dim_mul(graph, b, s), b),
                          &quotient));
    ck_assert_int_eq(quotient, b);
    ck_assert_int_eq(dim_min(graph, s, INT64_MAX), s);
    ck_assert_int_eq(dim_broadcast(graph, dim_min(graph, s, 512), s), s);
    // A convolution of 3 with padding, and one of 1 without, both with a step of 2.
    ck_assert_int_eq(dim_add(graph, dim_div(graph, dim_add(graph, s, 2 - 3), 2), 1),
                     dim_div(graph, dim_add(graph, s, 1), 2));
    ck_assert_str_eq(dims_text(graph, &DIMS(b, dim_add(graph, dim_mul(graph, s, 2), 1))).text,
                     "[batch,2*tokens+1]");
}

START_TEST(equal_sizes_get_one_formula) {
    plan_release(plan_of(build_identities, NULL, REWRITE_FREELY));
}
END_TEST

// x + positions[:tokens], with the slice taken as exporters write it.
static void build_positions(Graph *graph, void *context) {
    Value *x = input_like(graph, context, 2);
    Value *shape = graph_sizes(graph, DTYPE_INT64, &DIMS(2), x->dims.at);
    Value *length = graph_gather(graph, shape, graph_scalar(graph, DTYPE_INT64, -1), 0);
    size_t count;
    Dim end = *graph_known_sizes(graph, graph_binary_scalar(graph, OP_MIN, length, 4), &count);
    graph_at(graph, NULL, "node \"add\"");
    Value *table = constant_of(graph, TENSOR(DTYPE_FP32, SHAPE(4), 1, 2, 3, 4));
    graph_output(graph, "y",
                 graph_binary(graph, OP_ADD, x, graph_slice(graph, table, 0, 0, end, 1)));
}

START_TEST(shape_arithmetic_is_gone_and_what_it_assumed_is_checked) {
    Tensor *x = tensor_filled(DTYPE_FP32, SHAPE(1, 3), 10);
    Plan *plan = plan_of(build_positions, x, REWRITE_FREELY);
    ck_assert_str_eq(plan_text(plan), "add");
    Job job = graph_run(engines[0], plan, &x);
    ck_assert_double_eq(tensor_at(job.outputs[0], 2), 13);
    job_clear(&job);
    const struct {
        Tensor *input;
        const char *message;
    } faults[] = {
        {tensor_filled(DTYPE_FP32, SHAPE(1, 5), 0), "node \"add\": the sizes are 5 and 4"},
        {tensor_filled(DTYPE_FP32, SHAPE(1, 0), 0), "has size 0"},
        {tensor_filled(DTYPE_FP32, SHAPE(3), 0), "\"x\" is [3], but the model takes [0,1]"},
        {tensor_filled(DTYPE_FP16, SHAPE(1, 3), 0), "\"x\" is fp16"},
        {NULL, "needs the input \"x\""},
    };
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        Error error = graph_run_error(engines[0], plan, &faults[i].input);
        ck_assert_msg(strstr(error.message, faults[i].message), "%s", error.message);
        tensor_release(faults[i].input);
    }
    plan_release(plan);
    tensor_release(x);
}
END_TEST

static void build_sized_by_input(Graph *graph, void *context) {
    Value *n = graph_input(graph, "n", DTYPE_INT64, &(Dims){0}, context);
    size_t count;
    Dim length = *graph_known_sizes(graph, graph_binary_scalar(graph, OP_MUL, n, 2), &count);
    graph_output(graph, "y", graph_range(graph, length));
}

START_TEST(a_size_may_depend_on_an_input_that_is_known) {
    GraphOptions options = {.fold = engine_fold};
    ck_assert_ptr_null(graph_build(&options, build_sized_by_input, NULL, &(Error){0}));
    ck_assert(options.needs_inputs);
    Tensor *n = TENSOR(DTYPE_INT64, SCALAR, 2),
           *expected = TENSOR(DTYPE_INT64, SHAPE(4), 0, 1, 2, 3);
    Plan *plan = plan_of(build_sized_by_input, n, REWRITE_FREELY);
    Job job = graph_run(engines[0], plan, &n);
    ck_assert(tensor_identical(job.outputs[0], expected));
    job_clear(&job);
    plan_release(plan);
    tensor_release(n);
    tensor_release(expected);
}
END_TEST

static void build_huge_constant(Graph *graph, void *context) {
    (void)context;
    graph_at(graph, NULL, "node \"huge\"");
    Value *value = graph_scalar(graph, DTYPE_FP32, 1);
    value = graph_reshape(graph, value, &DIMS(1));
    for (int i = 0; i < 34; i++)
        value = graph_concat(graph, (Value *[]){value, value}, 2, 0);
    graph_output(graph, "y", value);
}

START_TEST(a_constant_does_not_fold_to_gigabytes) {
    Error error = refusal_of(build_huge_constant, NULL);
    ck_assert_int_eq(error.code, ERROR_TOO_LARGE);
    ck_assert_ptr_nonnull(strstr(error.message, "node \"huge\""));
}
END_TEST

SUITE(dims) {
    use_engines(tests);
    tcase_add_test(tests, formulas_come_to_their_arithmetic);
    tcase_add_test(tests, equal_sizes_get_one_formula);
    tcase_add_test(tests, shape_arithmetic_is_gone_and_what_it_assumed_is_checked);
    tcase_add_test(tests, a_size_may_depend_on_an_input_that_is_known);
    tcase_add_test(tests, a_constant_does_not_fold_to_gigabytes);
}
