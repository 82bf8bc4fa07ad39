// Gives each product's constant b a tensor of its own, with its scales, as a stored tensor has.
// A device keeps the packed form with that tensor, and may then let go of its data.
#include <string.h>

#include "compute/graph/builder.h"

// What a constant became when a product last used it.
typedef struct {
    const Value *a, *b;
    bool trans_b;
    Value *prepared;
} Precedent;

static Value *quantise(Graph *graph, Value *b, bool trans_b, const WeightOptions *options) {
    int depth_axis = b->dims.rank - 2 + trans_b;
    size_t block[MAX_RANK];
    for (int axis = 0; axis < MAX_RANK; axis++)
        block[axis] = axis == depth_axis && options->block ? options->block : 1;
    Dims entries = b->dims;
    Dim size = (Dim)options->block;
    entries.at[depth_axis] = size ? (entries.at[depth_axis] + size - 1) / size : 1;
    const size_t *blocks = size ? block : NULL;
    FittedScales fitted = graph_fit_scales(graph, b, &entries, blocks, options->quantise);
    if (options->spares_a_bit && options->quantise == DTYPE_INT8 && !size)
        fitted.scale = graph_binary_scalar(graph, OP_MUL, fitted.scale, INT8_MAX / 64.0);
    Value *codes =
        graph_quantise(graph, b, fitted.scale, fitted.zero_point, blocks, options->quantise, false);
    return graph_dequantise(graph, codes, fitted.scale, fitted.zero_point, blocks, b->dtype);
}

static Value *convert(Graph *graph, Value *b, bool trans_b) {
    const WeightOptions *options = &graph->builder->options->weights;
    if (b->scaling || !dtype_is_float(b->dtype) || b->dims.rank < 2)
        return b;
    if (options->quantise)
        return quantise(graph, b, trans_b, options);
    return options->to ? graph_cast(graph, b, options->to) : b;
}

static Tensor *known_part(Graph *graph, Value *part) {
    return part ? (Tensor *)graph_known(graph, part) : NULL;
}

static Value *as_one_tensor(Graph *graph, Value *b) {
    const Scaling *scaling = b->scaling;
    Tensor *codes = known_part(graph, value_codes(graph, b));
    Tensor *scale = scaling ? known_part(graph, scaling->scale) : NULL;
    Tensor *zero_point = scaling ? known_part(graph, scaling->zero_point) : NULL;
    Value *value = graph_alloc(graph, 1, sizeof *value);
    *value = (Value){.dtype = codes->dtype, .dims = b->dims, .root = value};
    Error error;
    Tensor *tensor = tensor_reshape(codes, &codes->shape, &error);
    if (!tensor)
        graph_stop(graph, &error);
    graph_hold(graph, value, tensor);
    tensor->expendable = true;
    if (scaling) {
        Quantisation *quantisation = &tensor->quantisation;
        *quantisation = (Quantisation){.scale = tensor_retain(scale),
                                       .zero_point = tensor_retain(zero_point),
                                       .shift = scaling->shift,
                                       .blocked = scaling->blocked};
        memcpy(quantisation->block, scaling->block, sizeof scaling->block);
    }
    return value;
}

// Products share a tensor only if they are sure to want it packed alike.
static bool follows(const Precedent *precedent, const Node *node) {
    const Value *a = node->inputs[0];
    return precedent->prepared && values_are_same(precedent->b, node->inputs[1]) &&
           precedent->trans_b == node->matmul.trans_b && precedent->a->dtype == a->dtype &&
           !precedent->a->scaling && !a->scaling;
}

void prepare_weights(Graph *graph) {
    size_t count = 0;
    for (Value *value = graph->constants; value; value = value->next_constant)
        value->slot = count++;
    Precedent *precedents = graph_alloc(graph, count, sizeof *precedents);
    for (Node **link = &graph->nodes; *link; link = &(*link)->next) {
        Node *node = *link;
        if (node->primitive != PRIMITIVE_PRODUCT || !graph_is_constant(node->inputs[1]))
            continue;
        Value *b = node->inputs[1];
        Precedent *precedent = &precedents[b->root->slot];
        graph->builder->origin = node->origin;
        graph->builder->cursor = link;
        if (!follows(precedent, node))
            *precedent = (Precedent){node->inputs[0], b, node->matmul.trans_b,
                                     as_one_tensor(graph, convert(graph, b, node->matmul.trans_b))};
        node->inputs[1] = precedent->prepared;
    }
}
