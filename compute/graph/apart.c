// A value is either shared by all rows, or goes by rows: its first axis is a multiple of them, and
// each row's part lies in that row's part of the root. Anything else ends the proof.
#include "compute/graph/apart.h"

#include "compute/graph/formula.h"

// For a list of steps only `input` is set, and else all but that.
typedef struct {
    Graph *graph;
    Dim rows;
    uint64_t symbol;
    const Value *input;
} Proof;

static bool mentions_rows(const Proof *proof, const Dim *dims, size_t count) {
    for (size_t i = 0; dims && proof->graph && i < count; i++)
        if (!dim_is_fixed(dims[i]) && formula_of(proof->graph, dims[i])->symbols & proof->symbol)
            return true;
    return false;
}

static bool root_is_shared(const Proof *proof, const Value *root) {
    return proof->input ? root->constant && root != proof->input
                        : !mentions_rows(proof, root->dims.at, (size_t)root->dims.rank);
}

// Of the axes from `first` on.
static bool access_is_shared(const Proof *proof, const Value *value, int first) {
    size_t count = (size_t)(value->dims.rank - first);
    return !mentions_rows(proof, value->dims.at + first, count) &&
           !(value->strides && (mentions_rows(proof, value->strides + first, count) ||
                                mentions_rows(proof, &value->offset, 1)));
}

static bool is_shared(const Proof *proof, const Value *value);

static bool parameter_suits_any_row(const Proof *proof, const Value *parameter) {
    return !parameter || (is_shared(proof, parameter) &&
                          (parameter->dims.rank == 0 || parameter->dims.at[0] == 1));
}

static bool is_shared(const Proof *proof, const Value *value) {
    const Scaling *scaling = value ? value->scaling : NULL;
    return !value || (root_is_shared(proof, value->root) && access_is_shared(proof, value, 0) &&
                      (!scaling || (is_shared(proof, scaling->scale) &&
                                    is_shared(proof, scaling->zero_point))));
}

static bool starts_with_rows(const Proof *proof, const Value *value) {
    Dim each;
    return value->dims.rank > 0 && access_is_shared(proof, value, 1) &&
           dim_divides(proof->graph, proof->rows, value->dims.at[0], &each) &&
           !mentions_rows(proof, &each, 1);
}

static bool goes_by_rows(const Proof *proof, const Value *value) {
    const Value *root = value->root;
    if (proof->input)
        return value == root && value->dims.rank > 0 && !root_is_shared(proof, root);
    const Scaling *scaling = value->scaling;
    if (!starts_with_rows(proof, value) ||
        (scaling && !(parameter_suits_any_row(proof, scaling->scale) &&
                      parameter_suits_any_row(proof, scaling->zero_point))))
        return false;
    if (root_is_shared(proof, root)) // every row then sees the same
        return value->strides && value->strides[0] == 0;
    return !value->strides || dim_mul(proof->graph, value->dims.at[0], value->strides[0]) ==
                                  dims_count(proof->graph, &root->dims);
}

// Whether the first axes of the value and of the node's output are the same rows.
static bool is_aligned(const Proof *proof, const Node *node, const Value *value) {
    return goes_by_rows(proof, value) && value->dims.at[0] == node->outputs[0]->dims.at[0];
}

// Of an operand that numpy's rule takes to the output's shape.
static bool broadcasts_apart(const Proof *proof, const Node *node, const Value *value) {
    int rank = node->outputs[0]->dims.rank;
    if (!value || (is_shared(proof, value) && (value->dims.rank < rank || value->dims.at[0] == 1)))
        return true;
    return value->dims.rank == rank && is_aligned(proof, node, value);
}

static bool product_stays_apart(const Proof *proof, const Node *node) {
    const Value *a = node->inputs[0], *b = node->inputs[1];
    bool factors_do = b->dims.rank > 2
                          ? a->dims.rank > 1 && broadcasts_apart(proof, node, a) &&
                                broadcasts_apart(proof, node, b)
                          : is_shared(proof, b) && is_aligned(proof, node, a) &&
                                a->dims.rank > node->matmul.depth_axes + node->matmul.trans_a;
    return factors_do && broadcasts_apart(proof, node, node->inputs[2]);
}

static bool all_inputs(const Proof *proof, const Node *node,
                       bool (*holds)(const Proof *, const Node *, const Value *)) {
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !holds(proof, node, node->inputs[i]))
            return false;
    return true;
}

static bool is_shared_input(const Proof *proof, const Node *node, const Value *value) {
    (void)node;
    return is_shared(proof, value);
}

// Of a node whose output goes by rows.
static bool node_stays_apart(const Proof *proof, const Node *node) {
    Value *const *inputs = node->inputs;
    int rank = node->outputs[0]->dims.rank;
    switch (node->primitive) {
    case PRIMITIVE_ELEMENTWISE:
    case PRIMITIVE_CAST:
    case PRIMITIVE_SELECT: return all_inputs(proof, node, broadcasts_apart);
    case PRIMITIVE_PRODUCT: return product_stays_apart(proof, node);
    case PRIMITIVE_NORMALISE:
    case PRIMITIVE_REDUCE:
    case PRIMITIVE_SCAN:
        return node->axes.count + node->axes.inner < rank && is_aligned(proof, node, inputs[0]) &&
               (node->input_count == 1 || !inputs[1]);
    case PRIMITIVE_TOP_K:
        return rank > 1 && is_aligned(proof, node, inputs[TOP_K_VALUES]) &&
               broadcasts_apart(proof, node, inputs[TOP_K_MASK]) &&
               is_shared(proof, inputs[TOP_K_ALLOW]) && is_shared(proof, inputs[TOP_K_DENY]);
    case PRIMITIVE_ATTENTION:
        return !inputs[ATTENTION_OFFSETS] && all_inputs(proof, node, is_aligned);
    case PRIMITIVE_GATHER:
    case PRIMITIVE_ASSEMBLE:
    case PRIMITIVE_TREES:
    case PRIMITIVE_COUPLE: return all_inputs(proof, node, is_aligned);
    default: return false;
    }
}

// Whether the number of rows goes into the node's values, or into the places of its pieces.
static bool reads_row_count(const Proof *proof, const Node *node) {
    const Dims *dims = &node->outputs[0]->dims;
    if (node->primitive == PRIMITIVE_ASSEMBLE)
        return mentions_rows(proof, node->dims, node->input_count * (size_t)dims->rank);
    if (node->primitive != PRIMITIVE_SIZES)
        return false;
    Shape shape = dims_as_shape(dims);
    return mentions_rows(proof, node->dims, shape_count(&shape));
}

static bool has_whole_rows(const Proof *proof, const Value *value) {
    return goes_by_rows(proof, value) && !value->scaling && dtype_bits(value->dtype) >= 8;
}

static bool graph_stays_apart(const Proof *proof, const Graph *graph) {
    for (const Node *node = graph->nodes; node; node = node->next) {
        bool reads_rows = !all_inputs(proof, node, is_shared_input);
        if (reads_row_count(proof, node) ||
            !(reads_rows ? goes_by_rows(proof, node->outputs[0]) && node_stays_apart(proof, node)
                         : is_shared(proof, node->outputs[0])))
            return false;
    }
    for (size_t i = 0; i < graph->output_count; i++)
        if (!has_whole_rows(proof, graph->outputs[i].value))
            return false;
    return true;
}

bool inputs_stay_apart(Graph *graph) {
    const Dims *first = graph->input_count ? &graph->inputs[0].value->dims : NULL;
    if (!first || first->rank == 0 || dim_is_fixed(first->at[0]))
        return false;
    Proof proof = {graph, first->at[0], formula_of(graph, first->at[0])->symbols, NULL};
    for (size_t i = 0; i < graph->input_count; i++) {
        const Value *input = graph->inputs[i].value;
        if (!has_whole_rows(&proof, input) || input->dims.at[0] != proof.rows)
            return false;
    }
    return graph_stays_apart(&proof, graph);
}

const Value *steps_input_stays_apart(const Graph *graph) {
    const Value *input = graph->rewriting == REWRITE_BY_FUSING ? graph->constants : NULL;
    while (input && input->next_constant) // it was the first, so it is last in their list
        input = input->next_constant;
    Proof proof = {.input = input};
    return input && !tensor_is_quantised(input->constant) && has_whole_rows(&proof, input) &&
                   graph_stays_apart(&proof, graph)
               ? input
               : NULL;
}
