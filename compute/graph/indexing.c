// The nodes that move values: by indices, or by putting pieces together.
#include "compute/graph/builder.h"
#include "compute/tensor/range.h"

static Value *check_indices(Graph *graph, Value *indices, Dim limit) {
    if (dtype_is_float(indices->dtype) || indices->dtype == DTYPE_BOOL)
        graph_refuse(graph, ERROR_INVALID_VALUE, "the indices are %s, but must be integers",
                     dtype_name(indices->dtype));
    indices = graph_plain(graph, indices);
    if (indices->constant && dim_is_fixed(limit) &&
        !tensor_holds_integers(indices->constant, -(double)limit, (double)limit - 1))
        graph_refuse(graph, ERROR_INVALID_VALUE, "an index is out of range for an axis of size %s",
                     dims_text(graph, &(Dims){1, {limit}}).text);
    return indices;
}

// The node reads the data as the result's axes and then the one that is indexed. `others` has the
// former, and `indices` the result's shape.
static Value *add_gather(Graph *graph, Value *data, int axis, Access others, Value *indices) {
    Access own = value_access(graph, data);
    if (others.dims.rank == MAX_RANK)
        graph_refuse(graph, ERROR_TOO_LARGE, "a gather may give %d axes at most", MAX_RANK - 1);
    others.strides[others.dims.rank] = own.strides[axis];
    others.dims.at[others.dims.rank++] = own.dims.at[axis];
    Value *inputs[] = {value_restride(graph, data, &others), indices};
    Node *node = graph_new_node(graph, PRIMITIVE_GATHER, inputs, 2);
    graph_new_output(graph, node, data->dtype, &indices->dims);
    return graph_add(graph, node);
}

// One index that is known makes a view.
static Value *gather_one(Graph *graph, Value *data, Value *indices, int axis, const Dims *dims) {
    size_t count;
    if (!value_is_sizes(indices) || dims_count(graph, &indices->dims) != 1)
        return NULL;
    Dim index = *value_read_sizes(graph, indices, &count), size = data->dims.at[axis];
    if (dim_is_fixed(index) && index < 0)
        index = dim_add(graph, index, size);
    else if (!dim_is_at_most(graph, 0, index))
        return NULL;
    dim_require_at_most(graph, 0, index, "0 and an index");
    dim_require_at_most(graph, index, dim_sub(graph, size, 1), "an index and the last of its axis");
    return graph_reshape(graph, graph_slice(graph, data, axis, index, 1, 1), dims);
}

static bool has_one_scale(const Value *value) {
    const Scaling *scaling = value->scaling;
    return scaling && (!scaling->scale || scaling->scale->dims.rank == 0) &&
           (!scaling->zero_point || scaling->zero_point->dims.rank == 0);
}

Value *graph_gather(Graph *graph, Value *data, Value *indices, int axis) {
    if (has_one_scale(data)) // a quantised table stays small
        return value_with_scaling(graph,
                                  graph_gather(graph, value_codes(graph, data), indices, axis),
                                  data->scaling, data->dtype);
    data = graph_plain(graph, data);
    indices = check_indices(graph, indices, data->dims.at[axis]);
    int added = indices->dims.rank, rank = data->dims.rank - 1 + added;
    if (rank > MAX_RANK)
        graph_refuse(graph, ERROR_TOO_LARGE, "a gather may give %d axes at most", MAX_RANK - 1);
    Access of_data = value_access(graph, data), of_indices = value_access(graph, indices);
    Access others = {.dims.rank = rank, .offset = of_data.offset};
    Access spread = {.offset = of_indices.offset};
    for (int i = 0; i < rank; i++) {
        bool is_indexed = i >= axis && i < axis + added;
        int own = i < axis ? i : i - added + 1;
        others.dims.at[i] = is_indexed ? indices->dims.at[i - axis] : data->dims.at[own];
        others.strides[i] = is_indexed ? 0 : of_data.strides[own];
        spread.strides[i] = is_indexed ? of_indices.strides[i - axis] : 0;
    }
    spread.dims = others.dims;
    Value *view = gather_one(graph, data, indices, axis, &others.dims);
    return view ? view
                : add_gather(graph, data, axis, others, value_restride(graph, indices, &spread));
}

Value *graph_gather_elements(Graph *graph, Value *data, Value *indices, int axis) {
    if (data->dims.rank > indices->dims.rank)
        graph_refuse(graph, ERROR_SHAPE_MISMATCH, "indices of shape %s do not suit data of %s",
                     dims_text(graph, &indices->dims).text, dims_text(graph, &data->dims).text);
    axis += indices->dims.rank - data->dims.rank;
    Dims dims = indices->dims;
    data = graph_raise_rank(graph, graph_plain(graph, data), dims.rank);
    dims.at[axis] = data->dims.at[axis];
    data = graph_expand(graph, data, &dims);
    Access others = value_access(graph, data);
    others.dims = indices->dims;
    others.strides[axis] = 0;
    return add_gather(graph, data, axis, others, check_indices(graph, indices, dims.at[axis]));
}

static void require_dtype(Graph *graph, const Value *value, DType dtype) {
    if (value->dtype != dtype)
        graph_refuse(graph, ERROR_INVALID_VALUE, "the operands are %s and %s, but must be alike",
                     dtype_name(dtype), dtype_name(value->dtype));
}

Value *graph_scatter(Graph *graph, int op, Value *data, Value *places, Value *updates) {
    require_dtype(graph, updates, data->dtype);
    places = check_indices(graph, places, dims_count(graph, &data->dims));
    Dims dims = dims_broadcast(graph, &places->dims, &updates->dims);
    Value *inputs[] = {graph_plain(graph, data), graph_expand(graph, places, &dims),
                       graph_expand(graph, graph_plain(graph, updates), &dims)};
    Node *node = graph_new_node(graph, PRIMITIVE_SCATTER, inputs, 3);
    node->op = op;
    node->lane = lane_of(data->dtype);
    graph_new_output(graph, node, data->dtype, &data->dims);
    return graph_add(graph, node);
}

// Pieces that tile a value.
typedef struct {
    Value **values;
    Dim *starts;
    size_t count;
} Pieces;

static Pieces make_pieces(Graph *graph, size_t most, int rank) {
    return (Pieces){graph_alloc(graph, most, sizeof(Value *)),
                    graph_alloc(graph, most * (size_t)rank, sizeof(Dim)), 0};
}

static void add_piece(Graph *graph, Pieces *pieces, Value *value, const Dim *start) {
    int rank = value->dims.rank;
    if (dims_count(graph, &value->dims) == 0)
        return;
    for (int axis = 0; axis < rank; axis++)
        pieces->starts[pieces->count * (size_t)rank + (size_t)axis] = start[axis];
    pieces->values[pieces->count++] = value;
}

static Value *assemble(Graph *graph, const Pieces *pieces, DType dtype, const Dims *dims) {
    if (pieces->count == 1 && dims_equal(&pieces->values[0]->dims, dims))
        return pieces->values[0];
    Node *node = graph_new_node(graph, PRIMITIVE_ASSEMBLE, pieces->values, pieces->count);
    node->dims = pieces->starts;
    graph_new_output(graph, node, dtype, dims);
    return graph_add(graph, node);
}

Value *graph_concat(Graph *graph, Value *const *values, size_t count, int axis) {
    Dims dims = values[0]->dims;
    Pieces pieces = make_pieces(graph, count, dims.rank);
    Dim start[MAX_RANK] = {0};
    for (size_t i = 0; i < count; i++) {
        const Dims *own = &values[i]->dims;
        require_dtype(graph, values[i], values[0]->dtype);
        if (own->rank != dims.rank)
            graph_refuse(graph, ERROR_SHAPE_MISMATCH, "the shapes %s and %s cannot be joined",
                         dims_text(graph, &values[0]->dims).text, dims_text(graph, own).text);
        for (int other = 0; other < dims.rank; other++)
            if (other != axis)
                dims.at[other] = dim_require_equal(graph, dims.at[other], own->at[other],
                                                   "the other sizes of what is joined");
        add_piece(graph, &pieces, graph_plain(graph, values[i]), start);
        start[axis] = dim_add(graph, start[axis], own->at[axis]);
    }
    dims.at[axis] = start[axis];
    return assemble(graph, &pieces, values[0]->dtype, &dims);
}

Value *graph_pad(Graph *graph, Value *value, const Dim *before, const Dim *after, Value *fill) {
    require_dtype(graph, fill, value->dtype);
    fill = graph_reshape(graph, graph_plain(graph, fill), &(Dims){0});
    int rank = value->dims.rank;
    Dims dims = value->dims;
    for (int axis = 0; axis < rank; axis++)
        dims.at[axis] = dim_add(graph, dims.at[axis], dim_add(graph, before[axis], after[axis]));
    // Each axis in turn has its two margins cut from what is left.
    Pieces pieces = make_pieces(graph, 2 * (size_t)rank + 1, rank);
    Dims left = dims;
    Dim start[MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++) {
        left.at[axis] = before[axis];
        add_piece(graph, &pieces, graph_expand(graph, fill, &left), start);
        left.at[axis] = after[axis];
        start[axis] = dim_add(graph, before[axis], value->dims.at[axis]);
        add_piece(graph, &pieces, graph_expand(graph, fill, &left), start);
        left.at[axis] = value->dims.at[axis];
        start[axis] = before[axis];
    }
    add_piece(graph, &pieces, graph_plain(graph, value), start);
    return assemble(graph, &pieces, value->dtype, &dims);
}

Value *graph_range(Graph *graph, Dim count) {
    Node *node = graph_new_node(graph, PRIMITIVE_RANGE, NULL, 0);
    graph_new_output(graph, node, DTYPE_INT64, &(Dims){1, {count}});
    return graph_add(graph, node);
}
