// MatMul, Gemm, and Einsum as a chain of matrix products.
#include <string.h>

#include "proto/onnx/lowering.h"

static void matmul(Lowering *node) {
    node->outputs[0] = graph_matmul(node->graph, node->inputs[0], node->inputs[1]);
}

static void gemm(Lowering *node) {
    require_rank(node, 0, 2, 2);
    require_rank(node, 1, 2, 2);
    Matmul settings = {.alpha = float_attribute(node, "alpha", 1),
                       .beta = float_attribute(node, "beta", 1),
                       .trans_a = integer_attribute(node, "transA", 0),
                       .trans_b = integer_attribute(node, "transB", 0)};
    Value *c = settings.beta == 0 ? NULL : node->inputs[2];
    node->outputs[0] = graph_product(node->graph, node->inputs[0], node->inputs[1], c, settings);
}

// An index of an equation is a number: first the axes of "...", and then the letters, in the order
// that an implicit result has them.
static const char LETTERS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
enum { INDEX_COUNT = MAX_RANK + sizeof LETTERS - 1, MAX_TERMS = 32 };
typedef uint64_t IndexSet;

typedef struct {
    Value *value;
    int rank, indices[MAX_RANK];
} Term;

static IndexSet indices_of(const Term *term) {
    IndexSet set = 0;
    for (int axis = 0; axis < term->rank; axis++)
        set |= (IndexSet)1 << term->indices[axis];
    return set;
}

static int axis_of(const Term *term, int index) {
    int axis = 0;
    while (axis < term->rank && term->indices[axis] != index)
        axis++;
    return axis;
}

static void push_index(const Lowering *node, Term *term, int index) {
    if (term->rank == MAX_RANK)
        refuse(node, "attribute \"equation\" takes a value of more than %d axes", MAX_RANK);
    term->indices[term->rank++] = index;
}

static void push_indices(const Lowering *node, Term *term, IndexSet set) {
    for (int index = 0; index < INDEX_COUNT; index++)
        if (set >> index & 1)
            push_index(node, term, index);
}

// Reads up to a comma, an arrow or the end. "..." stands for the indices in `spread`.
static Term parse_term(const Lowering *node, const char **text, IndexSet spread) {
    Term term = {0};
    for (; **text && **text != ',' && **text != '-'; ++*text) {
        const char *letter = strchr(LETTERS, **text);
        if (letter) {
            push_index(node, &term, MAX_RANK + (int)(letter - LETTERS));
        } else if (strncmp(*text, "...", 3) == 0) {
            push_indices(node, &term, spread);
            *text += 2;
        } else if (**text != ' ') {
            refuse(node, "attribute \"equation\" is malformed at \"%.20s\"", *text);
        }
    }
    return term;
}

static Term parse_operand(const Lowering *node, const char **text, size_t input) {
    Value *value = node->inputs[input];
    int spare = value->dims.rank - parse_term(node, &(const char *){*text}, 0).rank;
    Term term = parse_term(node, text, spare > 0 ? axes_from(MAX_RANK - spare, MAX_RANK) : 0);
    bool is_last = input + 1 == node->input_count;
    if (term.rank != value->dims.rank || is_last == (**text == ','))
        refuse(node, "attribute \"equation\" does not suit input %zu, of shape %s", input,
               dims_text(node->graph, &value->dims).text);
    *text += !is_last;
    term.value = value;
    return term;
}

static Term parse_result(const Lowering *node, const char *text, const Term *operands) {
    IndexSet seen = 0, repeated = 0;
    for (const Term *term = operands; term < operands + node->input_count; term++)
        for (int axis = 0; axis < term->rank; axis++) {
            repeated |= seen & (IndexSet)1 << term->indices[axis];
            seen |= (IndexSet)1 << term->indices[axis];
        }
    IndexSet spread = seen & axes_from(0, MAX_RANK);
    Term result = {0};
    if (strncmp(text, "->", 2) == 0) {
        text += 2;
        result = parse_term(node, &text, spread);
    } else {
        push_indices(node, &result, spread | (seen & ~repeated));
    }
    if (*text || indices_of(&result) & ~seen ||
        __builtin_popcountll(indices_of(&result)) != result.rank)
        refuse(node, "attribute \"equation\" has a result that is malformed");
    return result;
}

static void remove_axis(Term *term, int axis) {
    for (term->rank--; axis < term->rank; axis++)
        term->indices[axis] = term->indices[axis + 1];
}

// Leaves each index once, by taking diagonals.
static void take_diagonals(const Lowering *node, Term *term) {
    for (int axis = MAX_RANK - 1; axis > 0; axis--) {
        int first = axis < term->rank ? axis_of(term, term->indices[axis]) : axis;
        if (first == axis)
            continue;
        Dims dims = term->value->dims;
        dim_require_equal(node->graph, dims.at[first], dims.at[axis], "the sizes of one index");
        Value *places = places_along(node, &dims, first);
        dims.at[axis] = 1;
        places = graph_expand(node->graph, places, &dims);
        term->value = drop_axes(node, graph_gather_elements(node->graph, term->value, places, axis),
                                1U << axis);
        remove_axis(term, axis);
    }
}

static void sum_all_but(const Lowering *node, Term *term, IndexSet kept) {
    unsigned axes = 0;
    for (int axis = term->rank - 1; axis >= 0; axis--)
        if (!(kept >> term->indices[axis] & 1)) {
            axes |= 1U << axis;
            remove_axis(term, axis);
        }
    if (axes)
        term->value = drop_axes(node, graph_reduce(node->graph, OP_ADD, term->value, axes), axes);
}

// `wanted` has the same indices.
static Value *arrange(const Lowering *node, const Term *term, const Term *wanted) {
    int order[MAX_RANK] = {0};
    for (int axis = 0; axis < wanted->rank; axis++)
        order[axis] = axis_of(term, wanted->indices[axis]);
    return graph_transpose(node->graph, term->value, order);
}

// As [batch..., rows, columns]. An index that is summed over takes its size from both terms.
static Value *as_matrices(const Lowering *node, const Term *term, const Term *other,
                          const IndexSet groups[3]) {
    Term sorted = {0};
    int ends[3];
    for (int group = 0; group < 3; group++) {
        push_indices(node, &sorted, groups[group]);
        ends[group] = sorted.rank;
    }
    Value *value = arrange(node, term, &sorted);
    Dims dims = value->dims, matrices = dims;
    for (int axis = ends[0]; axis < dims.rank; axis++) {
        int same = axis_of(other, sorted.indices[axis]);
        if (same < other->rank)
            dims.at[axis] = dim_broadcast(node->graph, dims.at[axis], other->value->dims.at[same]);
    }
    matrices.rank = ends[0];
    push_size(node, &matrices, dims_product(node->graph, &dims, ends[0], ends[1]));
    push_size(node, &matrices, dims_product(node->graph, &dims, ends[1], ends[2]));
    return reshape(node, graph_expand(node->graph, value, &dims), matrices);
}

static Term contract(const Lowering *node, Term a, Term b, IndexSet kept) {
    IndexSet shared = indices_of(&a) & indices_of(&b);
    sum_all_but(node, &a, kept | shared);
    sum_all_but(node, &b, kept | shared);
    IndexSet batch = shared & kept, depth = shared & ~kept;
    IndexSet rows = indices_of(&a) & ~shared, columns = indices_of(&b) & ~shared;
    Value *left = as_matrices(node, &a, &b, (IndexSet[]){batch, rows, depth});
    Value *right = as_matrices(node, &b, &a, (IndexSet[]){batch, depth, columns});
    Value *product = depth ? cast(node, graph_matmul(node->graph, left, right), left->dtype)
                           : binary(node, OP_MUL, left, right);
    Term result = {0};
    push_indices(node, &result, batch);
    push_indices(node, &result, rows);
    push_indices(node, &result, columns);
    Dims dims = product->dims;
    for (dims.rank -= 2; dims.rank < result.rank; dims.rank++) {
        int index = result.indices[dims.rank];
        const Term *source = rows >> index & 1 ? &a : &b;
        dims.at[dims.rank] = source->value->dims.at[axis_of(source, index)];
    }
    result.value = reshape(node, product, dims);
    return result;
}

static void einsum(Lowering *node) {
    if (node->input_count > MAX_TERMS)
        refuse(node, "it has more than %d inputs", MAX_TERMS);
    const char *text = string_attribute(node, "equation", "");
    Term operands[MAX_TERMS] = {0};
    for (size_t i = 0; i < node->input_count; i++)
        operands[i] = parse_operand(node, &text, i);
    Term result = parse_result(node, text, operands), so_far = operands[0];
    take_diagonals(node, &so_far);
    for (size_t i = 1; i < node->input_count; i++) {
        IndexSet kept = indices_of(&result);
        for (size_t later = i + 1; later < node->input_count; later++)
            kept |= indices_of(&operands[later]);
        take_diagonals(node, &operands[i]);
        so_far = contract(node, so_far, operands[i], kept);
    }
    sum_all_but(node, &so_far, indices_of(&result));
    node->outputs[0] = arrange(node, &so_far, &result);
}

const Operator PRODUCT_OPERATORS[] = {
    {"MatMul", matmul, 1, 2, 2, 1, .attributes = ""},
    {"Gemm", gemm, 7, 2, 3, 1, .attributes = "alpha:f beta:f transA:i transB:i"},
    {"Einsum", einsum, 12, 1, MANY, 1, .attributes = "equation:s!"},
    {0},
};
