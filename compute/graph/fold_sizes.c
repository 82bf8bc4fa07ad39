// Arithmetic on shapes, done on their formulas so that no job has to run it.
//
// A value made of Dims is the output of a sizes node. Whatever is not worked out here simply reads
// that node's numbers when the job runs.
#include <string.h>

#include "compute/base/checked.h"
#include "compute/graph/builder.h"
#include "compute/tensor/number.h"

static bool is_few(const Dims *dims) {
    if (!dims_are_fixed(dims))
        return false;
    Shape shape = dims_as_shape(dims);
    return shape_count(&shape) <= MAX_SIZES;
}

static size_t count_of(const Dims *dims) {
    Shape shape = dims_as_shape(dims);
    return shape_count(&shape);
}

static bool is_symbolic(const Value *value) {
    return value && value->root->node && value->root->node->primitive == PRIMITIVE_SIZES;
}

bool value_is_sizes(const Value *value) {
    bool fixed = dim_is_fixed(value->offset);
    for (int axis = 0; value->strides && axis < value->dims.rank; axis++)
        fixed &= dim_is_fixed(value->strides[axis]);
    return fixed && !value->scaling && !dtype_is_float(value->dtype) && is_few(&value->dims) &&
           (value->root->constant || is_symbolic(value));
}

const Dim *value_read_sizes(Graph *graph, const Value *value, size_t *count) {
    const Value *root = value->root;
    Access access = value_access(graph, value);
    *count = count_of(&value->dims);
    Dim *sizes = graph_alloc(graph, *count, sizeof *sizes);
    for (size_t i = 0; i < *count; i++) {
        size_t entry = (size_t)access.offset, rest = i;
        for (int axis = access.dims.rank - 1; axis >= 0; axis--) {
            entry += rest % (size_t)access.dims.at[axis] * (size_t)access.strides[axis];
            rest /= (size_t)access.dims.at[axis];
        }
        if (entry >= count_of(&root->dims))
            graph_refuse(graph, ERROR_SHAPE_MISMATCH, "a slice reaches past the end of its value");
        sizes[i] = root->constant
                       ? dim_of(code_to_integer(
                             root->dtype, code_load(root->dtype, root->constant->data, entry)))
                       : root->node->dims[entry];
    }
    return sizes;
}

Value *graph_sizes(Graph *graph, DType dtype, const Dims *dims, const Dim *values) {
    Shape shape = dims_as_shape(dims);
    size_t count = shape_count(&shape), fixed = 0;
    while (fixed < count && dim_is_fixed(values[fixed]))
        fixed++;
    if (fixed == count) {
        Value *value = graph_new_constant(graph, dtype, &shape);
        for (size_t i = 0; i < count; i++)
            code_store(dtype, value->constant->data, i,
                       code_convert(dtype, DTYPE_INT64, (uint64_t)values[i]));
        return value;
    }
    Node *node = graph_new_node(graph, PRIMITIVE_SIZES, NULL, 0);
    node->dims = memcpy(graph_alloc(graph, count, sizeof(Dim)), values, count * sizeof(Dim));
    graph_append(graph, node);
    return graph_new_output(graph, node, dtype, dims);
}

static bool is_less(Graph *graph, Dim a, Dim b) {
    if (dim_is_fixed(a) && dim_is_fixed(b))
        return a < b;
    if (dim_is_fixed(a))
        return a < INT64_MAX && dim_is_at_most(graph, a + 1, b);
    return dim_is_at_most(graph, dim_add(graph, a, 1), b);
}

static bool compare(Graph *graph, int op, Dim a, Dim b, Dim *result) {
    if (op == OP_GT || op == OP_GE)
        return compare(graph, op == OP_GT ? OP_LT : OP_LE, b, a, result);
    if (op == OP_LT) {
        *result = is_less(graph, a, b);
        return *result || dim_is_at_most(graph, b, a);
    }
    if (op == OP_LE) {
        *result = dim_is_at_most(graph, a, b);
        return *result || is_less(graph, b, a);
    }
    *result = (a == b) == (op == OP_EQ);
    return a == b || is_less(graph, a, b) || is_less(graph, b, a);
}

static bool apply(Graph *graph, int op, Dim a, Dim b, Dim *result) {
    switch (op) {
    case OP_ADD: *result = dim_add(graph, a, b); return true;
    case OP_SUB: *result = dim_sub(graph, a, b); return true;
    case OP_MUL: *result = dim_mul(graph, a, b); return true;
    case OP_MIN: *result = dim_min(graph, a, b); return true;
    case OP_MAX: *result = dim_max(graph, a, b); return true;
    case OP_DIV:
    case OP_FMOD:
        // Only then is rounding toward zero the same as rounding down.
        if (!dim_is_at_most(graph, 0, a) || !dim_is_at_most(graph, 1, b))
            return false;
        *result = dim_div(graph, a, b);
        if (op == OP_FMOD)
            *result = dim_sub(graph, a, dim_mul(graph, *result, b));
        return true;
    default: return op_compares(op) && compare(graph, op, a, b, result);
    }
}

// A node being folded: its inputs' Dims, broadcast where it works value by value.
typedef struct {
    Graph *graph;
    const Node *node;
    const Dim **inputs;
    size_t *counts;
    Dim *results;
    size_t count;
} Folding;

static bool fold_elementwise(const Folding *folding) {
    const Node *node = folding->node;
    int op = node->op == OP_RELU ? OP_MAX : node->op;
    for (size_t i = 0; i < folding->count; i++)
        if (!apply(folding->graph, op, folding->inputs[0][i],
                   node->input_count > 1 ? folding->inputs[1][i] : 0, &folding->results[i]))
            return false;
    return true;
}

static bool fold_cast(const Folding *folding) {
    memcpy(folding->results, folding->inputs[0], folding->count * sizeof(Dim));
    return !folding->node->inputs[1] && !folding->node->inputs[2];
}

static bool fold_select(const Folding *folding) {
    for (size_t i = 0; i < folding->count; i++)
        folding->results[i] = folding->inputs[folding->inputs[0][i] ? 1 : 2][i];
    return true;
}

static bool fold_gather(const Folding *folding) {
    Dim size = folding->node->inputs[0]->dims.at[folding->node->inputs[0]->dims.rank - 1];
    for (size_t i = 0; i < folding->count; i++) {
        Dim index = folding->inputs[1][i];
        if (index < -size || index >= size)
            return false;
        folding->results[i] = folding->inputs[0][(Dim)i * size + index + (index < 0 ? size : 0)];
    }
    return true;
}

static bool fold_assemble(const Folding *folding) {
    const Node *node = folding->node;
    for (size_t i = 0; i < node->input_count && node->outputs[0]->dims.rank == 1; i++)
        memcpy(folding->results + node->dims[i], folding->inputs[i],
               folding->counts[i] * sizeof(Dim));
    return node->outputs[0]->dims.rank == 1;
}

static bool fold_reduce(const Folding *folding) {
    const Dim *values = folding->inputs[0];
    bool folds = folding->count == 1 && folding->counts[0] > 0 && !folding->node->inputs[1] &&
                 folding->node->op < OP_COUNT;
    for (size_t i = 0; folds && i < folding->counts[0]; i++)
        if (i == 0)
            *folding->results = values[0];
        else
            folds = apply(folding->graph, folding->node->op, *folding->results, values[i],
                          folding->results);
    return folds;
}

static const struct {
    bool (*fold)(const Folding *folding);
    bool broadcasts;
} FOLDS[PRIMITIVE_COUNT] = {
    [PRIMITIVE_ELEMENTWISE] = {fold_elementwise, true}, [PRIMITIVE_CAST] = {fold_cast, false},
    [PRIMITIVE_SELECT] = {fold_select, true},           [PRIMITIVE_GATHER] = {fold_gather, false},
    [PRIMITIVE_ASSEMBLE] = {fold_assemble, false},      [PRIMITIVE_REDUCE] = {fold_reduce, false},
};

static bool reads_only_sizes(const Node *node) {
    bool any_symbolic = false;
    for (size_t i = 0; i < node->input_count; i++) {
        if (node->inputs[i] && !value_is_sizes(node->inputs[i]))
            return false;
        any_symbolic |= is_symbolic(node->inputs[i]);
    }
    return any_symbolic;
}

Value *fold_sizes(Graph *graph, const Node *node) {
    const Value *output = node->outputs[0];
    bool compares = node->primitive == PRIMITIVE_ELEMENTWISE && op_compares(node->op);
    if (!FOLDS[node->primitive].fold || !is_few(&output->dims) || !reads_only_sizes(node) ||
        (output->dtype != DTYPE_INT64 && output->dtype != DTYPE_INT32 && !compares))
        return NULL;
    size_t count = count_of(&output->dims);
    Folding folding = {graph,
                       node,
                       graph_alloc(graph, node->input_count, sizeof(Dim *)),
                       graph_alloc(graph, node->input_count, sizeof(size_t)),
                       graph_alloc(graph, count, sizeof(Dim)),
                       count};
    for (size_t i = 0; i < node->input_count; i++) {
        Value *input = node->inputs[i];
        if (input && FOLDS[node->primitive].broadcasts)
            input = graph_expand(graph, input, &output->dims);
        if (input)
            folding.inputs[i] = value_read_sizes(graph, input, &folding.counts[i]);
    }
    return FOLDS[node->primitive].fold(&folding)
               ? graph_sizes(graph, output->dtype, &output->dims, folding.results)
               : NULL;
}
