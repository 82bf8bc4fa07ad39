// Finds attention by walking back from the product of its weights: through the softmax, and then
// through whatever scales and masks the scores, to the product of queries and keys.
#include <math.h>

#include "compute/graph/builder.h"
#include "compute/tensor/number.h"

typedef struct {
    Attention attention; // its rules are last first, until the product is found
    Value *operands[MAX_SCORE_RULES];
    const Node *product;
} Match;

// The same values, before any change of float dtype.
static Value *before_casts(Value *value) {
    for (const Node *node; (node = made_by(value, PRIMITIVE_CAST, 0)); value = node->inputs[0])
        if (node->inputs[1] || node->inputs[2] || node->inputs[0]->scaling ||
            !dtype_is_float(node->inputs[0]->dtype) || dtype_bits(value->dtype) < 16 ||
            node->lane != DTYPE_FP32)
            break;
    return value;
}

// One number, perhaps broadcast.
static bool is_uniform(const Value *value, double *number) {
    return !value->scaling && value_is_number(value->root, number);
}

// The operand that a product or quotient scales by one number, or NULL.
static Value *scaled_operand(const Node *node, double *factor) {
    if (!node || node->primitive != PRIMITIVE_ELEMENTWISE)
        return NULL;
    if (node->op == OP_DIV && value_is_number(node->inputs[1], factor)) {
        *factor = 1 / *factor;
        return isfinite(*factor) ? node->inputs[0] : NULL;
    }
    for (size_t side = 0; side < 2 && node->op == OP_MUL; side++)
        if (value_is_number(node->inputs[side], factor) && isfinite(*factor))
            return node->inputs[1 - side];
    return NULL;
}

static bool match_scores(Value *scores, Match *match);

static bool match_rule(Value *earlier, ScoreRuleKind kind, Value *operand, double constant,
                       Match *match) {
    Attention *attention = &match->attention;
    if (attention->rule_count == MAX_SCORE_RULES)
        return false;
    size_t at = attention->rule_count++;
    attention->rules[at].kind = kind;
    attention->rules[at].number = constant;
    match->operands[at] = operand;
    if (match_scores(earlier, match))
        return true;
    attention->rule_count--;
    return false;
}

static bool is_bare_product(const Node *node) {
    return node->primitive == PRIMITIVE_PRODUCT && node->lane == DTYPE_FP32 && !node->inputs[2] &&
           node->matmul.depth_axes == 1 && node->inputs[0]->dims.rank > 1 &&
           node->inputs[1]->dims.rank > 1 && !node->inputs[0]->scaling &&
           !node->inputs[1]->scaling && !node->inputs[1]->root->constant;
}

static bool match_scores(Value *scores, Match *match) {
    const Node *node = before_casts(scores)->node;
    double number;
    if (!node)
        return false;
    Value *const *inputs = node->inputs, *scaled = scaled_operand(node, &number);
    if (is_bare_product(node))
        return (match->product = node);
    if (scaled)
        return match_rule(scaled, SCORE_MULTIPLY, NULL, number, match);
    if (node->primitive == PRIMITIVE_SELECT)
        return (is_uniform(inputs[2], &number) &&
                match_rule(inputs[1], SCORE_KEEP, inputs[0], number, match)) ||
               (is_uniform(inputs[1], &number) &&
                match_rule(inputs[2], SCORE_DROP, inputs[0], number, match));
    if (node->primitive != PRIMITIVE_ELEMENTWISE)
        return false;
    if (node->op == OP_ADD)
        return match_rule(inputs[0], SCORE_ADD, inputs[1], 0, match) ||
               match_rule(inputs[1], SCORE_ADD, inputs[0], 0, match);
    return node->op == OP_TANH && match_rule(inputs[0], SCORE_TANH, NULL, 0, match);
}

// PyTorch turns the weights of a row with nothing to attend to from NaN into 0.
static Value *before_nan_guard(Value *weights) {
    const Node *node = made_by(weights, PRIMITIVE_SELECT, 0);
    const Node *test = node ? made_by(node->inputs[0], PRIMITIVE_ELEMENTWISE, OP_NE) : NULL;
    double number;
    bool guards = test && test->inputs[0] == node->inputs[2] &&
                  test->inputs[1] == node->inputs[2] && value_is_number(node->inputs[1], &number) &&
                  number == 0;
    return guards ? node->inputs[2] : weights;
}

// Takes a factor off queries or keys, even from beneath a view.
static Value *unscale(Graph *graph, Value *value, double *scale) {
    double factor;
    value = value_before_copy(graph, value);
    Value *operand = scaled_operand(value->root->node, &factor);
    Value *view = operand && dims_equal(&operand->dims, &value->root->dims)
                      ? value_rebase(graph, value, operand)
                      : NULL;
    if (view)
        *scale *= factor;
    return view ? view : value;
}

// Puts the rules in their order, and takes leading factors into the scale.
static void settle_rules(Match *match) {
    Match found = *match;
    Attention *attention = &match->attention;
    attention->rule_count = 0;
    for (size_t i = found.attention.rule_count; i-- > 0;) {
        if (attention->rule_count == 0 && found.attention.rules[i].kind == SCORE_MULTIPLY) {
            attention->scale *= found.attention.rules[i].number;
            continue;
        }
        match->operands[attention->rule_count] = found.operands[i];
        attention->rules[attention->rule_count++] = found.attention.rules[i];
    }
}

static Value *swap_if(Graph *graph, Value *value, bool swaps) {
    int last = value->dims.rank - 1;
    return swaps ? graph_move_axis(graph, value, last, last - 1) : value;
}

// Broadcasts to the scores' batch and these two sizes, with the batch as two axes.
static Value *as_heads(Graph *graph, Value *value, Dims dims, Dim rows, Dim columns) {
    int batch = dims.rank - 2;
    dims.at[batch] = rows;
    dims.at[batch + 1] = columns;
    Dim heads = batch > 0 ? dims.at[batch - 1] : 1;
    Dims four = {4, {dims_product(graph, &dims, 0, batch - 1), heads, rows, columns}};
    return graph_reshape(graph, graph_expand(graph, value, &dims), &four);
}

static Dim last_dim(const Value *value) {
    return value->dims.at[value->dims.rank - 1];
}

Value *recognise_attention(Graph *graph, Value *weights, Value *v) {
    Value *unguarded = before_nan_guard(before_casts(weights));
    const Node *softmax = made_by(before_casts(unguarded), PRIMITIVE_NORMALISE, OP_SOFTMAX);
    Match match = {.attention.nan_gives_zeros = unguarded != before_casts(weights)};
    if (!softmax || softmax->axes.count != 1 || softmax->lane != DTYPE_FP32 || v->scaling ||
        !attention_takes(v) || !match_scores(softmax->inputs[0], &match))
        return NULL;
    const Node *product = match.product;
    Value *q = swap_if(graph, product->inputs[0], product->matmul.trans_a);
    Value *k = swap_if(graph, product->inputs[1], !product->matmul.trans_b);
    if (!attention_takes(q) || !attention_takes(k))
        return NULL;
    Attention *attention = &match.attention;
    attention->scale = product->matmul.alpha;
    settle_rules(&match);

    Dims scores = weights->dims, v_batch = v->dims;
    v_batch.at[v_batch.rank - 1] = v_batch.at[v_batch.rank - 2] = 1;
    scores = dims_broadcast(graph, &scores, &v_batch);
    Dim queries = scores.at[scores.rank - 2], keys = scores.at[scores.rank - 1];
    for (size_t i = 0; i < attention->rule_count; i++)
        if (match.operands[i])
            match.operands[i] = as_heads(graph, match.operands[i], scores, queries, keys);
    q = as_heads(graph, unscale(graph, q, &attention->scale), scores, queries, last_dim(q));
    k = as_heads(graph, unscale(graph, k, &attention->scale), scores, keys, last_dim(k));
    Value *values = as_heads(graph, v, scores, v->dims.at[v->dims.rank - 2], last_dim(v));
    scores.at[scores.rank - 1] = last_dim(v);
    return graph_reshape(
        graph, graph_attention(graph, q, k, values, NULL, attention, match.operands), &scores);
}
