// One function for each kind of node that can follow another.
#include "compute/plan/fuse.h"

static void fuse_elementwise(Chain *chain, const Node *node, Tensor *const *inputs, size_t flow) {
    Link *link;
    if (node->op == OP_RELU)
        link = chain_add_constant(chain, OP_MAX, node->lane, 0);
    else if (node->input_count == 1)
        link = chain_add_unary(chain, node->op, node->lane);
    else
        link = chain_add_tensor(chain, node->op, node->lane, inputs[1 - flow]);
    if (link) {
        link->swap = flow;
        link->result = node->outputs[0]->dtype;
    }
}

static void fuse_parameter(Chain *chain, const Node *node, Op op, DType lane,
                           const Tensor *parameter) {
    if (!parameter)
        return;
    View view;
    view_init(&view, parameter, node->cast.block, false, &chain->shape);
    chain_add_view(chain, op, lane, &view);
}

// Storing the values, or a link of OP_CAST, does the last rounding and clamps integers.
static void fuse_cast(Chain *chain, const Node *node, const Tensor *scale,
                      const Tensor *zero_point) {
    DType dtype = node->outputs[0]->dtype;
    if (scale || zero_point) {
        fuse_parameter(chain, node, OP_DIV, node->lane, scale);
        if (!dtype_is_float(dtype))
            chain_add_unary(chain, OP_ROUND, node->lane);
        fuse_parameter(chain, node, OP_ADD, dtype_fits_fp32(dtype) ? node->lane : DTYPE_FP64,
                       zero_point);
    }
    bool always_fits = node->lane == DTYPE_INT64 && dtype_largest(dtype) > 0x1p64;
    if (dtype_is_float(dtype) && dtype_bits(dtype) == 8 && !node->cast.overflows && !always_fits) {
        DType lane = node->lane == DTYPE_FP64 ? DTYPE_FP64 : DTYPE_FP32;
        chain_add_constant(chain, OP_MIN, lane, dtype_largest(dtype));
        chain_add_constant(chain, OP_MAX, lane, -dtype_largest(dtype));
    }
}

// Whether the node leaves it to the store to round its values to their dtype.
static bool leaves_rounding(const Node *node) {
    switch (node->primitive) {
    case PRIMITIVE_CAST:
    case PRIMITIVE_SIZES: return true;
    case PRIMITIVE_ELEMENTWISE:
    case PRIMITIVE_PRODUCT: return false;
    default: return node->lane && node->lane != node->outputs[0]->dtype;
    }
}

static Shape flowing_shape(const Node *node, const int64_t *sizes) {
    bool reads_all = node->primitive == PRIMITIVE_TOP_K || node->primitive == PRIMITIVE_FIT_SCALES;
    return dims_in(sizes, reads_all ? &node->inputs[0]->dims : &node->outputs[0]->dims);
}

Chain fuse_begin(const BoundStage *bound) {
    return (Chain){.shape = flowing_shape(stage_head(bound->stage), bound->sizes),
                   .output = bound->outputs[0]};
}

void fuse_nodes(Chain *chain, const BoundStage *bound) {
    const Stage *stage = bound->stage;
    Tensor *const *inputs = bound->inputs;
    Shape made = chain->shape;
    for (size_t i = 0; i < stage->node_count; inputs += stage->nodes[i++]->input_count) {
        const Node *node = stage->nodes[i];
        // A reshape may lie between two nodes, but positions are the same in every shape.
        if (i > 0)
            chain->shape = flowing_shape(node, bound->sizes);
        if (node->primitive == PRIMITIVE_ELEMENTWISE)
            fuse_elementwise(chain, node, inputs, stage->flows[i]);
        else if (node->primitive == PRIMITIVE_CAST)
            fuse_cast(chain, node, inputs[1], inputs[2]);
        if (i + 1 < stage->node_count && leaves_rounding(node))
            chain_add_unary(chain, OP_CAST, node->outputs[0]->dtype);
    }
    chain->shape = made;
}
