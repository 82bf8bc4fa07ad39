// Two layers of two heads, with random weights.
#include "tests/gpu/encoder.h"

#include <math.h>
#include <stdlib.h>

enum { HEADS = 2, LAYERS = 2, MAX_RESULT = 1 << 30 };
enum { IDS, OFFSETS, PICKS, INPUTS };

typedef struct {
    Graph *graph;
    Encoder encoder;
    Random random;
    Value *inputs[INPUTS];
} Building;

static Value *parameter(Building *all, DType dtype, Shape shape, double bound) {
    return constant_of(all->graph, tensor_between(&all->random, dtype, shape, -bound, bound));
}

static Value *linear(Building *all, Value *x, size_t outputs) {
    size_t depth = (size_t)x->dims.at[1];
    Value *weights =
        parameter(all, all->encoder.weights, SHAPE(outputs, depth), 2 / sqrt((double)depth));
    return graph_product(all->graph, x, weights, parameter(all, DTYPE_FP32, SHAPE(outputs), 1),
                         (Matmul){.alpha = 1, .beta = 1, .trans_b = true});
}

static Value *norm(Building *all, Value *x) {
    Graph *graph = all->graph;
    Shape shape = SHAPE((size_t)x->dims.at[1]);
    x = graph_normalise(graph, all->encoder.is_modern ? OP_RMS_NORM : OP_LAYER_NORM, x, 1, 1e-6);
    x = graph_binary(graph, OP_MUL, x, parameter(all, DTYPE_FP32, shape, 1));
    return graph_binary(graph, OP_ADD, x, parameter(all, DTYPE_FP32, shape, 1));
}

// As a rotary embedding does, but by the word and not by its position.
static Value *turn(Building *all, Value *x) {
    Graph *graph = all->graph;
    Dim rows = x->dims.at[0], half = (Dim)all->encoder.head_size / 2;
    Value *table = parameter(all, DTYPE_FP32, SHAPE(ENCODER_WORDS, 1, 2, (size_t)half), 1);
    Value *halves = graph_reshape(graph, x, &DIMS(rows, HEADS, 2, half));
    Value *crossed = graph_binary(graph, OP_MUL, graph_slice(graph, halves, 2, 1, 2, -1),
                                  graph_gather(graph, table, all->inputs[IDS], 0));
    return graph_binary(graph, OP_ADD, halves, crossed);
}

static Value *attend(Building *all, Value *x) {
    Graph *graph = all->graph;
    bool is_modern = all->encoder.is_modern;
    Value *heads[3];
    for (size_t i = 0; i < 3; i++) {
        Value *own = linear(all, x, (size_t)x->dims.at[1]);
        own = graph_reshape(graph, is_modern && i < 2 ? turn(all, own) : own,
                            &DIMS(1, x->dims.at[0], HEADS, (Dim)all->encoder.head_size));
        heads[i] = graph_move_axis(graph, own, 2, 1);
    }
    Attention attention = {.scale = 1 / sqrt((double)all->encoder.head_size),
                           .rule_count = !is_modern,
                           .causal = is_modern,
                           .window = is_modern ? 70 : 0};
    Value *bias = parameter(all, DTYPE_FP32, SHAPE(HEADS, ENCODER_LONGEST, ENCODER_LONGEST), 2);
    Value *y = graph_attention(graph, heads[0], heads[1], heads[2], all->inputs[OFFSETS],
                               &attention, &bias);
    return graph_reshape(graph, graph_move_axis(graph, y, 1, 2), &x->dims);
}

static void build(Graph *graph, void *context) {
    Building all = {graph, *(Encoder *)context, {1}, {0}};
    bool is_modern = all.encoder.is_modern;
    size_t width = HEADS * all.encoder.head_size;
    for (size_t i = 0; i < INPUTS; i++)
        all.inputs[i] = graph_input(graph, "x", DTYPE_INT64, &DIMS(dim_symbol(graph, NULL)), NULL);
    graph_declare_sequences(graph, all.inputs[OFFSETS], all.inputs[PICKS]);
    Value *table = parameter(&all, all.encoder.weights, SHAPE(ENCODER_WORDS, width), 1);
    Value *x = graph_cast(graph, graph_gather(graph, table, all.inputs[IDS], 0), DTYPE_FP32);
    for (size_t layer = 0; layer < LAYERS; layer++) {
        x = norm(&all, graph_binary(graph, OP_ADD, linear(&all, attend(&all, x), width), x));
        Value *inner = graph_unary(graph, is_modern ? OP_SILU : OP_GELU, linear(&all, x, 72));
        if (is_modern)
            inner = graph_binary(graph, OP_MUL, inner, linear(&all, x, 72));
        x = norm(&all, graph_binary(graph, OP_ADD, linear(&all, inner, width), x));
    }
    x = is_modern ? graph_gather(graph, x, all.inputs[PICKS], 0)
                  : graph_reduce_ragged(graph, OP_ADD, x, all.inputs[OFFSETS]);
    graph_output(graph, "y", graph_normalise(graph, OP_L2_NORMALIZE, x, 1, 0));
}

Plan *encoder_plan(Encoder encoder) {
    return plan_of(build, &encoder, REWRITE_FREELY);
}

Job encoder_job(Plan *plan, Precision precision, uint64_t seed, const size_t *lengths,
                size_t count) {
    Tensor *inputs[INPUTS] = {NULL, tensor_filled(DTYPE_INT64, SHAPE(count + 1), 0),
                              tensor_filled(DTYPE_INT64, SHAPE(count), 0)};
    size_t rows = 0;
    for (size_t i = 0; i < count; i++) {
        rows += lengths[i];
        tensor_set(inputs[OFFSETS], i + 1, (double)rows);
        tensor_set(inputs[PICKS], i, (double)rows - 1);
    }
    inputs[IDS] = tensor_between(&(Random){seed}, DTYPE_INT64, SHAPE(rows), 0, ENCODER_WORDS - 1);
    Job job = graph_job(plan, inputs);
    job.precision = precision;
    for (size_t i = 0; i < INPUTS; i++)
        tensor_release(inputs[i]);
    return job;
}

Tensor *result_on_cpu(const Job *job) {
    Job alone = graph_job(job->plan, job->inputs);
    alone.device = DEVICE_CPU;
    ck_assert_msg(engine_admit(engines[0], &alone, MAX_RESULT, &alone.error) &&
                      engine_run(engines[0], &alone),
                  "%s", alone.error.message);
    Tensor *result = tensor_retain(alone.outputs[0]);
    job_clear(&alone);
    return result;
}

Batch *batch_of(Job *jobs, size_t count) {
    Job **members = calloc(count, sizeof(Job *));
    ck_assert_ptr_nonnull(members);
    for (size_t i = 0; i < count; i++) {
        members[i] = &jobs[i];
        jobs[i].device = tested_device();
        ck_assert_msg(engine_admit(engines[0], &jobs[i], MAX_RESULT, &jobs[i].error), "%s",
                      jobs[i].error.message);
    }
    Batch *batch = batch_create(engines[0], members, count);
    free(members);
    ck_assert_ptr_nonnull(batch);
    return batch;
}

void check_and_clear(Job *job, double tolerance) {
    ck_assert_msg(job->finished && !job->error.code, "%s", job->error.message);
    Tensor *expected = result_on_cpu(job);
    assert_close(job->outputs[0], expected, tolerance);
    tensor_release(expected);
    job_clear(job);
}
