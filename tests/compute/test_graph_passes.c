// Seeded random networks give the same values with and without the passes, and alone or stacked.
#include "tests/compute/graphs.h"

#include <math.h>
#include <string.h>

enum { WIDTH = 24, HEADS = 3, HEAD_SIZE = WIDTH / HEADS, MAX_KEPT = 16 };

// Blocks on [batch][tokens][WIDTH], each spelt in one of the ways that exporters have.
typedef struct {
    Random random;
    Graph *graph;
    Value *kept[MAX_KEPT];
    size_t kept_count;
} Network;

static size_t pick(Network *net, size_t limit) {
    return random_below(&net->random, limit);
}

static Value *weights(Network *net, Shape shape) {
    return constant_of(net->graph, tensor_between(&net->random, DTYPE_FP32, shape, -0.4, 0.4));
}

static Value *number(const Network *net, double value) {
    return graph_scalar(net->graph, DTYPE_FP32, value);
}

// In either order.
static Value *commute(Network *net, int op, Value *a, Value *b) {
    bool swaps = pick(net, 2);
    return graph_binary(net->graph, op, swaps ? b : a, swaps ? a : b);
}

static Value *times(Network *net, Value *x, double factor) {
    return pick(net, 2) ? commute(net, OP_MUL, x, number(net, factor))
                        : graph_binary_scalar(net->graph, OP_DIV, x, 1 / factor);
}

static Value *dense(Network *net, Value *x) {
    Value *product = graph_matmul(net->graph, x, weights(net, SHAPE(WIDTH, WIDTH)));
    return commute(net, OP_ADD, product, weights(net, SHAPE(WIDTH)));
}

static Value *gate(Network *net, Value *x, Value *curve) {
    Value *factors[] = {x, commute(net, OP_ADD, curve, number(net, 1))};
    size_t halved = pick(net, 3);
    if (halved < 2)
        factors[halved] = times(net, factors[halved], 0.5);
    Value *product = commute(net, OP_MUL, factors[0], factors[1]);
    return halved < 2 ? product : times(net, product, 0.5);
}

static Value *gelu(Network *net, Value *x) {
    return gate(net, x, graph_unary(net->graph, OP_ERF, times(net, x, M_SQRT1_2)));
}

static Value *gelu_tanh(Network *net, Value *x) {
    Value *cube = pick(net, 2) ? graph_binary_scalar(net->graph, OP_POW, x, 3)
                               : commute(net, OP_MUL, x, commute(net, OP_MUL, x, x));
    Value *sum = commute(net, OP_ADD, x, times(net, cube, 0.044715));
    return gate(net, x, graph_unary(net->graph, OP_TANH, times(net, sum, sqrt(2 / M_PI))));
}

static Value *silu(Network *net, Value *x) {
    return commute(net, OP_MUL, x, graph_unary(net->graph, OP_SIGMOID, x));
}

// Looks like GELU, but is not.
static Value *near_miss(Network *net, Value *x) {
    return gate(net, x, graph_unary(net->graph, OP_ERF, times(net, x, 0.707)));
}

static Value *rms_norm(Network *net, Value *x) {
    Graph *graph = net->graph;
    Value *mean = graph_reduce(graph, OP_MEAN, graph_binary_scalar(graph, OP_POW, x, 2), 1U << 2);
    Value *root = graph_unary(graph, OP_SQRT, commute(net, OP_ADD, mean, number(net, 1e-3)));
    return pick(net, 2)
               ? graph_binary(graph, OP_DIV, x, root)
               : commute(net, OP_MUL, x, graph_binary(graph, OP_DIV, number(net, 1), root));
}

static Value *layer_norm(Network *net, Value *x) {
    Value *mean = graph_reduce(net->graph, OP_MEAN, x, 1U << 2);
    return rms_norm(net, graph_binary(net->graph, OP_SUB, x, mean));
}

static Value *heads(Network *net, Value *x) {
    Value *split = graph_reshape(net->graph, dense(net, x),
                                 &DIMS(x->dims.at[0], x->dims.at[1], HEADS, HEAD_SIZE));
    return graph_move_axis(net->graph, split, 2, 1);
}

static Value *mask_scores(Network *net, Value *scores) {
    Graph *graph = net->graph;
    Dim tokens = scores->dims.at[3];
    Value *keys = graph_range(graph, tokens),
          *queries = graph_reshape(graph, keys, &DIMS(tokens, 1));
    Value *later = graph_binary(graph, OP_GT, keys, queries);
    switch (pick(net, 4)) {
    case 0: return graph_select(graph, later, number(net, -INFINITY), scores);
    case 1: return graph_select(graph, later, scores, number(net, -1e4));
    case 2:
        return commute(net, OP_ADD, scores, times(net, graph_cast(graph, later, DTYPE_FP32), -3));
    default: return times(net, graph_unary(graph, OP_TANH, scores), 2);
    }
}

static Value *attention(Network *net, Value *x) {
    Graph *graph = net->graph;
    Value *q = heads(net, x), *k = heads(net, x), *v = heads(net, x);
    Dim batch = x->dims.at[0], tokens = x->dims.at[1];
    if (pick(net, 2)) { // by way of three axes, which takes a copy
        k = graph_reshape(graph, k, &DIMS(dim_mul(graph, batch, HEADS), tokens, HEAD_SIZE));
        k = graph_reshape(graph, graph_move_axis(graph, k, 2, 1),
                          &DIMS(batch, HEADS, HEAD_SIZE, tokens));
    } else {
        k = graph_move_axis(graph, k, 3, 2);
    }
    Value *scores = pick(net, 2) ? graph_matmul(graph, times(net, q, 0.6), times(net, k, 0.6))
                                 : times(net, graph_matmul(graph, q, k), 0.36);
    Value *shares = graph_normalise(graph, OP_SOFTMAX, mask_scores(net, scores), 1, 0);
    if (pick(net, 2))
        shares =
            graph_select(graph, graph_binary(graph, OP_NE, shares, shares), number(net, 0), shares);
    return graph_reshape(graph, graph_move_axis(graph, graph_matmul(graph, shares, v), 1, 2),
                         &x->dims);
}

// Three tokens at a time, as a convolution does, with its result seen channels first.
static Value *convolution(Network *net, Value *x) {
    Graph *graph = net->graph;
    Value *padded = graph_pad(graph, x, (Dim[]){0, 1, 0}, (Dim[]){0, 1, 0}, number(net, 0));
    Value *patches = graph_windows(graph, padded, 1, (Windows){0, x->dims.at[1], 3, 1, 1});
    Value *y = graph_product(graph, patches, weights(net, SHAPE(3 * WIDTH, WIDTH)), NULL,
                             (Matmul){.alpha = 1, .depth_axes = 2});
    y = commute(net, OP_MUL, graph_move_axis(graph, y, 2, 1), weights(net, SHAPE(WIDTH, 1)));
    return graph_move_axis(graph, graph_unary(graph, OP_RELU, y), 1, 2);
}

static Value *residual(Network *net, Value *x) {
    return commute(net, OP_ADD, x, net->kept[pick(net, net->kept_count)]);
}

static Value *rounded(Network *net, Value *x) {
    Value *whole =
        graph_cast(net->graph, graph_binary_scalar(net->graph, OP_GT, net->kept[0], 0), DTYPE_INT8);
    return graph_binary(net->graph, OP_SUB, x, graph_cast(net->graph, whole, DTYPE_FP32));
}

// A mask that is expanded first, and worked on afterwards.
static Value *masked(Network *net, Value *x) {
    Graph *graph = net->graph;
    int axis = (int)pick(net, 3);
    Value *all = graph_expand(graph, graph_slice(graph, net->kept[0], axis, 0, 1, 1), &x->dims);
    Value *mask =
        graph_select(graph, graph_binary_scalar(graph, OP_GT, all, 0), all, number(net, -1));
    return commute(net, OP_ADD, x, mask);
}

static Value *outer(Network *net, Value *x) {
    Graph *graph = net->graph;
    Value *column = graph_slice(graph, graph_unary(graph, OP_TANH, x), 2, 0, 1, 1);
    return graph_matmul(graph, column, graph_slice(graph, x, 1, 0, 1, 1));
}

// A scale for all the weights, or for each column.
static Value *some_scales(Network *net, Shape by_column) {
    Shape shape = pick(net, 2) ? by_column : (Shape){0};
    return constant_of(net->graph, tensor_between(&net->random, DTYPE_FP32, shape, 1e-3, 3e-3));
}

static Value *codes(Network *net, DType dtype, Shape shape) {
    return constant_of(net->graph, tensor_random(&net->random, dtype, shape));
}

// Takes half of each, in a way that fuses behind neither.
static Value *combine(Network *net, Value *const siblings[2]) {
    Value *halves[2];
    for (size_t i = 0; i < 2; i++)
        halves[i] = graph_slice(net->graph, siblings[i], 2, (Dim)pick(net, 2), WIDTH / 2, 2);
    return graph_concat(net->graph, halves, 2, 2);
}

// It quantises the input, which no pass has touched: a last bit could change a code.
static Value *dynamic_int8(Network *net, Value *x) {
    Graph *graph = net->graph;
    x = net->kept[0];
    FittedScales fitted = graph_fit_scales(graph, x, &(Dims){0}, NULL, DTYPE_UINT8);
    Value *a = graph_quantise(graph, x, fitted.scale, fitted.zero_point, NULL, DTYPE_UINT8, false);
    Value *siblings[2];
    for (size_t i = 0; i < 2; i++) {
        Value *b = graph_dequantise(graph, codes(net, DTYPE_INT8, SHAPE(WIDTH, WIDTH)), NULL,
                                    codes(net, DTYPE_INT8, (Shape){0}), NULL, DTYPE_INT32);
        Value *sums = graph_matmul(
            graph, graph_dequantise(graph, a, NULL, fitted.zero_point, NULL, DTYPE_INT32), b);
        Value *scales = commute(net, OP_MUL, fitted.scale, some_scales(net, SHAPE(WIDTH)));
        Value *y = commute(net, OP_MUL, graph_cast(graph, sums, DTYPE_FP32), scales);
        siblings[i] = commute(net, OP_ADD, y, weights(net, SHAPE(WIDTH)));
    }
    return combine(net, siblings);
}

static Value *four_bits(Network *net, Value *x) {
    Value *siblings[2];
    bool transposed = pick(net, 2);
    Shape entries = transposed ? SHAPE(WIDTH, 2) : SHAPE(2, WIDTH);
    size_t block[MAX_RANK] = {transposed ? 1 : 16, transposed ? 16 : 1};
    for (size_t i = 0; i < 2; i++) {
        Value *all = codes(net, DTYPE_UINT4, SHAPE(WIDTH, WIDTH));
        Value *scale = graph_binary_scalar(net->graph, OP_MUL, weights(net, entries), 0.1);
        Value *zero = codes(net, DTYPE_UINT4, transposed ? entries : (Shape){0});
        Value *b = graph_dequantise(net->graph, all, scale, zero, block, DTYPE_FP32);
        siblings[i] =
            graph_product(net->graph, x, b, NULL, (Matmul){.alpha = 1, .trans_b = transposed});
    }
    return combine(net, siblings);
}

static const struct {
    Value *(*block)(Network *net, Value *x);
    const char *plan;
} BLOCKS[] = {
    {dense, "matmul add"},
    {gelu, "gelu"},
    {gelu_tanh, "gelu_tanh"},
    {silu, "silu"},
    {rms_norm, "rms_norm"},
    {layer_norm, "layer_norm"},
    {convolution, "assemble, matmul mul relu"},
    {outer, "tanh, mul"},
    {dynamic_int8, "fit_scales, cast, matmul, assemble"},
    {four_bits, "matmul, assemble"},
    {masked, "gt, select, add"},
    {attention, NULL},
    {near_miss, NULL},
    {residual, NULL},
    {rounded, NULL},
};

typedef struct {
    uint64_t seed;
    int only_block; // or -1, for a random network
} Blueprint;

static void build_network(Graph *graph, void *context) {
    const Blueprint *blueprint = context;
    Network net = {.random = {blueprint->seed}, .graph = graph};
    Dims dims = DIMS(dim_symbol(graph, "batch"), dim_symbol(graph, "tokens"), WIDTH);
    Value *x = graph_input(graph, "x", DTYPE_FP32, &dims, NULL);
    for (size_t i = 0, count = blueprint->only_block < 0 ? 2 + pick(&net, 9) : 1; i < count; i++) {
        net.kept[net.kept_count++] = x;
        size_t block = blueprint->only_block < 0 ? pick(&net, COUNT_OF(BLOCKS))
                                                 : (size_t)blueprint->only_block;
        x = BLOCKS[block].block(&net, x);
    }
    graph_output(graph, "y", x);
    if (blueprint->only_block < 0)
        graph_output(graph, "inner", net.kept[pick(&net, net.kept_count)]);
}

static Tensor *random_input(Random *random) {
    return tensor_random(random, DTYPE_FP32,
                         SHAPE(1 + random_below(random, 3), 1 + random_below(random, 20), WIDTH));
}

START_TEST(the_passes_change_no_value) {
    for (uint64_t seed = 40 * (uint64_t)_i; seed < 40 * (uint64_t)(_i + 1); seed++) {
        Blueprint blueprint = {seed, -1};
        Plan *fused = plan_of(build_network, &blueprint, REWRITE_FREELY);
        Plan *plain = plan_of(build_network, &blueprint, REWRITE_NOTHING);
        Tensor *x = random_input(&(Random){seed});
        Engine *engine = engines[seed % engine_count];
        Job got = graph_run(engine, fused, &x), expected = graph_run(engine, plain, &x);
        ck_assert_uint_eq(plain->stage_count, plain->graph->node_count);
        for (size_t i = 0; i < 2; i++)
            assert_close(got.outputs[i], expected.outputs[i], 2e-5);
        job_clear(&got);
        job_clear(&expected);
        tensor_release(x);
        plan_release(fused);
        plan_release(plain);
    }
}
END_TEST

START_TEST(recognises_each_spelling) {
    for (uint64_t seed = 0; seed < 40; seed++) {
        Plan *plan = plan_of(build_network, &(Blueprint){seed, _i}, REWRITE_FREELY);
        const char *text = plan_text(plan), *product = strstr(text, "matmul");
        if (BLOCKS[_i].plan)
            ck_assert_str_eq(text, BLOCKS[_i].plan);
        else if (BLOCKS[_i].block == attention) // with Q, K and V joined, and nothing copied
            ck_assert_msg(strstr(text, "attention") && !strstr(product + 1, "matmul") &&
                              strncmp(product, "matmul,", 7) == 0 && !strstr(text, ", cast,"),
                          "%s", text);
        else
            ck_assert_ptr_null(strstr(text, "gelu"));
        plan_release(plan);
    }
}
END_TEST

START_TEST(jobs_of_any_lengths_stack_and_keep_their_bits) {
    enum { COUNT = 5 };
    for (uint64_t seed = 0; seed < 25; seed++) {
        Random random = {seed};
        Engine *engine = engines[seed % engine_count], *lone = engine_with_threads(engine, 1);
        Plan *plan = plan_of(build_network, &(Blueprint){seed, -1}, REWRITE_FREELY);
        Job jobs[COUNT], *members[COUNT];
        for (size_t i = 0; i < COUNT; i++) {
            Tensor *x = random_input(&random);
            jobs[i] = graph_job(plan, &x);
            members[i] = &jobs[i];
            ck_assert(engine_admit(engine, &jobs[i], SIZE_MAX, &jobs[i].error));
            tensor_release(x);
        }
        batch_finish(batch_create(engine, members, COUNT));
        for (size_t i = 0; i < COUNT; i++) {
            Job alone = graph_run(lone, plan, jobs[i].inputs);
            ck_assert(same_as_alone(jobs[i].outputs[0], alone.outputs[0]));
            if (jobs[i].cost.weights || !testing_gpu()) // which merges others too
                ck_assert_uint_eq(jobs[i].batch_requests, jobs[i].cost.weights ? COUNT : 1);
            job_clear(&alone);
            job_clear(&jobs[i]);
        }
        plan_release(plan);
        engine_destroy(lone);
    }
}
END_TEST

static void build_deep_network(Graph *graph, void *context) {
    Network net = {.graph = graph};
    Value *x = input_like(graph, context, 2);
    for (int i = 0; i < 20; i++)
        x = layer_norm(&net, commute(&net, OP_ADD, dense(&net, gelu(&net, dense(&net, x))), x));
    graph_output(graph, "y", x);
}

START_TEST(a_deep_network_reuses_its_arena_and_keeps_only_packed_weights) {
    Tensor *x = random_input(&(Random){1});
    Plan *plan = plan_of(build_deep_network, x, REWRITE_FREELY);
    ck_assert_uint_le(plan->slot_count - plan->output_slots, 3);
    Job before = graph_run(engines[0], plan, &x), packing = {.only_packs = true};
    ck_assert(job_start(&packing, plan, &packing.error) &&
              engine_admit(engines[0], &packing, SIZE_MAX, &packing.error) &&
              engine_run(engines[0], &packing));
    ck_assert(packing.cost.weights->is_shed != testing_gpu());
    Job after = graph_run(engines[0], plan, &x);
    ck_assert(tensor_identical(before.outputs[0], after.outputs[0]));
    job_clear(&before);
    job_clear(&packing);
    job_clear(&after);
    plan_release(plan);
    tensor_release(x);
}
END_TEST

SUITE(graph_passes) {
    use_engines(tests);
    tcase_add_loop_test(tests, the_passes_change_no_value, 0, 5);
    tcase_add_loop_test(tests, recognises_each_spelling, 0, COUNT_OF(BLOCKS));
    tcase_add_test(tests, jobs_of_any_lengths_stack_and_keep_their_bits);
    tcase_add_test(tests, a_deep_network_reuses_its_arena_and_keeps_only_packed_weights);
}
