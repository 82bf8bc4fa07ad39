// Seeded random chains of views and of nodes that move or combine values, beside plain loops.
#include "tests/compute/graphs.h"

#include <math.h>
#include <string.h>

#include "compute/base/memory.h"

enum { MOVES = 7, MAX_VALUES = 4000, MAX_TEST_RANK = 5 };

// A value of the graph, and what it must come to for the input.
typedef struct {
    Random random;
    Graph *graph;
    Tensor *input, *expected;
    Value *value;
    // The move being made.
    int axis, order[MAX_RANK];
    int64_t start, step;
    const Tensor *indices;
} Walk;

static size_t pick(Walk *walk, size_t limit) {
    return random_below(&walk->random, limit);
}

static double old_at(const Walk *walk, const size_t *index) {
    size_t position = 0;
    for (int axis = 0; axis < walk->expected->shape.rank; axis++)
        position = position * walk->expected->shape.dims[axis] + index[axis];
    return tensor_at(walk->expected, position);
}

// The expected values become what `rule` gives for each index of the shape. It may change the
// index.
static void expect(Walk *walk, Shape shape, double (*rule)(const Walk *walk, size_t *index)) {
    Tensor *next = tensor_filled(walk->expected->dtype, shape, 0);
    for (size_t position = 0; position < shape_count(&shape); position++) {
        size_t index[MAX_RANK + 1] = {0}, rest = position;
        for (int axis = shape.rank - 1; axis >= 0; rest /= shape.dims[axis--])
            index[axis] = rest % shape.dims[axis];
        tensor_set(next, position, rule(walk, index));
    }
    tensor_release(walk->expected);
    walk->expected = next;
}

static Shape with_size(const Walk *walk, size_t size) {
    Shape shape = walk->expected->shape;
    shape.dims[walk->axis] = size;
    return shape;
}

static size_t axis_size(const Walk *walk) {
    return walk->expected->shape.dims[walk->axis];
}

static double transposed(const Walk *walk, size_t *index) {
    size_t old[MAX_RANK] = {0};
    for (int axis = 0; axis < walk->expected->shape.rank; axis++)
        old[walk->order[axis]] = index[axis];
    return old_at(walk, old);
}

static void transpose(Walk *walk) {
    Shape shape = walk->expected->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        int other = (int)pick(walk, (size_t)axis + 1);
        walk->order[axis] = walk->order[other];
        walk->order[other] = axis;
    }
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = walk->expected->shape.dims[walk->order[axis]];
    walk->value = graph_transpose(walk->graph, walk->value, walk->order);
    expect(walk, shape, transposed);
}

// Joins two axes, or splits one.
static void reshape(Walk *walk) {
    Shape *shape = &walk->expected->shape;
    Dims dims = walk->value->dims;
    int axis = walk->axis, last = shape->rank - 1;
    size_t factor = 2 + pick(walk, 2);
    if (axis < last && (pick(walk, 2) || shape->rank == MAX_TEST_RANK)) {
        dims.at[axis + 1] = dim_mul(walk->graph, dims.at[axis], dims.at[axis + 1]);
        shape->dims[axis + 1] *= shape->dims[axis];
        memmove(&dims.at[axis], &dims.at[axis + 1], (size_t)(last - axis) * sizeof(Dim));
        memmove(&shape->dims[axis], &shape->dims[axis + 1], (size_t)(last - axis) * sizeof(size_t));
        dims.rank = --shape->rank;
    } else if (shape->rank < MAX_TEST_RANK) {
        factor = shape->dims[axis] % factor ? 1 : factor;
        memmove(&dims.at[axis + 1], &dims.at[axis], (size_t)(last - axis + 1) * sizeof(Dim));
        memmove(&shape->dims[axis + 1], &shape->dims[axis],
                (size_t)(last - axis + 1) * sizeof(size_t));
        dims.at[axis] = dim_div(walk->graph, dims.at[axis], (Dim)factor);
        shape->dims[axis] /= factor;
        dims.at[axis + 1] = (Dim)(shape->dims[axis + 1] = factor);
        dims.rank = ++shape->rank;
    }
    walk->value = graph_reshape(walk->graph, walk->value, &dims);
}

static double sliced(const Walk *walk, size_t *index) {
    index[walk->axis] = (size_t)(walk->start + (int64_t)index[walk->axis] * walk->step);
    return old_at(walk, index);
}

static void slice(Walk *walk) {
    Graph *graph = walk->graph;
    Dim size = walk->value->dims.at[walk->axis];
    int64_t skipped = (int64_t)pick(walk, size_min(axis_size(walk), 3));
    int64_t step = 1 + (int64_t)pick(walk, 2), length = (int64_t)axis_size(walk);
    bool backwards = pick(walk, 3) == 0;
    walk->step = backwards ? -step : step;
    walk->start = backwards ? length - 1 - skipped : skipped;
    walk->value = graph_slice(
        graph, walk->value, walk->axis, backwards ? dim_sub(graph, size, 1 + skipped) : skipped,
        dim_div(graph, dim_add(graph, size, step - 1 - skipped), step), walk->step);
    expect(walk, with_size(walk, (size_t)((length + step - 1 - skipped) / step)), sliced);
}

static double wrapped(const Walk *walk, size_t *index) {
    index[walk->axis] %= axis_size(walk);
    return old_at(walk, index);
}

// Broadcasts an axis of size 1, or else joins the value to itself.
static void repeat(Walk *walk) {
    Dims dims = walk->value->dims;
    dims.at[walk->axis] = 2;
    walk->value =
        axis_size(walk) == 1
            ? graph_expand(walk->graph, walk->value, &dims)
            : graph_concat(walk->graph, (Value *[]){walk->value, walk->value}, 2, walk->axis);
    expect(walk, with_size(walk, 2 * axis_size(walk)), wrapped);
}

static double padded(const Walk *walk, size_t *index) {
    return --index[walk->axis] < axis_size(walk) ? old_at(walk, index) : 1;
}

static void pad(Walk *walk) {
    Dim before[MAX_RANK] = {0}, after[MAX_RANK] = {0};
    before[walk->axis] = 1;
    after[walk->axis] = 2;
    walk->value = graph_pad(walk->graph, walk->value, before, after,
                            graph_scalar(walk->graph, walk->value->dtype, 1));
    expect(walk, with_size(walk, axis_size(walk) + 3), padded);
}

static double gathered(const Walk *walk, size_t *index) {
    size_t size = axis_size(walk);
    index[walk->axis] = (size_t)(tensor_at(walk->indices, index[walk->axis]) + (double)size) % size;
    return old_at(walk, index);
}

static void gather(Walk *walk) {
    double size = (double)axis_size(walk);
    Tensor *indices =
        tensor_between(&walk->random, DTYPE_INT32, SHAPE(1 + pick(walk, 4)), -size, size - 1);
    walk->indices = indices;
    expect(walk, with_size(walk, indices->shape.dims[0]), gathered);
    walk->value =
        graph_gather(walk->graph, walk->value, constant_of(walk->graph, indices), walk->axis);
}

static double highest(const Walk *walk, size_t *index) {
    double best = -INFINITY;
    for (size_t *at = &index[walk->axis]; *at < axis_size(walk); ++*at)
        best = fmax(best, old_at(walk, index));
    return best;
}

static void reduce(Walk *walk) {
    walk->value = graph_reduce(walk->graph, OP_MAX, walk->value, 1U << walk->axis);
    expect(walk, with_size(walk, 1), highest);
}

static double capped(const Walk *walk, size_t *index) {
    return fmin(old_at(walk, index), (double)(index[walk->axis] % 7));
}

// With an operand that is broadcast along all but one axis.
static void cap(Walk *walk) {
    Graph *graph = walk->graph;
    Dims dims = {.rank = walk->value->dims.rank - walk->axis};
    for (int axis = 0; axis < dims.rank; axis++)
        dims.at[axis] = axis ? 1 : walk->value->dims.at[walk->axis];
    Value *caps = graph_binary_scalar(graph, OP_FMOD, graph_range(graph, dims.at[0]), 7);
    caps = graph_cast(graph, graph_reshape(graph, caps, &dims), walk->value->dtype);
    walk->value = graph_binary(graph, OP_MIN, walk->value, caps);
    expect(walk, walk->expected->shape, capped);
}

static void build_walk(Graph *graph, void *context) {
    static void (*const STEPS[])(Walk *) = {transpose, transpose, reshape, reshape, reshape, slice,
                                            slice,     repeat,    pad,     gather,  reduce,  cap};
    Walk *walk = context;
    walk->graph = graph;
    // Some walks start from a constant, and are then folded.
    int open_axes = (int)pick(walk, 5) - 1;
    Value *input = input_like(graph, walk->input, open_axes);
    walk->value = open_axes < 0 ? graph_constant(graph, walk->input) : input;
    walk->expected = tensor_reshape(walk->input, &walk->input->shape, &(Error){0});
    for (int i = 0; i < MOVES && shape_count(&walk->expected->shape) < MAX_VALUES; i++) {
        walk->axis = (int)pick(walk, (size_t)walk->expected->shape.rank);
        STEPS[pick(walk, COUNT_OF(STEPS))](walk);
    }
    graph_output(graph, "y", walk->value);
}

START_TEST(moves_values_as_plain_loops_do) {
    static const DType TYPES[] = {DTYPE_FP32, DTYPE_FP16, DTYPE_INT64, DTYPE_INT4, DTYPE_UINT8};
    for (uint64_t seed = 0; seed < 250; seed++) {
        Walk walk = {.random = {seed * COUNT_OF(TYPES) + (uint64_t)_i}};
        Shape shape = SHAPE(1 + pick(&walk, 4), 1 + pick(&walk, 6), 1 + pick(&walk, 12));
        walk.input = tensor_between(&walk.random, TYPES[_i], shape, -8, 8);
        Plan *plan = plan_of(build_walk, &walk, seed % 4 ? REWRITE_FREELY : REWRITE_NOTHING);
        Job job = graph_run(engines[seed % engine_count], plan, &walk.input);
        ck_assert_msg(tensor_identical(job.outputs[0], walk.expected), "seed %d: %s", (int)seed,
                      plan_text(plan));
        job_clear(&job);
        plan_release(plan);
        tensor_release(walk.input);
        tensor_release(walk.expected);
    }
}
END_TEST

static void build_lookup(Graph *graph, void *context) {
    Value *indices = input_like(graph, context, 1);
    graph_at(graph, NULL, "node \"lookup\"");
    Value *table = constant_of(graph, tensor_filled(DTYPE_FP32, SHAPE(5, 3), 1));
    graph_output(graph, "y", graph_gather(graph, table, indices, 0));
}

START_TEST(names_the_first_index_that_is_out_of_range) {
    Tensor *indices = tensor_filled(DTYPE_INT64, SHAPE(50000), -5);
    tensor_set(indices, 20000, _i ? 5 : -6);
    tensor_set(indices, 49999, 77);
    Plan *plan = plan_of(build_lookup, indices, REWRITE_FREELY);
    Error error = graph_run_error(engines[0], plan, &indices);
    ck_assert_int_eq(error.code, ERROR_INVALID_VALUE);
    ck_assert_ptr_nonnull(strstr(error.message, _i ? "\"lookup\": the index 5 is" : "index -6 is"));
    plan_release(plan);
    tensor_release(indices);
}
END_TEST

static void build_histogram(Graph *graph, void *context) {
    Value *zeros = constant_of(graph, tensor_filled(DTYPE_INT32, SHAPE(2, 2), 0));
    graph_output(graph, "y",
                 graph_scatter(graph, OP_ADD, zeros, input_like(graph, context, 1),
                               graph_scalar(graph, DTYPE_INT32, 1)));
}

START_TEST(scatters_every_update) {
    Tensor *places = tensor_filled(DTYPE_INT64, SHAPE(40000), -1);
    Tensor *expected = TENSOR(DTYPE_INT32, SHAPE(2, 2), 0, 1, 0, 39999);
    tensor_set(places, 39999, 1);
    Plan *plan = plan_of(build_histogram, places, REWRITE_FREELY);
    Job job = graph_run(engines[0], plan, &places);
    ck_assert(tensor_identical(job.outputs[0], expected));
    job_clear(&job);
    tensor_set(places, 30000, 4);
    ck_assert_int_eq(graph_run_error(engines[0], plan, &places).code, ERROR_INVALID_VALUE);
    plan_release(plan);
    tensor_release(places);
    tensor_release(expected);
}
END_TEST

SUITE(graph_views) {
    use_engines(tests);
    tcase_add_loop_test(tests, moves_values_as_plain_loops_do, 0, 5);
    tcase_add_loop_test(tests, names_the_first_index_that_is_out_of_range, 0, 2);
    tcase_add_test(tests, scatters_every_update);
}
