// Softmax and the normalisations. Each computes in fp32 at least, whatever stash_type asks for.
#include "proto/onnx/lowering.h"

static double epsilon(const Lowering *node) {
    return float_attribute(node, "epsilon", 1e-5F);
}

static Value *hardmax(const Lowering *node, Value *x, int axes) {
    Dims rows = x->dims;
    rows.rank -= axes - 1;
    int last = rows.rank - 1;
    rows.at[last] = dims_product(node->graph, &x->dims, last, x->dims.rank);
    Value *best = graph_reduce(node->graph, OP_ARG_MAX, reshape(node, x, rows), 1U << last);
    Value *is_best = binary(node, OP_EQ, best, places_along(node, &rows, last));
    return reshape(node, cast(node, is_best, x->dtype), x->dims);
}

// Before opset 13, these work over all the axes from `axis` on.
static void softmax(Lowering *node) {
    Value *x = node->inputs[0];
    bool is_old = node->opset < 13;
    int rank = x->dims.rank;
    int axis = checked_axis(node, integer_attribute(node, "axis", is_old ? 1 : -1), rank);
    int place = is_old ? axis : rank - 1;
    x = graph_move_axis(node->graph, x, axis, place);
    x = node->variant == OP_ARG_MAX
            ? hardmax(node, x, rank - place)
            : graph_normalise(node->graph, node->variant, x, rank - place, 0);
    node->outputs[0] = graph_move_axis(node->graph, x, place, axis);
}

static Value *mean_square(const Lowering *node, Value *x, unsigned axes) {
    return graph_reduce(node->graph, OP_MEAN, binary(node, OP_MUL, x, x), axes);
}

static Value *deviation(const Lowering *node, Value *variance) {
    return unary(node, OP_SQRT, with_number(node, OP_ADD, variance, epsilon(node)));
}

static void layer_norm(Lowering *node) {
    Value *x = node->inputs[0], *scale = node->inputs[1];
    int rank = x->dims.rank, axis = checked_axis(node, integer_attribute(node, "axis", -1), rank);
    DType stash = dtype_attribute(node, "stash_type", DTYPE_FP32);
    Value *y = graph_normalise(node->graph, node->variant, x, rank - axis, epsilon(node));
    y = binary(node, OP_MUL, cast(node, y, scale->dtype), scale);
    node->outputs[0] =
        node->input_count > 2 && node->inputs[2] ? binary(node, OP_ADD, y, node->inputs[2]) : y;
    if (node->output_count == 1)
        return;
    x = widened(node, x);
    Value *mean = graph_reduce(node->graph, OP_MEAN, x, axes_from(axis, rank));
    Value *variance = mean_square(node, binary(node, OP_SUB, x, mean), axes_from(axis, rank));
    node->outputs[1] = cast(node, mean, stash);
    node->outputs[2] =
        cast(node, binary(node, OP_DIV, number_like(node, x, 1), deviation(node, variance)), stash);
}

// An input with one number for each entry of the second axis of x, in the dtype of x.
static Value *per_channel(const Lowering *node, size_t input, const Value *x) {
    require_rank(node, input, 1, 1);
    Value *list = node->inputs[input];
    dim_require_equal(node->graph, list->dims.at[0], x->dims.rank > 1 ? x->dims.at[1] : 1,
                      "the length of a list and the number of channels");
    return along_axis(node, cast(node, list, x->dtype), 1, x->dims.rank);
}

static void batch_norm(Lowering *node) {
    enum { X, SCALE, BIAS, MEAN, VARIANCE };
    if (flag_attribute(node, "training_mode", false) || wants_output(node, 1))
        refuse(node, "it is set for training, which gemmd does not do; export it in eval mode");
    bounded_attribute(node, "spatial", 1, 1, 1);
    Value *x = widened(node, node->inputs[X]);
    Value *factor = binary(node, OP_DIV, per_channel(node, SCALE, x),
                           deviation(node, per_channel(node, VARIANCE, x)));
    Value *shift = binary(node, OP_SUB, per_channel(node, BIAS, x),
                          binary(node, OP_MUL, per_channel(node, MEAN, x), factor));
    Value *y = binary(node, OP_ADD, binary(node, OP_MUL, x, factor), shift);
    node->outputs[0] = cast(node, y, node->inputs[X]->dtype);
}

static Value *scale_channels(const Lowering *node, Value *y) {
    return binary(node, OP_ADD, binary(node, OP_MUL, y, per_channel(node, 1, y)),
                  per_channel(node, 2, y));
}

static void instance_norm(Lowering *node) {
    require_rank(node, 0, 3, MAX_RANK);
    Value *x = widened(node, node->inputs[0]);
    x = graph_normalise(node->graph, OP_LAYER_NORM, x, x->dims.rank - 2, epsilon(node));
    node->outputs[0] = cast(node, scale_channels(node, x), node->inputs[0]->dtype);
}

// Before opset 21, the scale and the bias have a number for each group.
static void group_norm(Lowering *node) {
    Graph *graph = node->graph;
    require_rank(node, 0, 2, MAX_RANK);
    dtype_attribute(node, "stash_type", DTYPE_FP32);
    Value *x = widened(node, node->inputs[0]);
    Dims dims = x->dims;
    Dim groups = bounded_attribute(node, "num_groups", 0, 1, MAX_SETTING);
    Dims grouped = {4,
                    {dims.at[0], groups, dim_div(graph, dims.at[1], groups),
                     dims_product(graph, &dims, 2, dims.rank)}};
    x = graph_normalise(graph, OP_LAYER_NORM, reshape(node, x, grouped), 2, epsilon(node));
    x = node->opset < 21 ? reshape(node, scale_channels(node, x), dims)
                         : scale_channels(node, reshape(node, x, dims));
    node->outputs[0] = cast(node, x, node->inputs[0]->dtype);
}

static void lp_norm(Lowering *node) {
    Value *x = widened(node, node->inputs[0]);
    unsigned axes = 1U << checked_axis(node, integer_attribute(node, "axis", -1), x->dims.rank);
    bool squares = bounded_attribute(node, "p", 2, 1, 2) == 2;
    Value *terms = squares ? binary(node, OP_MUL, x, x) : unary(node, OP_ABS, x);
    Value *norm = graph_reduce(node->graph, OP_ADD, terms, axes);
    norm = squares ? unary(node, OP_SQRT, norm) : norm;
    norm = choose(node, with_number(node, OP_EQ, norm, 0), number_like(node, x, 1), norm);
    node->outputs[0] = cast(node, binary(node, OP_DIV, x, norm), node->inputs[0]->dtype);
}

static void mean_variance_norm(Lowering *node) {
    Value *x = widened(node, node->inputs[0]);
    Sizes list = sizes_operand(node, 1, "axes");
    unsigned axes = axis_bits(node, list.count ? list : (Sizes){(Dim[]){0, 2, 3}, 3}, x->dims.rank);
    x = binary(node, OP_SUB, x, graph_reduce(node->graph, OP_MEAN, x, axes));
    Value *spread =
        with_number(node, OP_ADD, unary(node, OP_SQRT, mean_square(node, x, axes)), 1e-9);
    node->outputs[0] = cast(node, binary(node, OP_DIV, x, spread), node->inputs[0]->dtype);
}

static void local_response_norm(Lowering *node) {
    require_rank(node, 0, 2, MAX_RANK);
    Value *x = widened(node, node->inputs[0]);
    Dim size = bounded_attribute(node, "size", 0, 1, MAX_SETTING);
    Value *squares = pad_axis(node, binary(node, OP_MUL, x, x), 1, (size - 1) / 2, size / 2, 0);
    squares = graph_windows(node->graph, squares, 1, (Windows){0, x->dims.at[1], size, 1, 1});
    Value *base = drop_axes(node, graph_reduce(node->graph, OP_MEAN, squares, 1U << 2), 1U << 2);
    base = with_number(node, OP_MUL, base, float_attribute(node, "alpha", 1e-4F));
    base = with_number(node, OP_ADD, base, float_attribute(node, "bias", 1));
    Value *divisor = with_number(node, OP_POW, base, float_attribute(node, "beta", 0.75));
    node->outputs[0] = cast(node, binary(node, OP_DIV, x, divisor), node->inputs[0]->dtype);
}

#define LAYER_ATTRIBUTES "axis:i epsilon:f stash_type:i"

const Operator NORMALISING_OPERATORS[] = {
    {"Softmax", softmax, 1, 1, 1, 1, "axis:i", .variant = OP_SOFTMAX},
    {"LogSoftmax", softmax, 1, 1, 1, 1, "axis:i", .variant = OP_LOG_SOFTMAX},
    {"Hardmax", softmax, 1, 1, 1, 1, "axis:i", .variant = OP_ARG_MAX},
    // ONNX Runtime's optimiser writes it into files of any opset.
    {"LayerNormalization", layer_norm, 1, 2, 3, 3, LAYER_ATTRIBUTES, .variant = OP_LAYER_NORM},
    {"RMSNormalization", layer_norm, 23, 2, 2, 1, LAYER_ATTRIBUTES, .variant = OP_RMS_NORM},
    {"BatchNormalization", batch_norm, 7, 5, 5, 5,
     .attributes = "epsilon:f momentum:f spatial:i training_mode:i"},
    {"InstanceNormalization", instance_norm, 6, 3, 3, 1, .attributes = "epsilon:f"},
    {"GroupNormalization", group_norm, 18, 3, 3, 1,
     .attributes = "epsilon:f num_groups:i! stash_type:i"},
    {"LpNormalization", lp_norm, 1, 1, 1, 1, .attributes = "axis:i p:i"},
    {"MeanVarianceNormalization", mean_variance_norm, 9, 1, 1, 1, .attributes = "axes:I"},
    {"LRN", local_response_norm, 1, 1, 1, 1, .attributes = "alpha:f beta:f bias:f size:i!"},
    {0},
};
