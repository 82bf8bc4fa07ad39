// Attention and RotaryEmbedding.
#include <math.h>

#include "proto/onnx/lowering.h"

// From either of the layouts that ONNX allows to [batch, head, row, size].
static Value *split_heads(const Lowering *node, size_t input, const char *attribute) {
    require_rank(node, input, 3, 4);
    Value *x = node->inputs[input];
    const Dim *at = x->dims.at;
    int64_t heads = bounded_attribute(node, attribute, 0, x->dims.rank == 3, MAX_SETTING);
    if (x->dims.rank == 4) {
        if (heads)
            dim_require_equal(node->graph, heads, at[1], "the stated heads and those of an input");
        return x;
    }
    x = reshape(node, x, (Dims){4, {at[0], at[1], heads, dim_div(node->graph, at[2], heads)}});
    return graph_move_axis(node->graph, x, 2, 1);
}

// Back to the layout of the first input.
static Value *join_heads(const Lowering *node, Value *y) {
    if (node->inputs[0]->dims.rank == 4)
        return y;
    const Dim *at = y->dims.at;
    return reshape(node, graph_move_axis(node->graph, y, 1, 2),
                   (Dims){3, {at[0], at[2], dim_mul(node->graph, at[1], at[3])}});
}

enum { QUERIES, KEYS, VALUES, MASK, PAST_KEYS, PAST_VALUES, LENGTHS };

// What the fourth output shows.
typedef enum { SCORES_SCALED, SCORES_CAPPED, SCORES_MASKED, SCORES_AS_WEIGHTS } ScoreStage;

typedef struct {
    Value *q, *k, *v;
    Attention attention;
    Value *operands[MAX_SCORE_RULES];
    size_t rules_by[SCORES_AS_WEIGHTS]; // how many have been applied at each stage
} Heads;

static void add_rule(Heads *heads, ScoreRuleKind kind, double constant, Value *operand) {
    size_t rule = heads->attention.rule_count++;
    heads->attention.rules[rule].kind = kind;
    heads->attention.rules[rule].number = constant;
    heads->operands[rule] = operand;
}

static void add_mask(const Lowering *node, Heads *heads) {
    require_rank(node, MASK, 1, 4);
    Value *mask = node->inputs[MASK];
    bool is_bool = mask->dtype == DTYPE_BOOL;
    mask = is_bool ? mask : widened(node, cast(node, mask, heads->q->dtype));
    int last = mask->dims.rank - 1;
    Dim missing = dim_sub(node->graph, heads->k->dims.at[2], mask->dims.at[last]);
    if (node->opset >= 24)
        mask = pad_axis(node, mask, last, 0, missing, is_bool ? 0 : -INFINITY);
    add_rule(heads, is_bool ? SCORE_KEEP : SCORE_ADD, -INFINITY, mask);
}

static void add_rules(const Lowering *node, Heads *heads, bool spells_out) {
    double cap = float_attribute(node, "softcap", 0);
    if (cap > 0) {
        add_rule(heads, SCORE_MULTIPLY, 1 / cap, NULL);
        add_rule(heads, SCORE_TANH, 0, NULL);
        add_rule(heads, SCORE_MULTIPLY, cap, NULL);
    }
    heads->rules_by[SCORES_CAPPED] = heads->attention.rule_count;
    if (node->inputs[MASK])
        add_mask(node, heads);
    Value *key_places = graph_range(node->graph, heads->k->dims.at[2]);
    if (node->inputs[LENGTHS]) {
        Value *lengths = along_axis(node, node->inputs[LENGTHS], 0, 4);
        add_rule(heads, SCORE_KEEP, -INFINITY, binary(node, OP_LT, key_places, lengths));
    }
    heads->attention.nan_gives_zeros = node->inputs[MASK] || node->inputs[LENGTHS];
    Dim past = node->inputs[PAST_KEYS] ? node->inputs[PAST_KEYS]->dims.at[2] : 0;
    bool causal = flag_attribute(node, "is_causal", false);
    bool is_square = past == 0 && heads->q->dims.at[2] == heads->k->dims.at[2];
    heads->attention.causal = causal && is_square && !spells_out;
    if (causal && !heads->attention.causal) {
        Value *newest =
            binary(node, OP_ADD, places_along(node, &heads->q->dims, 2), size_value(node, past));
        add_rule(heads, SCORE_KEEP, -INFINITY, binary(node, OP_LE, key_places, newest));
    }
    heads->rules_by[SCORES_MASKED] = heads->attention.rule_count;
}

// Each head of keys or values, once for every head of queries that it serves.
static Value *repeat_heads(const Lowering *node, Value *x, Dim heads) {
    const Dim *at = x->dims.at;
    Dims repeated = {5, {at[0], at[1], dim_div(node->graph, heads, at[1]), at[2], at[3]}};
    x = reshape(node, widened(node, x), (Dims){5, {at[0], at[1], 1, at[2], at[3]}});
    return reshape(node, graph_expand(node->graph, x, &repeated),
                   (Dims){4, {at[0], heads, at[2], at[3]}});
}

static Value *apply_rule(const Lowering *node, const Heads *heads, size_t rule, Value *scores) {
    double constant = heads->attention.rules[rule].number;
    Value *operand = heads->operands[rule];
    operand = operand ? graph_expand(node->graph, operand, &scores->dims) : NULL;
    switch (heads->attention.rules[rule].kind) {
    case SCORE_ADD: return binary(node, OP_ADD, scores, operand);
    case SCORE_MULTIPLY: return with_number(node, OP_MUL, scores, constant);
    case SCORE_TANH: return unary(node, OP_TANH, scores);
    default: return choose(node, operand, scores, number_like(node, scores, constant));
    }
}

// With the whole matrix of scores.
static Value *spell_out(Lowering *node, const Heads *heads, ScoreStage shown) {
    Graph *graph = node->graph;
    Dim count = heads->q->dims.at[1];
    Value *keys = graph_move_axis(graph, repeat_heads(node, heads->k, count), 3, 2);
    Value *scores = with_number(node, OP_MUL, graph_matmul(graph, widened(node, heads->q), keys),
                                heads->attention.scale);
    Value *stages[SCORES_AS_WEIGHTS + 1];
    size_t rule = 0;
    for (ScoreStage stage = 0; stage < SCORES_AS_WEIGHTS; stage++) {
        for (; rule < heads->rules_by[stage]; rule++)
            scores = apply_rule(node, heads, rule, scores);
        stages[stage] = scores;
    }
    Value *weights = graph_normalise(graph, OP_SOFTMAX, scores, 1, 0);
    if (heads->attention.nan_gives_zeros)
        weights = choose(node, binary(node, OP_NE, weights, weights), number_like(node, weights, 0),
                         weights);
    stages[SCORES_AS_WEIGHTS] = weights;
    node->outputs[3] = cast(node, stages[shown], heads->q->dtype);
    return graph_matmul(graph, weights, repeat_heads(node, heads->v, count));
}

static Value *after_past(const Lowering *node, size_t past, Value *present) {
    return node->inputs[past]
               ? graph_concat(node->graph, (Value *[]){node->inputs[past], present}, 2, 2)
               : present;
}

static void attention(Lowering *node) {
    if (!node->inputs[PAST_KEYS] != !node->inputs[PAST_VALUES])
        refuse(node, "past_key and past_value must come together");
    for (size_t past = PAST_KEYS; past <= PAST_VALUES && node->inputs[past]; past++)
        require_rank(node, past, 4, 4);
    dtype_attribute(node, "softmax_precision", DTYPE_FP32); // it is never narrower than that
    ScoreStage shown = bounded_attribute(node, "qk_matmul_output_mode", 0, 0, SCORES_AS_WEIGHTS);
    Heads heads = {.q = split_heads(node, QUERIES, "q_num_heads"),
                   .k = after_past(node, PAST_KEYS, split_heads(node, KEYS, "kv_num_heads")),
                   .v = after_past(node, PAST_VALUES, split_heads(node, VALUES, "kv_num_heads"))};
    heads.attention.scale = has_attribute(node, "scale")
                                ? float_attribute(node, "scale", 0)
                                : 1 / sqrt((double)fixed(node, heads.q->dims.at[3]));
    bool spells_out = wants_output(node, 3) || !attention_takes(heads.q) ||
                      !attention_takes(heads.k) || !attention_takes(heads.v);
    add_rules(node, &heads, spells_out);
    Value *y = spells_out ? spell_out(node, &heads, shown)
                          : graph_attention(node->graph, heads.q, heads.k, heads.v, NULL,
                                            &heads.attention, heads.operands);
    node->outputs[0] = join_heads(node, cast(node, y, heads.q->dtype));
    node->outputs[1] = heads.k;
    node->outputs[2] = heads.v;
}

// The cosines or the sines of each row, as [batch, 1, row, pair].
static Value *angles(const Lowering *node, size_t input, Dim pairs) {
    Value *positions = node->inputs[3], *table = node->inputs[input];
    require_rank(node, input, positions ? 2 : 3, positions ? 2 : 3);
    if (positions) {
        require_rank(node, 3, 2, 2);
        table = graph_gather(node->graph, table, positions, 0);
    }
    const Dim *at = table->dims.at;
    dim_require_equal(node->graph, at[2], pairs, "the size of a cache and the pairs that rotate");
    return reshape(node, widened(node, table), (Dims){4, {at[0], 1, at[1], at[2]}});
}

static void rotary_embedding(Lowering *node) {
    Graph *graph = node->graph;
    Value *x = widened(node, split_heads(node, 0, "num_heads"));
    Dim size = x->dims.at[3];
    Dim turned = bounded_attribute(node, "rotary_embedding_dim", 0, 0, MAX_SETTING);
    turned = turned ? turned : size;
    dim_require_at_most(graph, turned, size, "rotary_embedding_dim and the size of a head");
    Dim pairs = dim_div(graph, turned, 2);
    dim_require_equal(graph, dim_mul(graph, pairs, 2), turned,
                      "the values that rotate and those in pairs");
    bool interleaved = flag_attribute(node, "interleaved", false);
    Value *real = graph_slice(graph, x, 3, 0, pairs, 1 + interleaved);
    Value *imaginary = graph_slice(graph, x, 3, interleaved ? 1 : pairs, pairs, 1 + interleaved);
    Value *cosines = angles(node, 1, pairs), *sines = angles(node, 2, pairs);
    Value *parts[] = {binary(node, OP_SUB, binary(node, OP_MUL, real, cosines),
                             binary(node, OP_MUL, imaginary, sines)),
                      binary(node, OP_ADD, binary(node, OP_MUL, real, sines),
                             binary(node, OP_MUL, imaginary, cosines))};
    Dims dims = real->dims;
    if (interleaved)
        push_size(node, &dims, 1);
    for (int i = 0; i < 2; i++)
        parts[i] = reshape(node, parts[i], dims);
    const Dim *at = x->dims.at;
    parts[0] = reshape(node, graph_concat(graph, parts, 2, dims.rank - 1),
                       (Dims){4, {at[0], at[1], at[2], turned}});
    parts[1] = graph_slice(graph, x, 3, turned, dim_sub(graph, size, turned), 1);
    Value *y = cast(node, graph_concat(graph, parts, 2, 3), node->inputs[0]->dtype);
    node->outputs[0] = join_heads(node, y);
}

const Operator ATTENTION_OPERATORS[] = {
    {"Attention", attention, 23, 3, 7, 4,
     .attributes = "is_causal:i kv_num_heads:i q_num_heads:i qk_matmul_output_mode:i scale:f "
                   "softcap:f softmax_precision:i"},
    {"RotaryEmbedding", rotary_embedding, 23, 3, 4, 1,
     .attributes = "interleaved:i num_heads:i rotary_embedding_dim:i"},
    {0},
};
