// Matrix products and attention.
#include <string.h>

#include "compute/base/checked.h"
#include "compute/graph/builder.h"

static Value *swap_last_axes(Graph *graph, Value *value) {
    return graph_move_axis(graph, value, value->dims.rank - 1, value->dims.rank - 2);
}

// The packer of b reads it in order, or transposed.
static Value *arrange_weights(Graph *graph, Value *b, bool *transposed) {
    if (b->strides && b->dims.rank > 1) {
        Value *swapped = swap_last_axes(graph, b);
        if (!swapped->strides) {
            *transposed = !*transposed;
            return swapped;
        }
    }
    return graph_dense(graph, b);
}

static Dims leading_axes(Dims dims, int dropped) {
    dims.rank = dims.rank > dropped ? dims.rank - dropped : 0;
    return dims;
}

static Dims result_dims(Graph *graph, const Dims *a, const Dims *b, const Matmul *matmul) {
    int depth_axes = matmul->depth_axes;
    if (a->rank == 0 || b->rank == 0 || (depth_axes > 1 && (a->rank <= depth_axes || b->rank != 2)))
        graph_refuse(graph, ERROR_SHAPE_MISMATCH, "the shapes %s and %s cannot be multiplied",
                     dims_text(graph, a).text, dims_text(graph, b).text);
    Dim depth = matmul->trans_a ? a->at[a->rank - 2]
                                : dims_product(graph, a, a->rank - depth_axes, a->rank);
    Dim b_depth = b->at[b->rank == 1 ? 0 : b->rank - 2 + matmul->trans_b];
    if (dim_is_fixed(depth) && dim_is_fixed(b_depth) && depth != b_depth)
        graph_refuse(graph, ERROR_SHAPE_MISMATCH, "the inner sizes of %s%s and %s%s differ",
                     dims_text(graph, a).text, matmul->trans_a ? " transposed" : "",
                     dims_text(graph, b).text, matmul->trans_b ? " transposed" : "");
    dim_require_equal(graph, depth, b_depth, "the inner sizes of a product");
    Dims a_batch = leading_axes(*a, depth_axes + 1), b_batch = leading_axes(*b, 2);
    Dims dims = dims_broadcast(graph, &a_batch, &b_batch);
    if (a->rank > 1)
        dims.at[dims.rank++] = a->at[a->rank - 1 - depth_axes + matmul->trans_a];
    if (b->rank > 1)
        dims.at[dims.rank++] = b->at[b->rank - 1 - matmul->trans_b];
    return dims;
}

static bool has_byte_codes(const Value *value) {
    return dtype_bits(value->root->dtype) <= 8 &&
           (!value->scaling || value->scaling->shift <= SHIFT_IN_RANGE);
}

// A dtype that holds the sums as they are made.
static DType sum_dtype(const Node *node) {
    const Value *a = node->inputs[0], *b = node->inputs[1];
    if (dtype_is_float(node->lane))
        return node->lane;
    Dim depth = b->dims.at[b->dims.rank == 1 ? 0 : b->dims.rank - 2 + node->matmul.trans_b];
    bool fits = has_byte_codes(a) && has_byte_codes(b) && !node->inputs[2] && dim_is_fixed(depth) &&
                depth <= MAX_INT32_DEPTH;
    return fits ? DTYPE_INT32 : DTYPE_INT64;
}

static DType result_dtype(Graph *graph, const Value *a, const Value *b, const Value *c) {
    bool floats = dtype_is_float(a->dtype);
    bool widens = a->dtype == DTYPE_FP32 && dtype_is_float(b->dtype) && dtype_bits(b->dtype) < 32 &&
                  b->constant;
    if (((floats || dtype_is_float(b->dtype)) && a->dtype != b->dtype && !widens) ||
        (c && floats != dtype_is_float(c->dtype)))
        graph_refuse(graph, ERROR_INVALID_VALUE, "the operands are %s and %s, but must be alike",
                     dtype_name(a->dtype), dtype_name(a->dtype == b->dtype ? c->dtype : b->dtype));
    return floats || dtype_bits(a->dtype) >= 32 ? a->dtype : DTYPE_INT32;
}

static bool varies(const Scaling *scaling) {
    return scaling && ((scaling->scale && scaling->scale->dims.rank > 0) ||
                       (scaling->zero_point && scaling->zero_point->dims.rank > 0));
}

// As in a table of rotary angles. It is not worth packing for.
static bool is_outer_product(const Value *a, const Value *b, const Matmul *matmul) {
    return a->dims.rank > 1 && a->dims.at[a->dims.rank - 1] == 1 && !matmul->trans_b &&
           b->dims.at[b->dims.rank - 2] == 1 && dtype_is_float(a->dtype) && !b->root->constant;
}

Value *graph_product(Graph *graph, Value *a, Value *b, Value *c, Matmul matmul) {
    DType dtype = result_dtype(graph, a, b, c);
    matmul.depth_axes = matmul.depth_axes > 1 ? matmul.depth_axes : 1;
    matmul.trans_a &= a->dims.rank > 1 && matmul.depth_axes == 1;
    matmul.trans_b &= b->dims.rank > 1;
    Dims dims = result_dims(graph, &a->dims, &b->dims, &matmul);
    bool is_bare = !c && matmul.alpha == 1 && !matmul.trans_a && matmul.depth_axes == 1;
    if (is_bare && graph->rewriting == REWRITE_FREELY && b->dims.rank > 1) {
        if (is_outer_product(a, b, &matmul))
            return graph_binary(graph, OP_MUL, a, b);
        Value *attended =
            recognise_attention(graph, a, matmul.trans_b ? swap_last_axes(graph, b) : b);
        if (attended)
            return attended;
    }
    if (c)
        graph_expand(graph, c = graph_plain(graph, c), &dims); // for what that requires
    if (matmul.depth_axes > 1 && varies(a->scaling))
        a = graph_plain(graph, a);
    b = arrange_weights(graph, b, &matmul.trans_b);
    Node *node = graph_new_node(graph, PRIMITIVE_PRODUCT, (Value *[]){a, b, c}, 3);
    bool scales = matmul.alpha != 1 || (c && matmul.beta != 1);
    node->lane = dtype_is_float(dtype) ? lane_of(dtype) : scales ? DTYPE_FP64 : DTYPE_INT64;
    node->matmul = matmul;
    graph_new_output(graph, node, sum_dtype(node), &dims);
    return graph_cast(graph, graph_add(graph, node), dtype);
}

Value *graph_matmul(Graph *graph, Value *a, Value *b) {
    return graph_product(graph, a, b, NULL, (Matmul){.alpha = 1, .beta = 1});
}

bool attention_takes(const Value *value) {
    Dim size = value->dims.at[value->dims.rank - 1];
    return dtype_is_float(value->dtype) && value->dtype != DTYPE_FP64 && dim_is_fixed(size) &&
           size > 0 && size <= MAX_HEAD_SIZE;
}

static void check_heads(Graph *graph, const Value *q, const Value *k, const Value *v) {
    const Value *all[] = {q, k, v};
    for (const Value *const *value = all; value < all + COUNT_OF(all); value++)
        if ((*value)->dims.rank != 4 || !attention_takes(*value))
            graph_refuse(graph, ERROR_INVALID_VALUE,
                         "attention takes heads of 1 to %d floats of at most 32 bits, not %s %s",
                         MAX_HEAD_SIZE, dtype_name((*value)->dtype),
                         dims_text(graph, &(*value)->dims).text);
    dim_require_equal(graph, q->dims.at[0], k->dims.at[0], "the batches of queries and keys");
    dim_require_equal(graph, q->dims.at[3], k->dims.at[3], "the sizes of queries and keys");
    for (int axis = 0; axis < 3; axis++)
        dim_require_equal(graph, k->dims.at[axis], v->dims.at[axis],
                          "the sizes of keys and values");
    Dim heads = q->dims.at[1], shared = k->dims.at[1];
    if (heads != shared)
        dim_require_equal(graph, heads, dim_mul(graph, dim_div(graph, heads, shared), shared),
                          "the heads of queries and those that the keys can serve");
}

Value *graph_attention(Graph *graph, Value *q, Value *k, Value *v, Value *offsets,
                       const Attention *attention, Value *const *operands) {
    check_heads(graph, q, k, v);
    Value *inputs[ATTENTION_RULES + MAX_SCORE_RULES] = {
        graph_plain(graph, q), graph_plain(graph, k), graph_plain(graph, v)};
    Dims scores = q->dims;
    scores.at[3] = k->dims.at[2];
    if (offsets) {
        inputs[ATTENTION_OFFSETS] = check_offsets(graph, offsets);
        dim_require_equal(graph, scores.at[0], 1, "the batch of joined sequences and 1");
        dim_require_equal(graph, scores.at[2], scores.at[3], "the numbers of queries and keys");
    }
    for (size_t i = 0; i < attention->rule_count; i++) {
        if (!operands[i])
            continue;
        Value *operand = graph_raise_rank(graph, graph_plain(graph, operands[i]), 4);
        Dims dims = scores;
        if (offsets)
            memcpy(&dims.at[2], &operand->dims.at[2], 2 * sizeof(Dim));
        inputs[ATTENTION_RULES + i] = graph_expand(graph, operand, &dims);
    }
    Node *node =
        graph_new_node(graph, PRIMITIVE_ATTENTION, inputs, ATTENTION_RULES + attention->rule_count);
    node->lane = DTYPE_FP32;
    node->attention =
        memcpy(graph_alloc(graph, 1, sizeof *attention), attention, sizeof *attention);
    // Heads lie side by side, as the product that follows wants them.
    Dims stored = {4, {scores.at[0], scores.at[2], scores.at[1], v->dims.at[3]}};
    graph_new_output(graph, node, v->dtype, &stored);
    return graph_move_axis(graph, graph_add(graph, node), 2, 1);
}
