// Convolution and pooling: a product or a reduction over windows that slide across an image.
//
// They work with the channels last. The transposes around them are views, and cost nothing.
#include <inttypes.h>
#include <math.h>

#include "proto/onnx/lowering.h"

enum { MAX_SPATIAL = (MAX_RANK - 2) / 2, MAX_GROUPS = 4096, MAX_DEPTHWISE_TAPS = 1024 };

// Its arrays go by the axes of [batch, spatial..., channel].
typedef struct {
    int spatial;
    Windows windows[MAX_RANK];
    Dim before[MAX_RANK], after[MAX_RANK];
    Dim overhang[MAX_RANK]; // beyond `after`, where ceil_mode keeps a window that does not fit
} Sliding;

static int64_t setting(const Lowering *node, const char *name, int index, int count, int least) {
    Integers list = integers_attribute(node, name);
    if (list.count == 0)
        return least;
    if (list.count != (size_t)count || list.at[index] < least || list.at[index] > MAX_SETTING)
        refuse(node, "attribute \"%s\" must be %d numbers from %d to %d", name, count, least,
               MAX_SETTING);
    return list.at[index];
}

static void slide_along(const Lowering *node, Sliding *sliding, int i, Dim size, Dim length) {
    enum { EXPLICIT, VALID, SAME_UPPER, SAME_LOWER };
    Graph *graph = node->graph;
    int count = sliding->spatial;
    int padding = choice_attribute(node, "auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER");
    int64_t step = setting(node, "strides", i, count, 1);
    int64_t dilation = setting(node, "dilations", i, count, 1);
    Dim before = setting(node, "pads", i, 2 * count, 0);
    Dim after = setting(node, "pads", count + i, 2 * count, 0);
    if (padding != EXPLICIT && (before || after))
        refuse(node, "attribute \"pads\" cannot go with \"auto_pad\"");
    dim_require_at_most(graph, 1, length, "1 and the size of the kernel");
    Dim reach = dim_add(graph, dim_mul(graph, dim_sub(graph, length, 1), dilation), 1);
    if (padding >= SAME_UPPER) {
        Dim last = dim_mul(graph, dim_div(graph, dim_sub(graph, size, 1), step), step);
        Dim total = dim_max(graph, dim_sub(graph, dim_add(graph, last, reach), size), 0);
        before = dim_div(graph, dim_add(graph, total, padding == SAME_LOWER), 2);
        after = dim_sub(graph, total, before);
    }
    Dim room = dim_sub(graph, dim_add(graph, size, dim_add(graph, before, after)), reach);
    Dim steps = dim_div(graph, room, step);
    if (flag_attribute(node, "ceil_mode", false) && padding < SAME_UPPER) {
        // No window starts in the padding at the end.
        steps = dim_min(graph, dim_div(graph, dim_add(graph, room, step - 1), step),
                        dim_div(graph, dim_add(graph, size, before - 1), step));
        sliding->overhang[i + 1] =
            dim_max(graph, dim_sub(graph, dim_mul(graph, steps, step), room), 0);
    }
    dim_require_at_most(graph, 0, steps, "0 and the steps that the kernel can take in the input");
    sliding->windows[i + 1] = (Windows){0, dim_add(graph, steps, 1), length, step, dilation};
    sliding->before[i + 1] = before;
    sliding->after[i + 1] = after;
}

// A convolution's kernel has the shape of its weights. A pool has none.
static Sliding read_sliding(const Lowering *node, const Value *x, const Value *weights) {
    require_rank(node, 0, 3, 2 + MAX_SPATIAL);
    Sliding sliding = {.spatial = x->dims.rank - 2};
    if (weights && weights->dims.rank != x->dims.rank)
        refuse(node, "weights of shape %s do not suit an input of %s",
               dims_text(node->graph, &weights->dims).text, dims_text(node->graph, &x->dims).text);
    bool is_stated = integers_attribute(node, "kernel_shape").count > 0;
    if (!weights && !is_stated)
        refuse(node, "attribute \"kernel_shape\" is empty");
    for (int i = 0; i < sliding.spatial; i++) {
        Dim length = setting(node, "kernel_shape", i, sliding.spatial, 1);
        if (weights && is_stated)
            dim_require_equal(node->graph, length, weights->dims.at[2 + i],
                              "kernel_shape and the size of the weights");
        slide_along(node, &sliding, i, x->dims.at[2 + i],
                    is_stated ? length : weights->dims.at[2 + i]);
    }
    return sliding;
}

static Value *channels_last(const Lowering *node, Value *value) {
    return graph_move_axis(node->graph, value, 1, value->dims.rank - 1);
}

static Value *channels_first(const Lowering *node, Value *value) {
    return graph_move_axis(node->graph, value, value->dims.rank - 1, 1);
}

// From [batch, channel, spatial...] to [batch, window..., place in the window..., channel].
static Value *patches(const Lowering *node, const Sliding *sliding, Value *x, Value *fill,
                      Value *overhang_fill) {
    Graph *graph = node->graph;
    x = graph_pad(graph, channels_last(node, x), sliding->before, sliding->after, fill);
    x = graph_pad(graph, x, (Dim[MAX_RANK]){0}, sliding->overhang, overhang_fill);
    for (int axis = 1; axis <= sliding->spatial; axis++) {
        x = graph_windows(graph, x, axis, sliding->windows[axis]);
        x = graph_move_axis(graph, x, axis + 1, x->dims.rank - 2);
    }
    return x;
}

// Convolution

// A value taken apart, so that its codes can be padded and rearranged.
typedef struct {
    Value *codes, *scale, *zero_point;
    DType dtype;
} Parts;

// Each scale and zero point is one number, or with `by_rows` one for each entry of the first axis.
static Parts take_apart(const Lowering *node, Value *value, bool by_rows) {
    const Scaling *scaling = value->scaling;
    bool is_simple = scaling && !scaling->blocked && scaling->shift <= SHIFT_IN_RANGE;
    for (int i = 0; is_simple && i < 2; i++) {
        const Value *part = i ? scaling->scale : scaling->zero_point;
        is_simple = !part || part->dims.rank == 0 ||
                    (by_rows && dims_count(node->graph, &part->dims) == part->dims.at[0]);
    }
    if (!is_simple)
        return (Parts){.codes = graph_plain(node->graph, value), .dtype = value->dtype};
    return (Parts){value_codes(node->graph, value), scaling->scale, scaling->zero_point,
                   value->dtype};
}

static Value *put_together(const Lowering *node, Parts parts) {
    return graph_dequantise(node->graph, parts.codes, parts.scale, parts.zero_point, NULL,
                            parts.dtype);
}

// Some entries of the first axis, each as a row. One number stays as it is.
static Value *rows_of(const Lowering *node, Value *value, Dim first, Dim count) {
    if (!value || value->dims.rank == 0)
        return value;
    value = graph_slice(node->graph, channels_last(node, value), 0, first, count, 1);
    return reshape(
        node, value,
        (Dims){2, {count, dims_product(node->graph, &value->dims, 1, value->dims.rank)}});
}

static Value *convolve_groups(const Lowering *node, const Sliding *sliding, Value *x,
                              Value *weights, int64_t groups) {
    Graph *graph = node->graph;
    if (groups > MAX_GROUPS)
        refuse(node, "attribute \"group\" is %" PRId64 "; the limit is %d", groups, MAX_GROUPS);
    Parts image = take_apart(node, x, false), filters = take_apart(node, weights, true);
    Value *zero = image.zero_point ? image.zero_point : number_like(node, image.codes, 0);
    Value *all = patches(node, sliding, image.codes, zero, zero);
    Dim channels = weights->dims.at[1], rows = dim_div(graph, weights->dims.at[0], groups);
    Matmul settings = {.alpha = 1, .trans_b = true, .depth_axes = sliding->spatial + 1};
    Value **results = lowering_alloc(node, groups, sizeof *results);
    for (int64_t group = 0; group < groups; group++) {
        image.codes = graph_slice(graph, all, all->dims.rank - 1, dim_mul(graph, group, channels),
                                  channels, 1);
        Dim first = dim_mul(graph, group, rows);
        Parts own = {rows_of(node, filters.codes, first, rows),
                     rows_of(node, filters.scale, first, rows),
                     rows_of(node, filters.zero_point, first, rows), filters.dtype};
        results[group] = graph_product(graph, put_together(node, image), put_together(node, own),
                                       NULL, settings);
    }
    return graph_concat(graph, results, groups, sliding->spatial + 1);
}

static Value *tap_operand(const Lowering *node, Value *value) {
    value = graph_plain(node->graph, value);
    return dtype_is_float(value->dtype) ? widened(node, value) : cast(node, value, DTYPE_INT32);
}

// With one channel in each group, a product would be too thin. This sums shifted images instead.
static Value *convolve_depthwise(const Lowering *node, const Sliding *sliding, Value *x,
                                 Value *weights, int64_t taps) {
    Graph *graph = node->graph;
    DType dtype = dtype_is_float(x->dtype) ? x->dtype : DTYPE_INT32;
    x = tap_operand(node, x);
    Dim channels = x->dims.at[1], filters = weights->dims.at[0];
    Dim copies = dim_div(graph, filters, channels);
    weights = reshape(node, tap_operand(node, weights), (Dims){3, {channels, copies, taps}});
    weights = graph_dense(graph, graph_move_axis(graph, weights, 2, 0));
    Value *zero = number_like(node, x, 0), *all = patches(node, sliding, x, zero, zero),
          *sum = NULL;
    Dims dims = all->dims;
    dims.rank = sliding->spatial + 1;
    Dims split = dims;
    push_size(node, &dims, filters);
    push_size(node, &split, channels);
    push_size(node, &split, 1);
    for (int64_t tap = 0; tap < taps; tap++) {
        Value *shifted = all, *factors = graph_slice(graph, weights, 0, tap, 1, 1);
        for (int64_t axis = sliding->spatial, rest = tap; axis > 0; axis--) {
            Dim length = sliding->windows[axis].length;
            shifted = graph_slice(graph, shifted, sliding->spatial + axis, rest % length, 1, 1);
            rest /= length;
        }
        Value *term = copies == 1 ? binary(node, OP_MUL, reshape(node, shifted, dims),
                                           reshape(node, factors, (Dims){1, {channels}}))
                                  : binary(node, OP_MUL, reshape(node, shifted, split), factors);
        sum = sum ? binary(node, OP_ADD, term, sum) : term;
    }
    return cast(node, reshape(node, sum, dims), dtype);
}

Value *convolve(const Lowering *node, Value *x, Value *weights) {
    Graph *graph = node->graph;
    Sliding sliding = read_sliding(node, x, weights);
    int64_t groups = bounded_attribute(node, "group", 1, 1, MAX_SETTING);
    const Dims *dims = &weights->dims;
    dim_require_equal(graph, x->dims.at[1], dim_mul(graph, dims->at[1], groups),
                      "the channels of the input and those that the weights take");
    dim_require_equal(graph, dims->at[0],
                      dim_mul(graph, dim_div(graph, dims->at[0], groups), groups),
                      "the filters and those that fill whole groups");
    Dim taps = dims_product(graph, dims, 2, dims->rank);
    bool is_depthwise =
        groups > 1 && dims->at[1] == 1 && dims_are_fixed(dims) && taps <= MAX_DEPTHWISE_TAPS;
    return channels_first(node, is_depthwise ? convolve_depthwise(node, &sliding, x, weights, taps)
                                             : convolve_groups(node, &sliding, x, weights, groups));
}

static void conv(Lowering *node) {
    Value *y = convolve(node, node->inputs[0], node->inputs[1]), *bias = node->inputs[2];
    if (bias) {
        require_rank(node, 2, 1, 1);
        dim_require_equal(node->graph, bias->dims.at[0], y->dims.at[1],
                          "the biases and the filters");
        y = binary(node, OP_ADD, y, along_axis(node, bias, 1, y->dims.rank));
    }
    node->outputs[0] = y;
}

// Pooling

static unsigned places_in_window(const Sliding *sliding) {
    return axes_from(1 + sliding->spatial, 1 + 2 * sliding->spatial);
}

static Value *reduce_patches(const Lowering *node, const Sliding *sliding, int op, Value *all) {
    unsigned axes = places_in_window(sliding);
    return channels_first(node, drop_axes(node, graph_reduce(node->graph, op, all, axes), axes));
}

// The first place in the input of each window's largest value.
static Value *places_of_largest(const Lowering *node, const Sliding *sliding, Value *all) {
    Graph *graph = node->graph;
    Dims dims = node->inputs[0]->dims;
    Value *numbers = graph_range(graph, dims_count(graph, &dims));
    Value *nowhere = size_value(node, INT64_MAX);
    Value *largest = graph_reduce(graph, OP_MAX, all, places_in_window(sliding));
    Value *candidates =
        choose(node, binary(node, OP_LT, all, largest), nowhere,
               patches(node, sliding, reshape(node, numbers, dims), nowhere, nowhere));
    Value *places = reduce_patches(node, sliding, OP_MIN, candidates);
    if (!flag_attribute(node, "storage_order", false))
        return places;
    Dims reversed = dims;
    int order[MAX_RANK] = {0, 1};
    for (int axis = 2; axis < dims.rank; axis++)
        reversed.at[axis] = dims.at[order[axis] = dims.rank + 1 - axis];
    Value *by_columns = graph_transpose(graph, reshape(node, numbers, reversed), order);
    return graph_gather(graph, reshape(node, by_columns, numbers->dims), places, 0);
}

static void max_pool(Lowering *node) {
    Value *x = node->inputs[0], *least = number_like(node, x, -INFINITY);
    Sliding sliding = read_sliding(node, x, NULL);
    Value *all = patches(node, &sliding, x, least, least);
    node->outputs[0] = reduce_patches(node, &sliding, OP_MAX, all);
    if (wants_output(node, 1))
        node->outputs[1] = places_of_largest(node, &sliding, all);
}

static void average_pool(Lowering *node) {
    Value *x = widened(node, node->inputs[0]);
    Sliding sliding = read_sliding(node, x, NULL);
    Value *zero = number_like(node, x, 0), *one = number_like(node, x, 1);
    Value *sums = reduce_patches(node, &sliding, OP_ADD, patches(node, &sliding, x, zero, zero));
    // Pooling an image of ones counts what each window holds.
    Dims image = x->dims;
    image.at[0] = image.at[1] = 1;
    Value *margin = flag_attribute(node, "count_include_pad", false) ? one : zero;
    Value *ones = patches(node, &sliding, graph_expand(node->graph, one, &image), margin, zero);
    Value *means = binary(node, OP_DIV, sums, reduce_patches(node, &sliding, OP_ADD, ones));
    node->outputs[0] = cast(node, means, node->inputs[0]->dtype);
}

static void global_pool(Lowering *node) {
    require_rank(node, 0, 2, MAX_RANK);
    Value *x = node->inputs[0];
    node->outputs[0] = graph_reduce(node->graph, node->variant, x, axes_from(2, x->dims.rank));
}

#define POOL_ATTRIBUTES "auto_pad:s ceil_mode:i dilations:I kernel_shape:I! pads:I strides:I "

const Operator WINDOW_OPERATORS[] = {
    {"Conv", conv, 1, 2, 3, 1, .attributes = CONV_ATTRIBUTES},
    {"MaxPool", max_pool, 1, 1, 1, 2, .attributes = POOL_ATTRIBUTES "storage_order:i"},
    {"AveragePool", average_pool, 1, 1, 1, 1, .attributes = POOL_ATTRIBUTES "count_include_pad:i"},
    {"GlobalMaxPool", global_pool, 1, 1, 1, 1, .variant = OP_MAX},
    {"GlobalAveragePool", global_pool, 1, 1, 1, 1, .variant = OP_MEAN},
    {0},
};
