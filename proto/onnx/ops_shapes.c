// The operators that keep all values, and give them another shape or order.
#include "compute/tensor/number.h"
#include "proto/onnx/lowering.h"

static void identity(Lowering *node) {
    node->outputs[0] = node->inputs[0];
}

static bool may_be_true(const Lowering *node, size_t input) {
    Value *value = single_input(node, input);
    if (!graph_is_constant(value))
        return true;
    const Tensor *tensor = graph_known(node->graph, value);
    return code_load(tensor->dtype, tensor->data, 0);
}

static void dropout(Lowering *node) {
    Value *x = node->inputs[0];
    if (node->inputs[2] && may_be_true(node, 2))
        refuse(node, "it may be set for training, which gemmd does not do; export it in eval mode");
    Value *kept = graph_scalar(node->graph, node->opset < 10 ? x->dtype : DTYPE_BOOL, 1);
    node->outputs[0] = x;
    node->outputs[1] = graph_expand(node->graph, kept, &x->dims);
}

static void reshape_to(Lowering *node) {
    Graph *graph = node->graph;
    Value *x = node->inputs[0];
    Dims dims = dims_of_sizes(node, sizes_operand(node, 1, NULL));
    bool copies_zeros = !flag_attribute(node, "allowzero", false);
    int open = -1;
    for (int axis = 0; axis < dims.rank; axis++) {
        if (dims.at[axis] == 0 && copies_zeros) {
            dims.at[axis] = x->dims.at[checked_axis(node, axis, x->dims.rank)];
        } else if (dims.at[axis] == -1) {
            if (open >= 0)
                refuse(node, "the shape has more than one -1");
            dims.at[open = axis] = 1;
        }
    }
    if (open >= 0)
        dims.at[open] = dim_div(graph, dims_count(graph, &x->dims), dims_count(graph, &dims));
    node->outputs[0] = reshape(node, x, dims);
}

static void flatten(Lowering *node) {
    const Dims *dims = &node->inputs[0]->dims;
    int axis = (int)bounded_attribute(node, "axis", 1, -dims->rank, dims->rank);
    axis += axis < 0 ? dims->rank : 0;
    Dims matrix = {2,
                   {dims_product(node->graph, dims, 0, axis),
                    dims_product(node->graph, dims, axis, dims->rank)}};
    node->outputs[0] = reshape(node, node->inputs[0], matrix);
}

static void squeeze(Lowering *node) {
    Value *x = node->inputs[0];
    Sizes list = sizes_operand(node, 1, "axes");
    unsigned axes = axis_bits(node, list, x->dims.rank);
    for (int axis = 0; axis < x->dims.rank; axis++) {
        if (list.count == 0)
            axes |= (unsigned)(fixed(node, x->dims.at[axis]) == 1) << axis;
        else if (axes >> axis & 1)
            dim_require_equal(node->graph, x->dims.at[axis], 1,
                              "the size of a squeezed axis and 1");
    }
    node->outputs[0] = drop_axes(node, x, axes);
}

static void unsqueeze(Lowering *node) {
    Value *x = node->inputs[0];
    Sizes list = sizes_operand(node, 1, "axes");
    if (!list.at)
        refuse(node, "\"axes\" is missing");
    Dims dims = x->dims;
    for (size_t i = 0; i < list.count; i++)
        push_size(node, &dims, 1);
    unsigned axes = axis_bits(node, list, dims.rank);
    for (int axis = 0, own = 0; axis < dims.rank; axis++)
        dims.at[axis] = axes >> axis & 1 ? 1 : x->dims.at[own++];
    node->outputs[0] = reshape(node, x, dims);
}

static void transpose(Lowering *node) {
    Value *x = node->inputs[0];
    int rank = x->dims.rank, order[MAX_RANK] = {0};
    Sizes list = sizes_operand(node, 1, "perm");
    if (list.at && axis_bits(node, list, rank) != axes_from(0, rank))
        refuse(node, "attribute \"perm\" must name each of the %d axes", rank);
    for (int axis = 0; axis < rank; axis++)
        order[axis] = list.at ? checked_axis(node, list.at[axis], rank) : rank - 1 - axis;
    node->outputs[0] = graph_transpose(node->graph, x, order);
}

static void expand(Lowering *node) {
    Dims dims = dims_of_sizes(node, sizes_operand(node, 1, NULL));
    dims = dims_broadcast(node->graph, &node->inputs[0]->dims, &dims);
    node->outputs[0] = graph_expand(node->graph, node->inputs[0], &dims);
}

static void tile(Lowering *node) {
    Graph *graph = node->graph;
    Value *x = node->inputs[0];
    Sizes repeats = sizes_operand(node, 1, NULL);
    if (repeats.count != (size_t)x->dims.rank)
        refuse(node, "it has %zu repeats for %d axes", repeats.count, x->dims.rank);
    for (int axis = x->dims.rank - 1; axis >= 0; axis--) {
        if (repeats.at[axis] == 1)
            continue;
        // Windows that all start at the same place are copies.
        Dims dims = x->dims;
        x = graph_windows(graph, x, axis, (Windows){0, repeats.at[axis], dims.at[axis], 0, 1});
        dims.at[axis] = dim_mul(graph, dims.at[axis], repeats.at[axis]);
        x = reshape(node, x, dims);
    }
    node->outputs[0] = x;
}

static Value *rearrange(const Lowering *node, Dims split, const int *order, Dims joined) {
    return reshape(node, graph_transpose(node->graph, reshape(node, node->inputs[0], split), order),
                   joined);
}

static void depth_to_space(Lowering *node) {
    Graph *graph = node->graph;
    require_rank(node, 0, 4, 4);
    const Dim *at = node->inputs[0]->dims.at;
    Dim block = bounded_attribute(node, "blocksize", 0, 1, MAX_SETTING);
    Dim depth = dim_div(graph, at[1], block * block);
    Dims joined = {4, {at[0], depth, dim_mul(graph, at[2], block), dim_mul(graph, at[3], block)}};
    node->outputs[0] = choice_attribute(node, "mode", "DCR CRD")
                           ? rearrange(node, (Dims){6, {at[0], depth, block, block, at[2], at[3]}},
                                       (int[]){0, 1, 4, 2, 5, 3}, joined)
                           : rearrange(node, (Dims){6, {at[0], block, block, depth, at[2], at[3]}},
                                       (int[]){0, 3, 4, 1, 5, 2}, joined);
}

static void space_to_depth(Lowering *node) {
    Graph *graph = node->graph;
    require_rank(node, 0, 4, 4);
    const Dim *at = node->inputs[0]->dims.at;
    Dim block = bounded_attribute(node, "blocksize", 0, 1, MAX_SETTING);
    Dim height = dim_div(graph, at[2], block), width = dim_div(graph, at[3], block);
    node->outputs[0] = rearrange(
        node, (Dims){6, {at[0], at[1], height, block, width, block}}, (int[]){0, 3, 5, 1, 2, 4},
        (Dims){4, {at[0], dim_mul(graph, at[1], block * block), height, width}});
}

const Operator SHAPE_OPERATORS[] = {
    {"Identity", identity, 1, 1, 1, 1, .carries_labels = true},
    {"Dropout", dropout, 7, 1, 3, 2, .attributes = "ratio:f seed:i"},
    {"Reshape", reshape_to, 5, 2, 2, 1, "allowzero:i", .carries_labels = true},
    {"Flatten", flatten, 1, 1, 1, 1, "axis:i", .carries_labels = true},
    {"Squeeze", squeeze, 1, 1, 2, 1, "axes:I", .carries_labels = true},
    {"Unsqueeze", unsqueeze, 1, 1, 2, 1, "axes:I", .carries_labels = true},
    {"Transpose", transpose, 1, 1, 1, 1, .attributes = "perm:I"},
    {"Expand", expand, 8, 2, 2, 1, .attributes = ""},
    {"Tile", tile, 6, 2, 2, 1, .attributes = ""},
    {"DepthToSpace", depth_to_space, 1, 1, 1, 1, .attributes = "blocksize:i! mode:s"},
    {"SpaceToDepth", space_to_depth, 1, 1, 1, 1, .attributes = "blocksize:i!"},
    {0},
};
