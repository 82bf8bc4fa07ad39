// Softmax and the norms. Each sweeps a row a few times to measure it, and once more to scale it.
//
// A task takes short rows through all of that. A long row takes many works, so that it holds up no
// slice, but its sums are made in the same order.
#include <math.h>

#include "compute/base/checked.h"
#include "compute/cpu/primitives/head.h"
#include "compute/cpu/tiles.h"

enum { MAX_SWEEPS = 3, STRETCH = 128 * RUN };

// Its values are read as (x - shift) * prescale, or e to that, and then become (that - center) *
// factor.
typedef struct {
    double shift, prescale, center, factor;
    bool exponential;
    double found[2]; // by the sweep under way: the bounds, or the sums of values and of squares
} Row;

typedef struct Sweep Sweep;

typedef struct {
    const Head *head;
    TensorReader source;
    const LaneKernels *kernels;
    size_t rows, length, task_rows, task_values;
    const Sweep *sweeps;
    // For long rows.
    Row *states;
    const Sweep *sweep;
    size_t done;
} Normalisation;
HEAD_HOLDS(Normalisation);

struct Sweep {
    bool finds_bounds;
    void (*conclude)(Row *row, const Normalisation *all); // NULL ends the list
};

static void take_highest(Row *row, const Normalisation *all) {
    (void)all;
    row->shift = row->found[1];
    row->exponential = true;
}

static void divide_by_sum(Row *row, const Normalisation *all) {
    (void)all;
    row->factor = 1 / row->found[0];
}

static void subtract_log_of_sum(Row *row, const Normalisation *all) {
    (void)all;
    row->exponential = false;
    row->center = log(row->found[0]);
}

// A power of two under which the row's squares neither overflow nor vanish in fp64.
static void choose_prescale(Row *row, const Normalisation *all) {
    (void)all;
    double largest = fmax(-row->found[0], row->found[1]);
    row->prescale = largest > 0x1p400 ? 0x1p-600 : largest < 0x1p-400 ? 0x1p600 : 1;
}

static void divide_by_length(Row *row, const Normalisation *all) {
    (void)all;
    double length = sqrt(row->found[1]);
    row->factor = length == 0 ? 1 : 1 / length;
}

static void take_mean(Row *row, const Normalisation *all) {
    row->center = row->found[0] / (double)all->length;
}

static void divide_by_deviation(Row *row, const Normalisation *all) {
    double deviation = sqrt(row->found[1] / (double)all->length);
    row->factor = 1 / hypot(deviation, sqrt(all->head->node->axes.epsilon) * row->prescale);
}

static const struct {
    int op;
    Sweep sweeps[MAX_SWEEPS + 1];
} FORMS[] = {
    {OP_SOFTMAX, {{true, take_highest}, {false, divide_by_sum}}},
    {OP_LOG_SOFTMAX, {{true, take_highest}, {false, subtract_log_of_sum}}},
    {OP_L2_NORMALIZE, {{true, choose_prescale}, {false, divide_by_length}}},
    {OP_RMS_NORM, {{true, choose_prescale}, {false, divide_by_deviation}}},
    {OP_LAYER_NORM, {{true, choose_prescale}, {false, take_mean}, {false, divide_by_deviation}}},
};

static const Row UNMEASURED = {.prescale = 1, .factor = 1};

static const void *read_run(const Normalisation *all, const Row *row, size_t position, size_t count,
                            Scratch *scratch) {
    void *out = scratch->source.bytes;
    const void *values =
        reader_read(all->head->kernels, &all->source, position, count, all->head->node->lane, out);
    if (!row->exponential && row->shift == 0 && row->prescale == 1)
        return values;
    all->kernels->affine(out, values, count, row->shift, row->prescale);
    if (row->exponential)
        all->kernels->unary(OP_EXP_NEGATIVE, out, out, count);
    return out;
}

// The values from `from` up to `to` of the row that starts at `first`.
static void sweep_row(const Normalisation *all, const Sweep *sweep, Row *row, size_t first,
                      size_t from, size_t to, Scratch *scratch) {
    if (from == 0) {
        row->found[0] = sweep->finds_bounds ? INFINITY : 0;
        row->found[1] = sweep->finds_bounds ? -INFINITY : 0;
    }
    for (size_t count; from < to; from += count) {
        count = size_min(RUN, to - from);
        const void *values = read_run(all, row, first + from, count, scratch);
        if (sweep->finds_bounds)
            all->kernels->range(values, count, row->found);
        else
            all->kernels->moments(values, count, row->center, row->factor, row->found);
    }
    if (to == all->length)
        sweep->conclude(row, all);
}

static void scale_row(const Normalisation *all, const Row *row, size_t position, size_t end,
                      Scratch *scratch) {
    void *out = scratch->source.bytes;
    for (size_t count; position < end; position += count) {
        count = size_min(RUN, end - position);
        all->kernels->affine(out, read_run(all, row, position, count, scratch), count, row->center,
                             row->factor);
        size_t index = position / all->length;
        Tile tile = {out,   0,          all->head->node->lane,
                     index, 1,          position - index * all->length,
                     count, all->length};
        epilogue_apply_tile(all->head->epilogue, &tile, scratch);
    }
}

static void normalise_rows(void *context, size_t task, Scratch *scratch) {
    const Normalisation *all = context;
    size_t end = size_min(all->rows, (task + 1) * all->task_rows) * all->length;
    for (size_t first = task * all->task_rows * all->length; first < end; first += all->length) {
        Row row = UNMEASURED;
        for (const Sweep *sweep = all->sweeps; sweep->conclude; sweep++)
            sweep_row(all, sweep, &row, first, 0, all->length, scratch);
        scale_row(all, &row, first, first + all->length, scratch);
    }
}

static void sweep_stretch(void *context, size_t task, Scratch *scratch) {
    const Normalisation *all = context;
    if (all->sweep == all->sweeps && all->done == 0)
        all->states[task] = UNMEASURED;
    sweep_row(all, all->sweep, &all->states[task], task * all->length, all->done,
              size_min(all->length, all->done + STRETCH), scratch);
}

static void scale_stretch(void *context, size_t task, Scratch *scratch) {
    const Normalisation *all = context;
    size_t parts = ceil_div(all->length, all->task_values), row = task / parts;
    size_t position = row * all->length + task % parts * all->task_values;
    scale_row(all, &all->states[row], position,
              size_min(position + all->task_values, (row + 1) * all->length), scratch);
}

static double task_us(const Normalisation *all, size_t values) {
    return (double)values *
           (epilogue_value_us(all->head->epilogue) + 2 / ELEMENTWISE_VALUES_PER_US);
}

static Work next_for_long_rows(Normalisation *all, bool is_first) {
    if (!all->sweep->conclude)
        return NO_WORK;
    if (!is_first && (all->done += STRETCH) >= all->length) {
        all->done = 0;
        all->sweep++;
    }
    if (all->sweep->conclude)
        return (Work){sweep_stretch, all, .count = all->rows,
                      .task_us =
                          (double)size_min(all->length, STRETCH) / ELEMENTWISE_VALUES_PER_US};
    return (Work){scale_stretch, all, .count = all->rows * ceil_div(all->length, all->task_values),
                  .task_us = task_us(all, all->task_values)};
}

static void begin(const Head *head, Normalisation *all) {
    const Node *node = head->node;
    const Shape *shape = &head->epilogue->chain.shape;
    all->head = head;
    all->kernels = head->kernels->lanes[node->lane];
    all->length = 1;
    for (int axis = shape->rank - node->axes.count; axis < shape->rank; axis++)
        all->length *= shape->dims[axis];
    all->rows = shape_count(shape) / all->length;
    epilogue_expect_rows(head->epilogue, all->length);
    all->task_values = epilogue_task_values(head->epilogue);
    all->task_rows = ceil_div(all->task_values / 4, all->length);
    reader_init(&all->source, head->inputs[0], false, shape);
    size_t form = 0;
    while (FORMS[form].op != node->op)
        form++;
    all->sweeps = FORMS[form].sweeps;
    all->sweeps += all->sweeps->conclude == choose_prescale && node->lane != DTYPE_FP64;
    all->sweep = all->sweeps;
    all->done = 0;
    all->states = NULL;
}

Work normalise_work(Head *head) {
    Normalisation *all = head->state;
    if (head->turn > 0)
        return all->states ? next_for_long_rows(all, false) : NO_WORK;
    begin(head, all);
    if (all->length <= 4 * all->task_values)
        return (Work){normalise_rows, all, .count = ceil_div(all->rows, all->task_rows),
                      .task_us = task_us(all, size_min(all->rows, all->task_rows) * all->length)};
    all->states = head_alloc(head, all->rows, sizeof(Row));
    return all->states ? next_for_long_rows(all, true) : NO_WORK;
}
