// The strides by which values read their roots, and how two sets of them make one.
#include <string.h>

#include "compute/graph/builder.h"

static Access dense_access(Graph *graph, const Dims *dims) {
    Access access = {.dims = *dims};
    Dim stride = 1;
    for (int axis = dims->rank - 1; axis >= 0; axis--) {
        access.strides[axis] = dims->at[axis] == 1 ? 0 : stride;
        stride = dim_mul(graph, stride, dims->at[axis]);
    }
    return access;
}

Access value_access(Graph *graph, const Value *value) {
    if (!value->strides)
        return dense_access(graph, &value->dims);
    Access access = {.dims = value->dims, .offset = value->offset};
    memcpy(access.strides, value->strides, (size_t)value->dims.rank * sizeof(Dim));
    return access;
}

static bool strides_equal(const Dim *a, const Dim *b, int rank) {
    return a && b ? memcmp(a, b, (size_t)rank * sizeof(Dim)) == 0 : a == b;
}

static bool parameters_are_same(const Value *a, const Value *b) {
    return a && b ? values_are_same(a, b) : a == b;
}

static bool scalings_are_same(const Scaling *a, const Scaling *b) {
    if (!a || !b)
        return a == b;
    return parameters_are_same(a->scale, b->scale) &&
           parameters_are_same(a->zero_point, b->zero_point) &&
           memcmp(a->block, b->block, sizeof a->block) == 0;
}

bool values_are_same(const Value *a, const Value *b) {
    return a->root == b->root && dims_equal(&a->dims, &b->dims) && a->offset == b->offset &&
           strides_equal(a->strides, b->strides, a->dims.rank) &&
           (!a->scaling || a->dtype == b->dtype) && scalings_are_same(a->scaling, b->scaling);
}

// Gives the root itself where it can, and a root for a part of a shape.
static Value *intern_view(Graph *graph, const Value *view) {
    if (values_are_same(view, view->root))
        return view->root;
    if (view->root->node && value_is_sizes(view)) {
        size_t count;
        return graph_sizes(graph, view->dtype, &view->dims, value_read_sizes(graph, view, &count));
    }
    Value *copy = graph_alloc(graph, 1, sizeof *copy);
    *copy = (Value){.dtype = view->dtype,
                    .dims = view->dims,
                    .root = view->root,
                    .strides = view->strides,
                    .offset = view->offset,
                    .scaling = view->scaling};
    return copy;
}

Value *value_restride(Graph *graph, const Value *like, const Access *access) {
    Value view = *like;
    Dim *strides = graph_alloc(graph, (size_t)access->dims.rank, sizeof(Dim));
    for (int axis = 0; axis < access->dims.rank; axis++)
        strides[axis] = access->dims.at[axis] == 1 ? 0 : access->strides[axis];
    Access dense = dense_access(graph, &access->dims);
    bool is_dense = access->offset == 0 &&
                    strides_equal(strides, dense.strides, access->dims.rank) &&
                    dims_count(graph, &access->dims) == dims_count(graph, &like->root->dims);
    view.dims = access->dims;
    view.strides = is_dense ? NULL : strides;
    view.offset = access->offset;
    return intern_view(graph, &view);
}

Value *value_with_scaling(Graph *graph, const Value *codes, const Scaling *scaling, DType dtype) {
    Value view = *codes;
    view.scaling = scaling;
    view.dtype = dtype;
    return intern_view(graph, &view);
}

Value *value_codes(Graph *graph, Value *value) {
    return value->scaling ? value_with_scaling(graph, value, NULL, value->root->dtype) : value;
}

// Axes of a source that run on in memory, and so count as one.
typedef struct {
    Dim extent, stride;
    Dim unit;  // positions from one entry to the next
    Dim reach; // the last entry that the view reads
} Span;

// Innermost first.
static int find_spans(Graph *graph, const Access *source, Span spans[MAX_RANK]) {
    int count = 0;
    Dim unit = 1;
    for (int axis = source->dims.rank - 1; axis >= 0; axis--) {
        Dim extent = source->dims.at[axis], stride = source->strides[axis];
        Span *inner = count ? &spans[count - 1] : NULL;
        if (extent == 1)
            continue;
        if (inner && stride == dim_mul(graph, inner->stride, inner->extent))
            inner->extent = dim_mul(graph, inner->extent, extent);
        else
            spans[count++] = (Span){extent, stride, unit, 0};
        unit = dim_mul(graph, unit, extent);
    }
    return count;
}

static Dim place_offset(Graph *graph, Dim offset, Span *spans, int count) {
    Dim placed = 0, entries;
    for (Span *span = spans + count; span-- > spans && offset != 0;) {
        if (dim_is_fixed(offset) && dim_is_fixed(span->unit) && span->unit > 0)
            entries = offset / span->unit;
        else if (!dim_divides(graph, span->unit, offset, &entries))
            continue;
        span->reach = entries;
        offset = dim_sub(graph, offset, dim_mul(graph, entries, span->unit));
        placed = dim_add(graph, placed, dim_mul(graph, entries, span->stride));
    }
    return placed;
}

// That works if each axis of the view moves within one span of the source.
static bool compose(Graph *graph, const Access *view, const Access *source, Access *result) {
    Span spans[MAX_RANK];
    int count = find_spans(graph, source, spans);
    *result = (Access){.dims = view->dims};
    result->offset =
        dim_add(graph, source->offset, place_offset(graph, view->offset, spans, count));
    for (int i = 0; i < count; i++)
        if (!dim_is_at_most(graph, 0, spans[i].reach))
            return false;
    for (int axis = 0; axis < view->dims.rank && count > 0; axis++) {
        Span *span = &spans[count - 1];
        Dim step = 0;
        while (!dim_divides(graph, span->unit, view->strides[axis], &step) && span > spans)
            span--;
        if (!dim_is_at_most(graph, 0, step))
            return false;
        Dim last = dim_sub(graph, view->dims.at[axis], 1);
        span->reach = dim_add(graph, span->reach, dim_mul(graph, last, step));
        result->strides[axis] = dim_mul(graph, step, span->stride);
    }
    for (int i = 0; i < count && count > 1; i++)
        if (!dim_is_at_most(graph, dim_add(graph, spans[i].reach, 1), spans[i].extent))
            return false;
    return true;
}

Value *value_rebase(Graph *graph, const Value *value, Value *source) {
    if (!source->strides) {
        Value view = *value;
        view.root = source->root;
        view.dtype = value->scaling ? value->dtype : source->dtype;
        view.scaling = value->scaling ? value->scaling : source->scaling;
        return intern_view(graph, &view);
    }
    Access outer = value_access(graph, value), inner = value_access(graph, source), both;
    if (!compose(graph, &outer, &inner, &both))
        return NULL;
    Value *view = value_restride(graph, source, &both);
    return value->scaling ? value_with_scaling(graph, view, value->scaling, value->dtype) : view;
}

bool value_is_permuted(Graph *graph, const Value *value, int order[MAX_RANK]) {
    if (!value->strides)
        return false;
    const Dims *dims = &value->dims;
    int front = 0, back = dims->rank;
    unsigned placed = 0;
    for (int axis = 0; axis < dims->rank; axis++) {
        if (dims->at[axis] == 1) {
            order[front++] = axis;
            placed |= 1U << axis;
        }
    }
    bool is_moved = false;
    for (Dim stride = 1; back > front;) {
        int axis = dims->rank - 1;
        while (axis >= 0 && (placed >> axis & 1 || value->strides[axis] != stride))
            axis--;
        if (axis < 0)
            return false;
        is_moved |= back < dims->rank && axis > order[back];
        order[--back] = axis;
        placed |= 1U << axis;
        stride = dim_mul(graph, stride, dims->at[axis]);
    }
    return is_moved;
}
