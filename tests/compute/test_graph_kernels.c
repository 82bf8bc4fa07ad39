// Reductions, norms and attention, beside their definitions in fp64.
#include "tests/compute/graphs.h"

#include <math.h>
#include <stdlib.h>

// Runs on every engine, and on another number of threads, which must change no bit.
static void check_plan(Plan *plan, Tensor *const *inputs, const Tensor *expected,
                       double tolerance) {
    for (size_t e = 0; e < engine_count; e++) {
        Engine *other = engine_with_threads(engines[e], 3);
        Job job = graph_run(engines[e], plan, inputs), again = graph_run(other, plan, inputs);
        assert_close(job.outputs[0], expected, tolerance);
        ck_assert(same_as_alone(again.outputs[0], job.outputs[0]));
        job_clear(&job);
        job_clear(&again);
        engine_destroy(other);
    }
    plan_release(plan);
}

// Along the middle axis of three.

enum { SCAN = -1 };

typedef struct {
    int op;
    Tensor *input;
} Along;

static void build_along(Graph *graph, void *context) {
    const Along *along = context;
    Value *x = input_like(graph, along->input, 2);
    graph_output(graph, "y",
                 along->op == SCAN ? graph_scan(graph, x, 1)
                                   : graph_reduce(graph, along->op, x, 1U << 1));
}

static Tensor *expect_along(const Along *along) {
    const size_t *dims = along->input->shape.dims;
    int op = along->op;
    Tensor *expected =
        tensor_filled(DTYPE_FP64, SHAPE(dims[0], op == SCAN ? dims[1] : 1, dims[2]), 0);
    for (size_t cell = 0; cell < dims[0] * dims[2]; cell++) {
        double sum = 0, least = INFINITY, place = 0;
        for (size_t i = 0; i < dims[1]; i++) {
            size_t at = (cell / dims[2] * dims[1] + i) * dims[2] + cell % dims[2];
            double value = tensor_at(along->input, at);
            place = value < least ? (double)i : place;
            least = fmin(least, value);
            sum += value;
            if (op == SCAN)
                tensor_set(expected, at, sum);
        }
        if (op != SCAN)
            tensor_set(expected, cell,
                       op == OP_ADD    ? sum
                       : op == OP_MIN  ? least
                       : op == OP_MEAN ? sum / (double)dims[1]
                                       : place);
    }
    return expected;
}

START_TEST(reduces_and_scans_rows_and_lines_of_any_length) {
    static const int OPS_TRIED[] = {OP_ADD, OP_MEAN, OP_MIN, OP_ARG_MIN, SCAN};
    const Shape shapes[] = {SHAPE(700, 3, 1), SHAPE(2, 70001, 1), SHAPE(3, 90, 1100),
                            SHAPE(2, 2500, 3)};
    Random random = {_i};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        bool whole = i % 2 && OPS_TRIED[_i] != OP_MEAN;
        Along along = {OPS_TRIED[_i], tensor_between(&random, whole ? DTYPE_INT32 : DTYPE_FP32,
                                                     shapes[i], -999, 999)};
        Tensor *expected = expect_along(&along);
        check_plan(plan_of(build_along, &along, REWRITE_FREELY), &along.input, expected,
                   whole ? 0 : 1e-7);
        tensor_release(along.input);
        tensor_release(expected);
    }
}
END_TEST

static void build_norm(Graph *graph, void *context) {
    const Along *along = context;
    graph_output(graph, "y",
                 graph_normalise(graph, along->op, input_like(graph, along->input, 1), 2, 0.25));
}

static Tensor *expect_norm(const Along *along) {
    const Tensor *x = along->input;
    Tensor *expected = tensor_filled(DTYPE_FP64, x->shape, 0);
    size_t length = x->shape.dims[1] * x->shape.dims[2];
    for (size_t first = 0; first < shape_count(&x->shape); first += length) {
        double mean = 0, square = 0, powers = 0;
        for (size_t i = first; i < first + length; i++) {
            mean += tensor_at(x, i) / (double)length;
            square += tensor_at(x, i) * tensor_at(x, i) / (double)length;
            powers += exp(tensor_at(x, i));
        }
        mean *= along->op == OP_LAYER_NORM;
        for (size_t i = first; i < first + length; i++)
            tensor_set(expected, i,
                       along->op == OP_SOFTMAX ? exp(tensor_at(x, i)) / powers
                       : along->op == OP_LOG_SOFTMAX
                           ? tensor_at(x, i) - log(powers)
                           : (tensor_at(x, i) - mean) / sqrt(square - mean * mean + 0.25));
    }
    return expected;
}

START_TEST(normalises_short_rows_and_long_ones) {
    static const int OPS_TRIED[] = {OP_SOFTMAX, OP_LOG_SOFTMAX, OP_LAYER_NORM, OP_RMS_NORM};
    Random random = {_i};
    for (size_t width = 5; width < 100000; width *= 14000) {
        Along along = {OPS_TRIED[_i],
                       tensor_between(&random, DTYPE_FP32, SHAPE(2, 2, width), -2, 5)};
        Tensor *expected = expect_norm(&along);
        check_plan(plan_of(build_norm, &along, REWRITE_FREELY), &along.input, expected, 1e-6);
        tensor_release(along.input);
        tensor_release(expected);
    }
}
END_TEST

// Attention over sequences that lie end to end, in [row][head][size].

enum { HEADS = 4, SHARED_HEADS = 2, LONGEST = 300 };

typedef struct {
    Attention attention;
    Tensor *inputs[4]; // q, k, v and the offsets
    Tensor *bias;      // by distance, for each head
} Attending;

static Value *heads_input(Graph *graph, const Tensor *tensor) {
    Value *value = graph_move_axis(graph, input_like(graph, tensor, 1), 0, 1);
    return graph_reshape(graph, value,
                         &DIMS(1, value->dims.at[0], value->dims.at[1], value->dims.at[2]));
}

static void build_attention(Graph *graph, void *context) {
    const Attending *test = context;
    Value *q = heads_input(graph, test->inputs[0]), *k = heads_input(graph, test->inputs[1]);
    Value *v = heads_input(graph, test->inputs[2]);
    Value *offsets =
        graph_input(graph, "offsets", DTYPE_INT64, &DIMS(dim_symbol(graph, NULL)), NULL);
    Value *bias = graph_windows(graph, graph_constant(graph, test->bias), 1,
                                (Windows){LONGEST - 1, LONGEST, LONGEST, -1, 1});
    Value *y = graph_attention(graph, q, k, v, offsets, &test->attention, &bias);
    graph_output(graph, "y",
                 graph_reshape(graph, graph_move_axis(graph, y, 1, 2),
                               &DIMS(y->dims.at[2], HEADS, y->dims.at[3])));
}

static double score(const Attending *test, size_t query, size_t key, size_t head) {
    const Attention *attention = &test->attention;
    size_t size = test->inputs[0]->shape.dims[2],
           distance = query > key ? query - key : key - query;
    if ((attention->causal && key > query) || (attention->window && distance > attention->window))
        return -INFINITY;
    double sum = 0;
    for (size_t i = 0; i < size; i++)
        sum += tensor_at(test->inputs[0], (query * HEADS + head) * size + i) *
               tensor_at(test->inputs[1], (key * SHARED_HEADS + head / 2) * size + i);
    size_t at = head * (2 * LONGEST - 1) + LONGEST - 1 + key - query;
    return sum * attention->scale + (attention->rule_count ? tensor_at(test->bias, at) : 0);
}

static Tensor *expect_attention(const Attending *test) {
    const Tensor *v = test->inputs[2];
    const int64_t *start = test->inputs[3]->data;
    size_t size = v->shape.dims[2];
    Tensor *expected = tensor_filled(DTYPE_FP64, SHAPE(v->shape.dims[0], HEADS, size), 0);
    for (size_t cell = 0; cell < v->shape.dims[0] * HEADS; cell++) {
        size_t query = cell / HEADS, head = cell % HEADS;
        while ((size_t)start[1] <= query)
            start++;
        double *out = (double *)expected->data + cell * size, total = 0;
        for (size_t key = (size_t)start[0]; key < (size_t)start[1]; key++) {
            double weight = exp(score(test, query, key, head));
            total += weight;
            for (size_t i = 0; i < size; i++)
                out[i] += weight * tensor_at(v, (key * SHARED_HEADS + head / 2) * size + i);
        }
        for (size_t i = 0; i < size; i++)
            out[i] /= total;
    }
    return expected;
}

START_TEST(attends_within_each_sequence) {
    enum { ROWS = 1 + 17 + LONGEST };
    Random random = {_i};
    DType dtype = _i % 3 == 2 ? DTYPE_FP16 : DTYPE_FP32;
    size_t size = _i % 2 ? 16 : 7, value_size = _i % 2 ? 16 : 19;
    Attending test = {
        {.scale = 2, .rule_count = _i < 3, .causal = _i & 1, .window = _i & 2 ? 20 : 0},
        {tensor_random(&random, dtype, SHAPE(ROWS, HEADS, size)),
         tensor_random(&random, dtype, SHAPE(ROWS, SHARED_HEADS, size)),
         tensor_random(&random, dtype, SHAPE(ROWS, SHARED_HEADS, value_size)),
         TENSOR(DTYPE_INT64, SHAPE(5), 0, 1, 18, 18, ROWS)},
        tensor_random(&random, DTYPE_FP32, SHAPE(HEADS, 2 * LONGEST - 1))};
    Tensor *expected = expect_attention(&test);
    Plan *plan = plan_of(build_attention, &test, REWRITE_FREELY);
    ck_assert_str_eq(plan_text(plan), "attention");
    check_plan(plan_retain(plan), test.inputs, expected,
               dtype == DTYPE_FP16 || testing_gpu() ? 1e-3 : 2e-6);
    tensor_set(test.inputs[3], 2, ROWS + 1);
    ck_assert_int_eq(graph_run_error(engines[0], plan, test.inputs).code, ERROR_INVALID_VALUE);
    plan_release(plan);
    for (size_t i = 0; i < COUNT_OF(test.inputs); i++)
        tensor_release(test.inputs[i]);
    tensor_release(test.bias);
    tensor_release(expected);
}
END_TEST

static void build_pooling(Graph *graph, void *context) {
    Tensor *const *inputs = context;
    Value *x = input_like(graph, inputs[0], 1), *offsets = input_like(graph, inputs[1], 0);
    graph_output(graph, "y", graph_reduce_ragged(graph, OP_MEAN, x, offsets));
}

START_TEST(pools_each_sequence) {
    Tensor *inputs[] = {TENSOR(DTYPE_FP32, SHAPE(4, _i + 1), 1, 2, 3, 7, 5, 6, 10, 8),
                        TENSOR(DTYPE_INT64, SHAPE(3), 0, 1, 4)};
    Tensor *expected =
        _i ? TENSOR(DTYPE_FP32, SHAPE(2, 2), 1, 2, 6, 7) : TENSOR(DTYPE_FP32, SHAPE(2, 1), 1, 4);
    check_plan(plan_of(build_pooling, inputs, REWRITE_FREELY), inputs, expected, 0);
    tensor_release(inputs[0]);
    tensor_release(inputs[1]);
    tensor_release(expected);
}
END_TEST

SUITE(graph_kernels) {
    use_engines(tests);
    tcase_add_loop_test(tests, reduces_and_scans_rows_and_lines_of_any_length, 0, 5);
    tcase_add_loop_test(tests, normalises_short_rows_and_long_ones, 0, 4);
    tcase_add_loop_test(tests, attends_within_each_sequence, 0, 6);
    tcase_add_loop_test(tests, pools_each_sequence, 0, 2);
}
