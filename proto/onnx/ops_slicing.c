// The operators that cut values, join them or pad them.
#include "proto/onnx/lowering.h"

static int axis_attribute(const Lowering *node) {
    return checked_axis(node, integer_attribute(node, "axis", 0), node->inputs[0]->dims.rank);
}

static void concat(Lowering *node) {
    node->outputs[0] =
        graph_concat(node->graph, node->inputs, node->input_count, axis_attribute(node));
}

static void split(Lowering *node) {
    Graph *graph = node->graph;
    Value *x = node->inputs[0];
    int axis = axis_attribute(node);
    Dim size = x->dims.at[axis], parts = (Dim)node->output_count, start = 0;
    Sizes lengths = sizes_operand(node, 1, "split");
    bounded_attribute(node, "num_outputs", parts, parts, parts);
    if (lengths.count && lengths.count != node->output_count)
        refuse(node, "\"split\" has %zu sizes for %zu outputs", lengths.count, node->output_count);
    // Since opset 18, the last part may be shorter.
    Dim even = dim_div(graph, dim_add(graph, size, parts - 1), parts);
    for (size_t i = 0; i < node->output_count; i++) {
        bool takes_rest = node->opset >= 18 && i + 1 == node->output_count;
        Dim length = lengths.count ? lengths.at[i]
                     : takes_rest  ? dim_sub(graph, size, start)
                                   : even;
        Dim end = dim_add(graph, start, length);
        dim_require_at_most(graph, end, size, "the end of a part and the size of the axis");
        node->outputs[i] = graph_slice(graph, x, axis, start, length, 1);
        start = end;
    }
    dim_require_equal(graph, start, size, "the sum of the parts and the size of the axis");
}

// The list of axes that Slice and Pad may be given. Without one, they are the first `count`.
static void read_axes(const Lowering *node, Sizes list, size_t count, int axes[MAX_RANK]) {
    int rank = node->inputs[0]->dims.rank;
    axis_bits(node, list, rank);
    if (count > (size_t)rank || (list.at && list.count != count))
        refuse(node, "it has settings for %zu axes, but works on %zu", count,
               list.at ? list.count : (size_t)rank);
    for (size_t i = 0; i < count; i++)
        axes[i] = list.at ? checked_axis(node, list.at[i], rank) : (int)i;
}

// A bound of a slice as a place from `least` to `most`.
static Dim clamp_bound(Graph *graph, Dim bound, Dim size, Dim least, Dim most) {
    // Exporters write "the end" as a huge number. A formula with it would equal no other.
    if (dim_is_fixed(bound) && (bound >= INT32_MAX || bound <= -INT32_MAX)) {
        Dim reach = bound > 0 ? bound : -(bound + 1);
        if (!dim_is_fixed(size))
            dim_require_at_most(graph, size, reach, "the size of an axis and the end of a slice");
        if (!dim_is_fixed(size) || size <= reach)
            return bound > 0 ? most : least;
    }
    if (!dim_is_at_most(graph, 0, bound)) {
        Dim is_negative = dim_min(graph, dim_max(graph, dim_sub(graph, 0, bound), 0), 1);
        bound = dim_add(graph, bound, dim_mul(graph, size, is_negative));
    }
    return dim_min(graph, dim_max(graph, bound, least), most);
}

static Value *slice_axis(const Lowering *node, Value *x, int axis, Dim start, Dim end,
                         int64_t step) {
    static const int64_t LONGEST_STEP = INT64_C(1) << 56;
    Graph *graph = node->graph;
    if (step == 0)
        refuse(node, "a step is 0");
    step = step > LONGEST_STEP ? LONGEST_STEP : step < -LONGEST_STEP ? -LONGEST_STEP : step;
    Dim size = x->dims.at[axis], most = step > 0 ? size : dim_sub(graph, size, 1);
    if (size == 0)
        return x;
    start = clamp_bound(graph, start, size, 0, most);
    end = clamp_bound(graph, end, size, step > 0 ? 0 : -1, most);
    Dim span =
        dim_max(graph, step > 0 ? dim_sub(graph, end, start) : dim_sub(graph, start, end), 0);
    int64_t stride = step > 0 ? step : -step;
    Dim count = dim_div(graph, dim_add(graph, span, stride - 1), stride);
    if (step < 0) // an axis that is empty has no last entry to start from
        count = dim_min(graph, count, size);
    return graph_slice(graph, x, axis, count == 0 ? 0 : start, count, step);
}

static void slice(Lowering *node) {
    Sizes starts = sizes_operand(node, 1, "starts"), ends = sizes_operand(node, 2, "ends");
    Sizes steps = sizes_operand(node, 4, NULL);
    if (!starts.at || !ends.at || ends.count != starts.count ||
        (steps.at && steps.count != starts.count))
        refuse(node, "\"starts\", \"ends\" and any \"steps\" must be lists of one length");
    int axes[MAX_RANK];
    read_axes(node, sizes_operand(node, 3, "axes"), starts.count, axes);
    Value *x = node->inputs[0];
    for (size_t i = 0; i < starts.count; i++)
        x = slice_axis(node, x, axes[i], starts.at[i], ends.at[i],
                       steps.at ? fixed(node, steps.at[i]) : 1);
    node->outputs[0] = x;
}

typedef enum { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP } PadMode;

// Fills the margins of one axis with the value's own entries.
static Value *pad_from_itself(const Lowering *node, Value *x, int axis, Dim before, Dim after,
                              PadMode mode) {
    Graph *graph = node->graph;
    Dim size = x->dims.at[axis], last = dim_sub(graph, size, 1);
    dim_require_at_most(graph, 1, size, "1 and the size of the axis to pad from");
    Value *places = graph_range(graph, dim_add(graph, size, dim_add(graph, before, after)));
    places = binary(node, OP_SUB, places, size_value(node, before));
    if (mode == PAD_EDGE) {
        places = binary(node, OP_MIN, unary(node, OP_RELU, places), size_value(node, last));
    } else if (mode == PAD_WRAP) {
        places = binary(node, OP_FMOD, places, size_value(node, size));
    } else {
        Value *period = size_value(node, dim_max(graph, dim_mul(graph, last, 2), 1));
        places = binary(node, OP_FMOD, absolute(node, places), period);
        places = binary(node, OP_MIN, places, binary(node, OP_SUB, period, places));
    }
    return graph_gather(graph, x, places, axis);
}

static void pad(Lowering *node) {
    Graph *graph = node->graph;
    Value *x = node->inputs[0];
    PadMode mode = choice_attribute(node, "mode", "constant reflect edge wrap");
    Sizes pads = sizes_operand(node, 1, "pads"), listed = sizes_operand(node, 3, NULL);
    size_t count = listed.at ? listed.count : (size_t)x->dims.rank;
    if (pads.count != 2 * count)
        refuse(node, "\"pads\" has %zu numbers for %zu axes", pads.count, count);
    int axes[MAX_RANK];
    read_axes(node, listed, count, axes);
    Dim before[MAX_RANK] = {0}, after[MAX_RANK] = {0};
    for (size_t i = 0; i < count; i++) {
        // A negative margin cuts.
        int axis = axes[i];
        before[axis] = dim_max(graph, pads.at[i], 0);
        after[axis] = dim_max(graph, pads.at[count + i], 0);
        Dim start = dim_sub(graph, before[axis], pads.at[i]);
        Dim cut = dim_add(graph, start, dim_sub(graph, after[axis], pads.at[count + i]));
        x = graph_slice(graph, x, axis, start, dim_sub(graph, x->dims.at[axis], cut), 1);
        if (mode != PAD_CONSTANT && (before[axis] || after[axis]))
            x = pad_from_itself(node, x, axis, before[axis], after[axis], mode);
    }
    Value *fill = node->inputs[2] ? single_input(node, 2)
                                  : number_like(node, x, float_attribute(node, "value", 0));
    node->outputs[0] = mode == PAD_CONSTANT ? graph_pad(graph, x, before, after, fill) : x;
}

const Operator SLICING_OPERATORS[] = {
    {"Concat", concat, 4, 1, MANY, 1, .attributes = "axis:i!"},
    {"Split", split, 2, 1, 2, MANY, .attributes = "axis:i num_outputs:i split:I"},
    {"Slice", slice, 1, 1, 5, 1, .attributes = "axes:I ends:I starts:I"},
    {"Pad", pad, 2, 1, 4, 1, .attributes = "mode:s pads:I value:f"},
    {0},
};
