// Whole networks on a GPU, beside the CPU: in 16 bits, merged with others, and replayed.
#include "tests/gpu/encoder.h"

#include <string.h>

static const struct {
    Precision precision;
    DType weights;
    double tolerance;
    const char *kernel;
} MODES[] = {{PRECISION_FULL, DTYPE_FP16, 2e-5, " fp32 x fp16"},
             {PRECISION_FP16, DTYPE_FP16, 1e-2, " fp16 x fp16"},
             {PRECISION_BF16, DTYPE_FP32, 8e-2, " bf16 x fp32"}};

// The second run of a size is recorded, and the third is replayed.
START_TEST(encodes_ragged_texts_as_the_cpu_does) {
    static const size_t HEAD_SIZES[] = {32, 64, 128, 24}, LENGTHS[] = {1, 17, 130, 64};
    size_t mode = (size_t)_i % COUNT_OF(MODES), form = (size_t)_i / COUNT_OF(MODES);
    Plan *plan = encoder_plan((Encoder){HEAD_SIZES[form], MODES[mode].weights, form % 2});
    for (uint64_t seed = 0; seed < 3; seed++) {
        Job job = encoder_job(plan, MODES[mode].precision, seed, LENGTHS, COUNT_OF(LENGTHS));
        batch_finish(batch_of(&job, 1));
        ck_assert_msg(strstr(job.kernel, MODES[mode].kernel), "%s ran", job.kernel);
        ck_assert_uint_eq(job.batch_rows, 212);
        check_and_clear(&job, MODES[mode].tolerance);
    }
    plan_release(plan);
}
END_TEST

// A warp needs three steps to find a text among so many.
START_TEST(finds_each_text_among_very_many) {
    enum { COUNT = 1100 };
    size_t lengths[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        lengths[i] = i % 500 == 7 ? 70 : 1 + i % 2;
    Plan *plan = encoder_plan((Encoder){8, DTYPE_FP16, _i});
    Job job = encoder_job(plan, PRECISION_FP16, 0, lengths, COUNT);
    batch_finish(batch_of(&job, 1));
    check_and_clear(&job, 1e-2);
    plan_release(plan);
}
END_TEST

// Rows of each length that has a kernel of its own, with gains of both dtypes.
typedef struct {
    size_t columns;
    DType gains;
    int op;
    bool has_bias;
} Norming;

static const Norming NORMINGS[] = {{384, DTYPE_FP32, OP_LAYER_NORM, true},
                                   {768, DTYPE_FP16, OP_LAYER_NORM, true},
                                   {1016, DTYPE_FP32, OP_RMS_NORM, false},
                                   {1032, DTYPE_FP16, OP_RMS_NORM, true}};

static void build_norming(Graph *graph, void *context) {
    const Norming *test = context;
    Random random = {1};
    Value *y = graph_input(graph, "x", DTYPE_FP16,
                           &DIMS(dim_symbol(graph, NULL), (Dim)test->columns), NULL);
    y = graph_normalise(graph, test->op, y, 1, 1e-5);
    for (int i = 0; i <= test->has_bias; i++) {
        Value *row = constant_of(graph, tensor_random(&random, test->gains, SHAPE(test->columns)));
        y = graph_binary(graph, i ? OP_ADD : OP_MUL, graph_cast(graph, y, test->gains), row);
    }
    graph_output(graph, "y", graph_cast(graph, y, DTYPE_FP16));
}

START_TEST(normalises_16_bit_rows_of_any_length) {
    Plan *plan = plan_of(build_norming, (void *)&NORMINGS[_i], REWRITE_FREELY);
    Tensor *x = tensor_between(&(Random){_i}, DTYPE_FP16, SHAPE(37, NORMINGS[_i].columns), 1, 4);
    Job job = graph_job(plan, &x);
    job.precision = PRECISION_FP16;
    batch_finish(batch_of(&job, 1));
    check_and_clear(&job, 4e-3);
    tensor_release(x);
    plan_release(plan);
}
END_TEST

enum { CROWD = 7 };

static void gather_crowd(Plan *plan, Job *jobs) {
    static const size_t LENGTHS[CROWD + 2] = {3, 1, 20, 9, 1, 5, 33, 2, 4};
    for (size_t i = 0; i < CROWD; i++)
        jobs[i] = encoder_job(plan, PRECISION_FULL, i, LENGTHS + i, 1 + i % 3);
}

START_TEST(merges_texts_and_gives_each_job_its_own) {
    Plan *plan = encoder_plan((Encoder){16, DTYPE_FP32, _i});
    Job jobs[CROWD];
    gather_crowd(plan, jobs);
    Batch *batch = batch_of(jobs, CROWD);
    batch_drop(batch, &jobs[2]);
    job_clear(&jobs[2]);
    batch_finish(batch);
    for (size_t i = 0; i < CROWD; i++) {
        if (i == 2)
            continue;
        ck_assert_uint_eq(jobs[i].batch_requests, CROWD);
        check_and_clear(&jobs[i], 2e-5);
    }
    plan_release(plan);
}
END_TEST

// A word that does not exist, and a pick that would be a row of the next job.
START_TEST(fails_only_the_member_that_is_at_fault) {
    Plan *plan = encoder_plan((Encoder){16, DTYPE_FP32, true});
    Job jobs[CROWD];
    gather_crowd(plan, jobs);
    tensor_set(jobs[3].inputs[_i ? 2 : 0], 0, _i ? 9 : ENCODER_WORDS);
    batch_finish(batch_of(jobs, CROWD));
    ck_assert_str_eq(jobs[3].error.message,
                     _i ? "the index 9 is out of range for an axis of size 9"
                        : "the index 50 is out of range for an axis of size 50");
    job_clear(&jobs[3]);
    for (size_t i = 0; i < CROWD; i++)
        if (i != 3)
            check_and_clear(&jobs[i], 2e-5);
    plan_release(plan);
}
END_TEST

// Graphs of x[batch][4][16]. All from MIXED_BY_SUM on mix their rows, and must not merge.
enum {
    APART_BY_PRODUCTS,
    APART_BY_VIEWS,
    MIXED_BY_SUM,
    MIXED_BY_ORDER,
    MIXED_BY_COUNT,
    MIXED_BY_PLACE,
    MIXED_BY_SCALE,
    MIXED_BY_RESHAPING,
    FORMS
};

static Value *apply_form(Graph *graph, int form, Value *x) {
    Dim batch = x->dims.at[0];
    Value *flat = graph_reshape(graph, x, &DIMS(dim_mul(graph, batch, 4), 16)), *other;
    switch (form) {
    case APART_BY_PRODUCTS:
        other = graph_matmul(graph, x, graph_move_axis(graph, x, 1, 2));
        return graph_top_k(graph, graph_reshape(graph, other, &DIMS(batch, 16)), 3, false).values;
    case APART_BY_VIEWS:
        other = graph_reduce(graph, OP_MAX, graph_slice(graph, flat, 1, 15, 8, -2), 2);
        return graph_concat(graph, (Value *[]){flat, other}, 2, 1);
    case MIXED_BY_SUM: other = graph_reduce(graph, OP_ADD, x, 1); break;
    case MIXED_BY_ORDER:
        other = graph_slice(graph, x, 0, dim_sub(graph, batch, 1), batch, -1);
        break;
    case MIXED_BY_COUNT: other = graph_sizes(graph, DTYPE_INT64, &DIMS(1), &batch); break;
    case MIXED_BY_PLACE:
        other = graph_reshape(graph, graph_range(graph, batch), &DIMS(batch, 1, 1));
        break;
    case MIXED_BY_SCALE:
        other = graph_fit_scales(graph, x, &(Dims){0}, NULL, DTYPE_INT8).scale;
        break;
    default: other = graph_move_axis(graph, graph_reshape(graph, x, &DIMS(4, batch, 16)), 0, 1);
    }
    return graph_binary(graph, OP_ADD, x, graph_cast(graph, other, DTYPE_FP32));
}

static void build_form(Graph *graph, void *form) {
    Value *x = graph_input(graph, "x", DTYPE_FP32, &DIMS(dim_symbol(graph, NULL), 4, 16), NULL);
    Value *weights = constant_of(graph, tensor_random(&(Random){1}, DTYPE_FP32, SHAPE(16, 16)));
    graph_output(graph, "y", apply_form(graph, *(int *)form, graph_matmul(graph, x, weights)));
}

START_TEST(merges_graphs_only_where_rows_stay_apart) {
    Plan *plan = plan_of(build_form, &_i, REWRITE_FREELY);
    ck_assert_int_eq(plan->graph->keeps_rows_apart, _i < MIXED_BY_SUM);
    Random random = {_i};
    Job jobs[CROWD];
    for (size_t i = 0; i < CROWD; i++) {
        Tensor *x = tensor_random(&random, DTYPE_FP32, SHAPE(1 + i * i % 5, 4, 16));
        jobs[i] = graph_job(plan, &x);
        tensor_release(x);
    }
    batch_finish(batch_of(jobs, CROWD));
    for (size_t i = 0; i < CROWD; i++)
        check_and_clear(&jobs[i], 2e-5);
    plan_release(plan);
}
END_TEST

// What a product's own kernel can finish, and then some that it cannot.
typedef struct {
    size_t rows, columns, depth;
    DType weights;
    int activation, joining;
} Finishing;

static void build_finishing(Graph *graph, void *context) {
    const Finishing *test = context;
    Random random = {1};
    Dim rows = dim_symbol(graph, NULL);
    Value *x = graph_input(graph, "x", DTYPE_FP16, &DIMS(rows, (Dim)test->depth), NULL);
    Value *other = graph_input(graph, "other", DTYPE_FP16, &DIMS(rows, (Dim)test->columns), NULL);
    Value *weights = constant_of(
        graph, tensor_between(&random, test->weights, SHAPE(test->columns, test->depth), -2, 2));
    if (!dtype_is_float(test->weights))
        weights = graph_dequantise(graph, weights, graph_scalar(graph, DTYPE_FP16, 0.5), NULL, NULL,
                                   DTYPE_FP16);
    Value *bias = constant_of(graph, tensor_random(&random, DTYPE_FP16, SHAPE(test->columns)));
    Value *y = graph_product(graph, x, weights, bias, (Matmul){1, 1, .trans_b = true});
    graph_output(
        graph, "y",
        graph_binary(graph, test->joining, graph_unary(graph, test->activation, y), other));
}

static const Finishing FINISHINGS[] = {
    {5, 40, 48, DTYPE_FP16, OP_GELU, OP_ADD},        {70, 72, 20, DTYPE_FP16, OP_SILU, OP_MUL},
    {3, 2056, 2048, DTYPE_FP16, OP_RELU, OP_ADD},    {3, 264, 16384, DTYPE_FP16, OP_TANH, OP_MUL},
    {70, 72, 128, DTYPE_INT4, OP_SIGMOID, OP_ADD},   {9, 72, 2048, DTYPE_INT8, OP_GELU, OP_MUL},
    {300, 72, 64, DTYPE_INT8, OP_GELU_TANH, OP_ADD}, {5, 40, 48, DTYPE_FP16, OP_GELU, OP_SUB},
    {5, 41, 48, DTYPE_FP16, OP_GELU, OP_ADD},        {5, 40, 48, DTYPE_FP16, OP_SIN, OP_ADD},
};

START_TEST(finishes_products_in_every_kernel) {
    const Finishing *test = &FINISHINGS[_i];
    Random random = {_i};
    Plan *plan = plan_of(build_finishing, (void *)test, REWRITE_FREELY);
    Tensor *inputs[] = {
        tensor_between(&random, DTYPE_FP16, SHAPE(test->rows, test->depth), -0.1, 0.1),
        tensor_random(&random, DTYPE_FP16, SHAPE(test->rows, test->columns))};
    Job job = graph_job(plan, inputs);
    job.precision = PRECISION_FP16;
    batch_finish(batch_of(&job, 1));
    check_and_clear(&job, 4e-3);
    tensor_release(inputs[0]);
    tensor_release(inputs[1]);
    plan_release(plan);
}
END_TEST

// Angles, as rotary embeddings make them. In 16 bits the positions would be off by whole turns.
static void build_angles(Graph *graph, void *context) {
    Value *positions = graph_cast(graph, input_like(graph, context, 1), DTYPE_FP32);
    Value *angles = graph_matmul(graph, positions,
                                 constant_of(graph, TENSOR(DTYPE_FP32, SHAPE(1, 2), 1, 0.37)));
    graph_output(graph, "y",
                 graph_binary(graph, OP_ADD, graph_unary(graph, OP_SIN, angles),
                              graph_unary(graph, OP_COS, angles)));
}

START_TEST(keeps_positions_in_32_bits) {
    Tensor *positions = TENSOR(DTYPE_INT64, SHAPE(3, 1), 1, 4099, 100001);
    Plan *plan = plan_of(build_angles, positions, REWRITE_FREELY);
    Job job = graph_job(plan, &positions);
    job.precision = PRECISION_FP16;
    batch_finish(batch_of(&job, 1));
    check_and_clear(&job, 1e-6);
    tensor_release(positions);
    plan_release(plan);
}
END_TEST

// Half of the lists have another epsilon, and so are not like the rest.
static StepJob block_of_steps(size_t index, Tensor *weights) {
    Tensor *x = tensor_random(&(Random){index}, DTYPE_FP32, SHAPE(1 + index % 3, 32));
    StepJob job = step_job(x, OP_MATMUL, tensor_retain(weights));
    job_then(&job, OP_GELU, NULL);
    job_then(&job, OP_MATMUL, tensor_retain(weights));
    job_then(&job, OP_LAYER_NORM, NULL)->epsilon = index % 2 ? 1 : 1e-5;
    job_then(&job, OP_TOP_K, NULL)->top_k.k = 5;
    return job;
}

START_TEST(merges_lists_of_steps_that_are_alike) {
    Tensor *weights = tensor_random(&(Random){99}, DTYPE_FP32, SHAPE(32, 32));
    weights->stored = true;
    StepJob jobs[CROWD];
    for (size_t i = 0; i < CROWD; i++)
        jobs[i] = block_of_steps(i, weights);
    batch_finish(batch_start(engines[0], jobs, CROWD));
    for (size_t i = 0; i < CROWD; i++) {
        StepJob alone = block_of_steps(i, weights);
        alone.job.device = DEVICE_CPU;
        job_admit(engines[0], &alone);
        ck_assert(engine_run(engines[0], &alone.job));
        assert_close(job_result(&jobs[i]), job_result(&alone), 2e-5);
        ck_assert(tensor_identical(job_indices(&jobs[i]), job_indices(&alone)));
        step_job_clear(&alone);
        step_job_clear(&jobs[i]);
    }
    tensor_release(weights);
}
END_TEST

SUITE(networks) {
    use_engines(tests);
    tcase_add_loop_test(tests, encodes_ragged_texts_as_the_cpu_does, 0, 4 * COUNT_OF(MODES));
    tcase_add_loop_test(tests, finds_each_text_among_very_many, 0, 2);
    tcase_add_loop_test(tests, normalises_16_bit_rows_of_any_length, 0, COUNT_OF(NORMINGS));
    tcase_add_loop_test(tests, merges_texts_and_gives_each_job_its_own, 0, 2);
    tcase_add_loop_test(tests, fails_only_the_member_that_is_at_fault, 0, 2);
    tcase_add_loop_test(tests, merges_graphs_only_where_rows_stay_apart, 0, FORMS);
    tcase_add_loop_test(tests, finishes_products_in_every_kernel, 0, COUNT_OF(FINISHINGS));
    tcase_add_test(tests, keeps_positions_in_32_bits);
    tcase_add_test(tests, merges_lists_of_steps_that_are_alike);
}
