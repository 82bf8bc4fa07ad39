// One builder for every family. No node mixes the rows of two texts, so a text's bits do not depend
// on its batch.
#include "proto/transformers/network.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "compute/base/checked.h"

typedef struct {
    Graph *graph;
    const Blueprint *blueprint;
    const Architecture *sizes;
    const TransformerFamily *family;
    const Checkpoint *weights;
    char scope[FIELD_SIZE]; // what the names of modules now start with
    Value *inputs[NETWORK_INPUT_COUNT];
    Value *distance_bias;
    Angles angles[REACH_COUNT];
} Network;

// Weights

// Also names the nodes that follow after the module.
static Value *load(Network *net, Linear module, const char *parameter, Shape shape) {
    char name[2 * FIELD_SIZE];
    snprintf(name, sizeof name, "%s%s", net->scope, module.name);
    graph_at(net->graph, NULL, NULL);
    Weight weight = checkpoint_find(net->weights, name, parameter);
    if (!weight.entry)
        graph_refuse(net->graph, ERROR_INVALID_DATA, "the weights lack %s.%s", name, parameter);
    const Array *array = &weight.entry->array;
    Shape whole = shape;
    whole.dims[0] *= size_max(module.parts, 1);
    if (!shape_equal(&array->shape, &whole))
        graph_refuse(net->graph, ERROR_INVALID_DATA, "%s in %s is %s, but the settings call for %s",
                     weight.entry->name, weight.file->name, shape_text(&array->shape).text,
                     shape_text(&whole).text);
    if (!dtype_is_float(array->dtype) || dtype_bits(array->dtype) < 16)
        graph_refuse(net->graph, ERROR_INVALID_DATA,
                     "%s is %s, but must be a float of 16 bits or more; the option quantize makes "
                     "narrower weights from those",
                     weight.entry->name, dtype_name(array->dtype));
    Value *value = graph_new_constant(net->graph, array->dtype, &shape);
    size_t bytes = tensor_bytes(value->constant);
    Error error;
    if (!files_read(net->weights->files, weight.file, array->offset + module.part * bytes,
                    value->constant->data, bytes, &error))
        graph_pass_on(net->graph, &error);
    graph_at(net->graph, NULL, name);
    return array->dtype == DTYPE_FP64 ? graph_cast(net->graph, value, DTYPE_FP32) : value;
}

static Value *load_vector(Network *net, Linear module, const char *parameter, size_t size) {
    return graph_cast(net->graph, load(net, module, parameter, (Shape){1, {size}}), DTYPE_FP32);
}

static Linear whole(const char *name) {
    return (Linear){.name = name};
}

static size_t width_of(const Value *value) {
    return (size_t)value->dims.at[value->dims.rank - 1];
}

// Modules

static Value *linear(Network *net, Linear module, Value *x, size_t outputs, bool has_bias) {
    Value *weights = load(net, module, "weight", (Shape){2, {outputs, width_of(x)}});
    Value *bias = has_bias ? load_vector(net, module, "bias", outputs) : NULL;
    return graph_product(net->graph, x, weights, bias,
                         (Matmul){.alpha = 1, .beta = 1, .trans_b = true});
}

static bool has(const Network *net, Bias bias) {
    return net->sizes->biases & bias;
}

// Passes `x` on if the family has no such module.
static Value *norm(Network *net, const char *name, Value *x) {
    if (!name)
        return x;
    Value *scale = load_vector(net, whole(name), "weight", width_of(x));
    Value *bias = has(net, BIAS_NORM) ? load_vector(net, whole(name), "bias", width_of(x)) : NULL;
    x = graph_normalise(net->graph, net->family->has_rms_norms ? OP_RMS_NORM : OP_LAYER_NORM, x, 1,
                        net->sizes->epsilon);
    x = graph_binary(net->graph, OP_MUL, x, scale);
    return bias ? graph_binary(net->graph, OP_ADD, x, bias) : x;
}

static Value *activate(Network *net, int activation, Value *x) {
    return activation == NO_ACTIVATION ? x : graph_unary(net->graph, activation, x);
}

// Adds to `sum`, which may be NULL.
static Value *look_up(Network *net, const char *name, size_t rows, int input, Value *sum) {
    if (!name)
        return sum;
    Value *table = load(net, whole(name), "weight", (Shape){2, {rows, net->sizes->width}});
    Value *found =
        graph_cast(net->graph, graph_gather(net->graph, table, net->inputs[input], 0), DTYPE_FP32);
    return sum ? graph_binary(net->graph, OP_ADD, sum, found) : found;
}

static Value *embed(Network *net) {
    const BodyNames *names = net->family->body;
    Value *x = look_up(net, names->words, net->sizes->words, NETWORK_IDS, NULL);
    x = look_up(net, names->types, net->sizes->types, NETWORK_TYPES, x);
    x = look_up(net, names->positions, net->sizes->positions, NETWORK_POSITIONS, x);
    return norm(net, names->embedding_norm, x);
}

// Attention

enum { DISTANCE_BUCKETS = 32 };

// T5's rule: near distances have a bucket each, and then two buckets span each doubling.
static int64_t bucket_of(int64_t distance) {
    enum { EXACT = DISTANCE_BUCKETS / 4, SIDE = DISTANCE_BUCKETS / 2 };
    int64_t size = llabs(distance), bucket = size;
    if (size >= EXACT)
        bucket = EXACT + ilogb((double)(size * size) / (EXACT * EXACT));
    return (distance > 0 ? SIDE : 0) + (bucket < SIDE ? bucket : SIDE - 1);
}

// [head][query][key], as a view of one row for each head.
static Value *bias_by_distance(Network *net) {
    Graph *graph = net->graph;
    int64_t longest = (int64_t)net->blueprint->max_tokens;
    Value *table = load(net, whole(net->family->body->distances), "weight",
                        (Shape){2, {DISTANCE_BUCKETS, net->sizes->heads}});
    Value *buckets = graph_new_constant(graph, DTYPE_INT64, &(Shape){1, {2 * (size_t)longest - 1}});
    for (int64_t i = 0; i < 2 * longest - 1; i++)
        ((int64_t *)buckets->constant->data)[i] = bucket_of(i - (longest - 1));
    Value *by_head = graph_move_axis(graph, graph_cast(graph, table, DTYPE_FP32), 1, 0);
    return graph_windows(graph, graph_gather(graph, by_head, buckets, 1), 1,
                         (Windows){longest - 1, longest, longest, .step = -1, .dilation = 1});
}

// [token][head][size].
static Value *project(Network *net, Linear module, Value *x, size_t heads) {
    size_t size = net->sizes->head_size;
    return graph_reshape(net->graph, linear(net, module, x, heads * size, has(net, BIAS_QKV)),
                         &(Dims){3, {x->dims.at[0], (Dim)heads, (Dim)size}});
}

static Value *place(Network *net, const char *norm_name, Value *heads, Reach reach) {
    if (net->family->norms_heads)
        heads = norm(net, norm_name, heads);
    if (net->family->positions != POSITIONS_ROTARY)
        return heads;
    Angles *angles = &net->angles[reach];
    if (!angles->cosines)
        *angles = rotary_angles(net->graph, &net->sizes->rotaries[reach], net->sizes->head_size,
                                net->inputs[NETWORK_POSITIONS]);
    return rotary_turn(net->graph, angles, heads);
}

static Value *by_head(Graph *graph, Value *heads) {
    const Dim *sizes = heads->dims.at;
    Value *batch = graph_reshape(graph, heads, &(Dims){4, {1, sizes[0], sizes[1], sizes[2]}});
    return graph_move_axis(graph, batch, 2, 1);
}

static Value *attend(Network *net, Value *x, Reach reach) {
    Graph *graph = net->graph;
    const BodyNames *names = net->family->body;
    const Architecture *sizes = net->sizes;
    Value *q = project(net, names->query, x, sizes->heads);
    Value *k = project(net, names->key, x, sizes->shared_heads);
    Value *v = project(net, names->value, x, sizes->shared_heads);
    q = by_head(graph, place(net, names->query_norm, q, reach));
    k = by_head(graph, place(net, names->key_norm, k, reach));
    Attention attention = {.scale = 1 / sqrt(sizes->head_size),
                           .rules = {{.kind = SCORE_ADD}},
                           .rule_count = net->distance_bias != NULL,
                           .causal = net->family->is_causal,
                           .window = reach == REACH_LOCAL ? sizes->window : 0};
    Value *attended = graph_attention(graph, q, k, by_head(graph, v), net->inputs[NETWORK_OFFSETS],
                                      &attention, &net->distance_bias);
    return graph_reshape(graph, graph_move_axis(graph, attended, 1, 2),
                         &(Dims){2, {x->dims.at[0], (Dim)sizes->heads * sizes->head_size}});
}

// Layers

static Value *feed_forward(Network *net, Value *x) {
    const BodyNames *names = net->family->body;
    size_t inner_width = net->sizes->inner_width;
    bool has_bias = has(net, BIAS_FEED_FORWARD);
    Value *inner = activate(net, net->sizes->activation,
                            linear(net, names->activated, x, inner_width, has_bias));
    if (names->gated.name)
        inner = graph_binary(net->graph, OP_MUL, inner,
                             linear(net, names->gated, x, inner_width, has_bias));
    return linear(net, names->feed_out, inner, net->sizes->width, has_bias);
}

static Value *run_layer(Network *net, Value *x, uint32_t layer) {
    Graph *graph = net->graph;
    const BodyNames *names = net->family->body;
    bool before = net->family->norms_first, after = !before;
    snprintf(net->scope, sizeof net->scope, "%s.%u.", names->layers, layer);

    bool is_normed = layer == 0 && net->family->skips_first_norm;
    Value *attended = attend(net, before && !is_normed ? norm(net, names->attention_norm, x) : x,
                             net->sizes->reaches[layer]);
    // After the last attention, no other token can reach the ones that are picked.
    if (layer + 1 == net->sizes->layers && pooling_picks(net->blueprint->pooling)) {
        x = graph_gather(graph, x, net->inputs[NETWORK_PICKS], 0);
        attended = graph_gather(graph, attended, net->inputs[NETWORK_PICKS], 0);
    }
    x = graph_binary(graph, OP_ADD,
                     linear(net, names->attention_out, attended, net->sizes->width,
                            has(net, BIAS_ATTENTION_OUT)),
                     x);
    x = after ? norm(net, names->attention_norm, x) : x;

    x = graph_binary(graph, OP_ADD, feed_forward(net, before ? norm(net, names->feed_norm, x) : x),
                     x);
    x = after ? norm(net, names->feed_norm, x) : x;
    net->scope[0] = '\0';
    return x;
}

// One row for each text

static Value *pool(Network *net, Value *x) {
    Graph *graph = net->graph;
    Pooling pooling = net->blueprint->pooling;
    graph_at(graph, NULL, "pooling");
    Value *shares =
        graph_reshape(graph, net->inputs[NETWORK_SHARES], &(Dims){2, {x->dims.at[0], 1}});
    x = graph_binary(graph, OP_MUL, x, shares);
    return pooling_picks(pooling)
               ? x
               : graph_reduce_ragged(graph, pooling == POOLING_MAX ? OP_MAX : OP_ADD, x,
                                     net->inputs[NETWORK_OFFSETS]);
}

static Value *classify(Network *net, Value *x) {
    const HeadNames *head = net->family->head;
    if (head->dense)
        x = activate(net, net->sizes->head_activation,
                     linear(net, whole(head->dense), x, net->sizes->width, has(net, BIAS_HEAD)));
    return linear(net, whole(head->logits), norm(net, head->norm, x), net->blueprint->labels,
                  has(net, BIAS_LOGITS));
}

static Value *run_later_module(Network *net, const LaterModule *module, Value *x) {
    if (!module->is_dense)
        return graph_normalise(net->graph, OP_L2_NORMALIZE, x, 1, 0);
    net->weights = &module->weights;
    return activate(net, module->activation,
                    linear(net, whole("linear"), x, module->outputs, module->has_bias));
}

static void add_inputs(Network *net) {
    static const char *const NAMES[NETWORK_INPUT_COUNT] = {"ids",     "positions", "types",
                                                           "offsets", "picks",     "shares"};
    Graph *graph = net->graph;
    Dim tokens = dim_symbol(graph, "tokens"), texts = dim_symbol(graph, "texts");
    Dim lengths[NETWORK_INPUT_COUNT] = {
        tokens, tokens,
        tokens, dim_symbol(graph, "offsets"),
        texts,  pooling_picks(net->blueprint->pooling) ? texts : tokens};
    for (int i = 0; i < NETWORK_INPUT_COUNT; i++)
        net->inputs[i] =
            graph_input(graph, NAMES[i], i == NETWORK_SHARES ? DTYPE_FP32 : DTYPE_INT64,
                        &(Dims){1, {lengths[i]}}, NULL);
    graph_declare_sequences(graph, net->inputs[NETWORK_OFFSETS], net->inputs[NETWORK_PICKS]);
}

void network_build(Graph *graph, void *blueprint) {
    const Blueprint *given = blueprint;
    Network net = {graph, given, given->architecture, given->architecture->family,
                   .weights = given->weights};
    add_inputs(&net);
    if (net.family->body->distances)
        net.distance_bias = bias_by_distance(&net);
    Value *x = embed(&net);
    for (uint32_t layer = 0; layer < net.sizes->layers; layer++)
        x = run_layer(&net, x, layer);
    x = pool(&net, norm(&net, net.family->body->final_norm, x));
    if (given->labels)
        x = classify(&net, x);
    for (size_t i = 0; i < given->modules->later_count; i++)
        x = run_later_module(&net, &given->modules->later[i], x);
    graph_output(graph, given->labels ? "logits" : "embedding", x);
}
