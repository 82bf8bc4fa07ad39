// Reshaping, transposing, slicing and broadcasting, as changes of strides.
#include "compute/graph/builder.h"

static bool is_one_number(const Value *parameter) {
    return !parameter || parameter->dims.rank == 0;
}

// A scaling of single numbers suits any view.
static Value *viewable(Graph *graph, Value *value) {
    const Scaling *scaling = value->scaling;
    return !scaling || (is_one_number(scaling->scale) && is_one_number(scaling->zero_point))
               ? value
               : graph_plain(graph, value);
}

static void check_rank(Graph *graph, int rank) {
    if (rank > MAX_RANK)
        graph_refuse(graph, ERROR_TOO_LARGE, "this takes a value of %d axes, over the limit of %d",
                     rank, MAX_RANK);
}

Value *graph_reshape(Graph *graph, Value *value, const Dims *dims) {
    if (dims_equal(&value->dims, dims))
        return value;
    Dim had = dims_count(graph, &value->dims), wanted = dims_count(graph, dims);
    for (int axis = 0; axis < dims->rank; axis++)
        dim_require_at_most(graph, 0, dims->at[axis], "0 and the size of an axis");
    if (dim_is_fixed(had) && dim_is_fixed(wanted) && had != wanted)
        graph_refuse(graph, ERROR_SHAPE_MISMATCH, "a value of shape %s cannot take the shape %s",
                     dims_text(graph, &value->dims).text, dims_text(graph, dims).text);
    dim_require_equal(graph, had, wanted, "the numbers of values before and after reshaping");
    value = viewable(graph, value);
    Value in_order = {.dims = *dims};
    Value *view = value_rebase(graph, &in_order, value);
    return view ? view : value_rebase(graph, &in_order, graph_dense(graph, value));
}

Value *graph_raise_rank(Graph *graph, Value *value, int rank) {
    Dims dims = {.rank = rank};
    for (int axis = 0, own = value->dims.rank - rank; axis < rank; axis++, own++)
        dims.at[axis] = own < 0 ? 1 : value->dims.at[own];
    return graph_reshape(graph, value, &dims);
}

static Value *transpose_scaled(Graph *graph, Value *value, const int *order) {
    const Scaling *old = value->scaling;
    Scaling *scaling = graph_alloc(graph, 1, sizeof *scaling);
    *scaling = *old;
    if (!is_one_number(old->scale))
        scaling->scale = graph_transpose(graph, old->scale, order);
    if (!is_one_number(old->zero_point))
        scaling->zero_point = graph_transpose(graph, old->zero_point, order);
    for (int axis = 0; axis < value->dims.rank; axis++)
        scaling->block[axis] = old->block[order[axis]];
    return value_with_scaling(graph, graph_transpose(graph, value_codes(graph, value), order),
                              scaling, value->dtype);
}

Value *graph_transpose(Graph *graph, Value *value, const int *order) {
    if (value->scaling)
        return transpose_scaled(graph, value, order);
    Access old = value_access(graph, value), access = old;
    for (int axis = 0; axis < old.dims.rank; axis++) {
        access.dims.at[axis] = old.dims.at[order[axis]];
        access.strides[axis] = old.strides[order[axis]];
    }
    return value_restride(graph, value, &access);
}

Value *graph_untranspose(Graph *graph, Value *value, const int *order) {
    int inverse[MAX_RANK] = {0};
    for (int axis = 0; axis < value->dims.rank; axis++)
        inverse[order[axis]] = axis;
    return graph_transpose(graph, value, inverse);
}

Value *graph_move_axis(Graph *graph, Value *value, int from, int to) {
    int order[MAX_RANK] = {0};
    for (int axis = 0, other = 0; axis < value->dims.rank; axis++) {
        other += other == from && axis != to;
        order[axis] = axis == to ? from : other++;
    }
    return from == to ? value : graph_transpose(graph, value, order);
}

// Where there is one entry at most, the step may be too large to multiply.
static Dim stride_after(Graph *graph, Dim stride, Dim count, int64_t step) {
    return count == 0 || count == 1 ? 0 : dim_mul(graph, stride, dim_of(step));
}

Value *graph_slice(Graph *graph, Value *value, int axis, Dim start, Dim count, int64_t step) {
    if (start == 0 && count == value->dims.at[axis] && step == 1)
        return value;
    value = viewable(graph, value);
    dim_require_at_most(graph, 0, count, "0 and the length of a slice");
    Access access = value_access(graph, value);
    Dim stride = access.strides[axis];
    access.offset = dim_add(graph, access.offset, dim_mul(graph, start, stride));
    access.dims.at[axis] = count;
    access.strides[axis] = stride_after(graph, stride, count, step);
    return value_restride(graph, value, &access);
}

Value *graph_windows(Graph *graph, Value *value, int axis, Windows windows) {
    check_rank(graph, value->dims.rank + 1);
    dim_require_at_most(graph, 0, windows.count, "0 and the number of windows that fit");
    dim_require_at_most(graph, 0, windows.length, "0 and the length of a window");
    value = viewable(graph, value);
    Access access = value_access(graph, value);
    Dim stride = access.strides[axis];
    for (int later = access.dims.rank++; later > axis + 1; later--) {
        access.dims.at[later] = access.dims.at[later - 1];
        access.strides[later] = access.strides[later - 1];
    }
    access.offset = dim_add(graph, access.offset, dim_mul(graph, windows.start, stride));
    access.dims.at[axis] = windows.count;
    access.dims.at[axis + 1] = windows.length;
    access.strides[axis] = stride_after(graph, stride, windows.count, windows.step);
    access.strides[axis + 1] = stride_after(graph, stride, windows.length, windows.dilation);
    return value_restride(graph, value, &access);
}

Value *graph_expand(Graph *graph, Value *value, const Dims *dims) {
    if (dims_equal(&value->dims, dims))
        return value;
    if (value->dims.rank > dims->rank)
        graph_refuse(graph, ERROR_SHAPE_MISMATCH, "the shape %s does not broadcast to %s",
                     dims_text(graph, &value->dims).text, dims_text(graph, dims).text);
    value = viewable(graph, value);
    Dims joined = dims_broadcast(graph, &value->dims, dims);
    Access old = value_access(graph, value), access = {.dims = *dims, .offset = old.offset};
    for (int axis = 0, own = old.dims.rank - dims->rank; axis < dims->rank; axis++, own++) {
        dim_require_at_most(graph, 0, dims->at[axis], "0 and the size of an axis");
        dim_require_equal(graph, joined.at[axis], dims->at[axis],
                          "a size and the one that it is broadcast to");
        if (own < 0)
            continue;
        // A size that is 1 only in some jobs has stride 0 in just those.
        Dim had = old.dims.at[own];
        Dim moves = had == dims->at[axis] || dim_is_fixed(had)
                        ? 1
                        : dim_min(graph, dim_sub(graph, had, 1), 1);
        access.strides[axis] = dim_mul(graph, old.strides[own], moves);
    }
    return value_restride(graph, value, &access);
}

Node *graph_new_copy(Graph *graph, Value *value) {
    Node *node = graph_new_node(graph, PRIMITIVE_CAST, (Value *[]){value, NULL, NULL}, 3);
    node->lane = lane_of(value->dtype);
    node->cast.overflows = true;
    graph_new_output(graph, node, value->dtype, &value->dims);
    return node;
}

bool node_is_copy(const Node *node) {
    return node && node->primitive == PRIMITIVE_CAST && node->cast.overflows &&
           !node->inputs[0]->scaling && !node->inputs[1] && !node->inputs[2] &&
           node->inputs[0]->dtype == node->outputs[0]->dtype;
}

Value *value_before_copy(Graph *graph, Value *value) {
    const Node *node = value->root->node;
    Value *view = node_is_copy(node) ? value_rebase(graph, value, node->inputs[0]) : NULL;
    return view ? view : value;
}

Value *graph_plain(Graph *graph, Value *value) {
    return value->scaling ? graph_add(graph, graph_new_copy(graph, value)) : value;
}

Value *graph_dense(Graph *graph, Value *value) {
    if (!value->strides)
        return value;
    Value *copy = graph_add(graph, graph_new_copy(graph, value_codes(graph, value)));
    return value_with_scaling(graph, copy, value->scaling, value->dtype);
}
