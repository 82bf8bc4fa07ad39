// The operators that read or write where their indices say.
#include "proto/onnx/lowering.h"

enum { DATA, INDICES, UPDATES };

static int data_axis(const Lowering *node) {
    return checked_axis(node, integer_attribute(node, "axis", 0), node->inputs[DATA]->dims.rank);
}

static void gather(Lowering *node) {
    node->outputs[0] =
        graph_gather(node->graph, node->inputs[DATA], node->inputs[INDICES], data_axis(node));
}

// Along the other axes, the indices may cover just the start of the data.
static void require_covered(const Lowering *node, int axis) {
    const Dims *data = &node->inputs[DATA]->dims, *indices = &node->inputs[INDICES]->dims;
    require_rank(node, INDICES, data->rank, data->rank);
    for (int other = 0; other < data->rank; other++)
        if (other != axis)
            dim_require_at_most(node->graph, indices->at[other], data->at[other],
                                "the sizes of the indices and of the data");
}

static void gather_elements(Lowering *node) {
    Value *data = node->inputs[DATA], *indices = node->inputs[INDICES];
    int axis = data_axis(node);
    require_covered(node, axis);
    for (int other = 0; other < data->dims.rank; other++)
        if (other != axis)
            data = graph_slice(node->graph, data, other, 0, indices->dims.at[other], 1);
    node->outputs[0] = graph_gather_elements(node->graph, data, indices, axis);
}

// From 0 on, in int64. One that is out of range fails the job.
static Value *checked_indices(const Lowering *node, Value *indices, Dim size) {
    return graph_gather(node->graph, graph_range(node->graph, size), indices, 0);
}

// A row-major place, after one more axis.
static Value *extend_place(const Lowering *node, Value *place, Dim size, Value *index) {
    return binary(node, OP_ADD, binary(node, OP_MUL, place, size_value(node, size)), index);
}

// The last axis of the indices holds a place in the data's axes that follow its batch axes.
typedef struct {
    Value *rows; // each place, counted over the axes before `first_kept`
    int first_kept;
} Tuples;

static Tuples read_tuples(const Lowering *node) {
    const Dims *data = &node->inputs[DATA]->dims;
    require_rank(node, INDICES, 1, MAX_RANK);
    Value *indices = node->inputs[INDICES];
    int last = indices->dims.rank - 1;
    int batch = (int)bounded_attribute(node, "batch_dims", 0, 0, last);
    int64_t length = fixed(node, indices->dims.at[last]);
    if (length > data->rank - batch)
        refuse(node, "indices of shape %s do not suit data of %s",
               dims_text(node->graph, &indices->dims).text, dims_text(node->graph, data).text);
    Dims outer = indices->dims;
    outer.rank = last;
    Value *rows = size_value(node, 0);
    for (int axis = 0; axis < batch; axis++) {
        dim_require_equal(node->graph, outer.at[axis], data->at[axis],
                          "the batches of the indices and of the data");
        rows = extend_place(node, rows, data->at[axis], places_along(node, &outer, axis));
    }
    for (int i = 0; i < length; i++) {
        Value *index = reshape(node, graph_slice(node->graph, indices, last, i, 1, 1), outer);
        Dim size = data->at[batch + i];
        rows = extend_place(node, rows, size, checked_indices(node, index, size));
    }
    return (Tuples){graph_expand(node->graph, rows, &outer), batch + (int)length};
}

// The axes of `outer`, and then those of the data that the indices leave whole.
static Dims with_kept_axes(const Lowering *node, Dims outer, const Tuples *tuples) {
    const Dims *data = &node->inputs[DATA]->dims;
    for (int axis = tuples->first_kept; axis < data->rank; axis++)
        push_size(node, &outer, data->at[axis]);
    return outer;
}

static void gather_tuples(Lowering *node) {
    Value *data = node->inputs[DATA];
    Tuples tuples = read_tuples(node);
    Dims rows = {1, {dims_product(node->graph, &data->dims, 0, tuples.first_kept)}};
    data = reshape(node, data, with_kept_axes(node, rows, &tuples));
    node->outputs[0] = graph_gather(node->graph, data, tuples.rows, 0);
}

static void scatter_to(Lowering *node, Value *places, const Dims *dims) {
    static const int REDUCTIONS[] = {OP_CAST, OP_ADD, OP_MUL, OP_MAX, OP_MIN};
    int op = REDUCTIONS[choice_attribute(node, "reduction", "none add mul max min")];
    Value *updates = node->inputs[UPDATES];
    require_rank(node, UPDATES, dims->rank, dims->rank);
    for (int axis = 0; axis < dims->rank; axis++)
        dim_require_equal(node->graph, updates->dims.at[axis], dims->at[axis],
                          "the size of the updates and the one that the indices call for");
    node->outputs[0] = graph_scatter(node->graph, op, node->inputs[DATA], places, updates);
}

static void scatter_tuples(Lowering *node) {
    Tuples tuples = read_tuples(node);
    Dims kept = with_kept_axes(node, (Dims){0}, &tuples), spread = tuples.rows->dims;
    Dims dims = with_kept_axes(node, spread, &tuples);
    for (int axis = 0; axis < kept.rank; axis++)
        push_size(node, &spread, 1);
    Dim size = dims_count(node->graph, &kept);
    Value *within = reshape(node, graph_range(node->graph, size), kept);
    scatter_to(node, extend_place(node, reshape(node, tuples.rows, spread), size, within), &dims);
}

static void scatter_elements(Lowering *node) {
    const Dims *data = &node->inputs[DATA]->dims;
    Value *indices = node->inputs[INDICES], *places = size_value(node, 0);
    int indexed = data_axis(node);
    require_covered(node, indexed);
    for (int axis = 0; axis < data->rank; axis++)
        places = extend_place(node, places, data->at[axis],
                              axis == indexed ? checked_indices(node, indices, data->at[axis])
                                              : places_along(node, &indices->dims, axis));
    scatter_to(node, places, &indices->dims);
}

static void one_hot(Lowering *node) {
    Graph *graph = node->graph;
    Dim depth =
        *graph_known_sizes(graph, cast(node, single_input(node, 1), DTYPE_INT64), &(size_t){0});
    Value *indices = cast(node, node->inputs[0], DTYPE_INT64);
    indices =
        if_negative(node, indices, binary(node, OP_ADD, indices, size_value(node, depth)), indices);
    Dims dims = indices->dims;
    push_size(node, &dims, 1);
    int axis = checked_axis(node, integer_attribute(node, "axis", -1), dims.rank);
    indices = graph_move_axis(graph, reshape(node, indices, dims), dims.rank - 1, axis);
    Value *is_hot =
        binary(node, OP_EQ, indices, along_axis(node, graph_range(graph, depth), axis, dims.rank));
    Value *pair = reshape(node, node->inputs[2], (Dims){1, {2}});
    node->outputs[0] = choose(node, is_hot, graph_slice(graph, pair, 0, 1, 1, 1),
                              graph_slice(graph, pair, 0, 0, 1, 1));
}

const Operator INDEXING_OPERATORS[] = {
    {"Gather", gather, 1, 2, 2, 1, "axis:i", .carries_labels = true},
    {"GatherElements", gather_elements, 11, 2, 2, 1, .attributes = "axis:i"},
    {"GatherND", gather_tuples, 11, 2, 2, 1, .attributes = "batch_dims:i"},
    {"ScatterND", scatter_tuples, 11, 3, 3, 1, .attributes = "reduction:s"},
    {"ScatterElements", scatter_elements, 11, 3, 3, 1, .attributes = "axis:i reduction:s"},
    {"Scatter", scatter_elements, 9, 3, 3, 1, .attributes = "axis:i"},
    {"OneHot", one_hot, 9, 3, 3, 1, .attributes = "axis:i"},
    {0},
};
