// Reductions and running sums, of values seen as [outer][length][inner].
//
// Where inner is over 1, whole lines of it are combined at a time. Else each row is folded by
// itself. A work covers a stretch of the length, so a long one holds up no slice.
#include <math.h>
#include <string.h>

#include "compute/base/checked.h"
#include "compute/cpu/primitives/head.h"
#include "compute/tensor/number.h"

enum { STRETCH_VALUES = 64 * RUN, LINE_COST = 64 };

typedef struct {
    const Head *head;
    View source;
    const LaneKernels *kernels;
    DType lane;
    int op; // that combines two values; an arg op stays what it is
    bool scans;
    const int64_t *offsets; // or NULL
    size_t outer, length, inner;
    // A cell is `width` totals that lie side by side: of a line, or of so many rows.
    size_t width, cells, task_cells, stretch;
    uint8_t *carried;        // all totals, if there are several stretches
    int64_t *carried_places; // and where an arg op found each
} Reduction;
HEAD_HOLDS(Reduction);

typedef struct {
    size_t first, count; // among the totals
    uint8_t *totals;
    int64_t *places;
} Cell;

static bool finds_place(const Reduction *all) {
    return all->op == OP_ARG_MIN || all->op == OP_ARG_MAX;
}

// NaN beats every number, as in numpy.
#define TRACK(Type)                                                                                \
    for (size_t i = 0; i < count; i++) {                                                           \
        Type value = ((const Type *)values)[i], *best = (Type *)totals + i * across;               \
        if ((wants_least ? value < *best : value > *best) || (value != value && *best == *best)) { \
            *best = value;                                                                         \
            places[i * across] = (int64_t)(place + i * !across);                                   \
        }                                                                                          \
    }

// The values are one for each total if `across`, and else the next ones of a single total.
static void track_best(const Reduction *all, void *totals, int64_t *places, const void *values,
                       size_t count, size_t place, bool across) {
    bool wants_least = all->op == OP_ARG_MIN;
    switch (all->lane) {
    case DTYPE_FP32: TRACK(float); break;
    case DTYPE_FP64: TRACK(double); break;
    case DTYPE_INT64: TRACK(int64_t); break;
    default: TRACK(uint64_t); break;
    }
}

// In halves, so that the kernels can use vectors. The order depends on the count alone.
static void fold_into(const Reduction *all, void *total, uint8_t *values, size_t count) {
    for (size_t half; count > 1; count -= half) {
        half = count / 2;
        all->kernels->binary(all->op, values, values, element_at(values, all->lane, count - half),
                             half);
    }
    all->kernels->binary(all->op, total, total, values, 1);
}

static void sum_running(const Reduction *all, void *total, void *values, size_t count) {
    if (all->lane == DTYPE_FP64)
        for (double *value = values; count > 0; count--, value++)
            *value = *(double *)total += *value;
    else
        for (uint64_t *value = values; count > 0; count--, value++)
            *value = *(uint64_t *)total += *value;
}

static size_t start_of(const Reduction *all, size_t outer) {
    return all->offsets ? (size_t)all->offsets[outer] : outer * all->length;
}

static size_t length_of(const Reduction *all, size_t outer) {
    return start_of(all, outer + 1) - start_of(all, outer);
}

static void reduce_rows(const Reduction *all, const Cell *cell, size_t from, Scratch *scratch) {
    uint8_t *values = scratch->source.bytes;
    for (size_t i = 0; i < cell->count; i++) {
        size_t start = start_of(all, cell->first + i);
        size_t end = size_min(length_of(all, cell->first + i), from + all->stretch);
        void *total = element_at(cell->totals, all->lane, i);
        for (size_t at = from, count; at < end; at += count) {
            count = size_min(RUN, end - at);
            view_copy(all->head->kernels, &all->source, start + at, count, all->lane, values);
            if (finds_place(all)) {
                track_best(all, total, &cell->places[i], values, count, at, false);
            } else if (all->scans) {
                sum_running(all, total, values, count);
                epilogue_apply(all->head->epilogue, start + at, count, all->lane, values, scratch);
            } else {
                fold_into(all, total, values, count);
            }
        }
    }
}

static void reduce_lines(const Reduction *all, const Cell *cell, size_t from, Scratch *scratch) {
    size_t outer = cell->first / all->inner;
    size_t end = size_min(length_of(all, outer), from + all->stretch);
    for (size_t at = from; at < end; at++) {
        size_t position = (start_of(all, outer) + at) * all->inner + cell->first % all->inner;
        const void *values = view_read(all->head->kernels, &all->source, position, cell->count,
                                       all->lane, scratch->source.bytes);
        if (finds_place(all))
            track_best(all, cell->totals, cell->places, values, cell->count, at, true);
        else
            all->kernels->binary(all->op, cell->totals, cell->totals, values, cell->count);
        if (all->scans)
            epilogue_apply(all->head->epilogue, position, cell->count, all->lane, cell->totals,
                           scratch);
    }
}

static void hand_over(const Reduction *all, const Cell *cell, Scratch *scratch) {
    if (all->head->node->op == OP_MEAN) {
        uint64_t *lengths = (uint64_t *)scratch->source.bytes;
        for (size_t i = 0; i < cell->count; i++)
            lengths[i] =
                i > 0 && (all->inner > 1 || !all->offsets)
                    ? lengths[0]
                    : code_from_double(all->lane,
                                       (double)length_of(all, (cell->first + i) / all->inner));
        all->kernels->binary(OP_DIV, cell->totals, cell->totals, lengths, cell->count);
    }
    epilogue_apply(all->head->epilogue, cell->first, cell->count,
                   finds_place(all) ? DTYPE_INT64 : all->lane,
                   finds_place(all) ? (void *)cell->places : cell->totals, scratch);
}

static Cell cell_at(const Reduction *all, size_t index, Scratch *scratch) {
    size_t span = all->inner > 1 ? all->inner : all->outer, parts = ceil_div(span, all->width);
    size_t within = index % parts * all->width;
    Cell cell = {index / parts * span + within, size_min(all->width, span - within), scratch->sums,
                 (int64_t *)scratch->sums + RUN};
    if (all->carried) {
        cell.totals = element_at(all->carried, all->lane, cell.first);
        cell.places = all->carried_places + cell.first;
    }
    return cell;
}

static void reduce_cells(void *context, size_t task, Scratch *scratch) {
    const Reduction *all = context;
    size_t from = (all->head->turn - 1) * all->stretch;
    size_t end = size_min(all->cells, (task + 1) * all->task_cells);
    uint64_t start = reduction_identity(all->op, all->lane, all->source.tensor->dtype);
    for (size_t index = task * all->task_cells; index < end; index++) {
        Cell cell = cell_at(all, index, scratch);
        if (from == 0) {
            all->head->kernels->convert.repeat(cell.totals, &start, dtype_bits(all->lane) / 8, 1,
                                               cell.count);
            memset(cell.places, 0, finds_place(all) ? cell.count * sizeof(int64_t) : 0);
        }
        (all->inner > 1 ? reduce_lines : reduce_rows)(all, &cell, from, scratch);
        if (!all->scans && from + all->stretch >= all->length)
            hand_over(all, &cell, scratch);
    }
}

static bool measure(const Head *head, Reduction *all) {
    const Node *node = head->node;
    const Shape *shape = &head->inputs[0]->shape;
    int end = shape->rank - node->axes.inner;
    all->outer = all->length = all->inner = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        *(axis >= end                      ? &all->inner
          : axis >= end - node->axes.count ? &all->length
                                           : &all->outer) *= shape->dims[axis];
    const Tensor *offsets = head->inputs[1];
    if (!offsets)
        return true;
    all->offsets = offsets->data;
    all->outer = shape_count(&offsets->shape) - 1;
    return offsets_check(node, offsets, shape->dims[0], &all->length, head->error);
}

static void cut_into_tasks(Reduction *all) {
    size_t task_values = epilogue_task_values(all->head->epilogue);
    size_t stretch_values = all->scans ? task_values : STRETCH_VALUES;
    if (all->inner > 1) {
        all->width = size_min(all->inner, size_min(RUN, task_values));
        all->stretch = ceil_div(stretch_values, all->width + LINE_COST);
        all->cells = all->outer * ceil_div(all->inner, all->width);
        size_t lines = size_clamp(all->length, 1, all->stretch);
        all->task_cells = ceil_div(task_values, lines * (all->width + LINE_COST));
    } else {
        all->stretch = stretch_values;
        all->width = size_min(RUN, ceil_div(task_values, all->length + LINE_COST));
        all->cells = ceil_div(all->outer, all->width);
        all->task_cells = 1;
    }
}

static bool begin(Head *head, Reduction *all) {
    const Node *node = head->node;
    *all = (Reduction){.head = head,
                       .kernels = head->kernels->lanes[node->lane],
                       .lane = node->lane,
                       .op = node->op == OP_MEAN ? OP_ADD : node->op,
                       .scans = node->primitive == PRIMITIVE_SCAN};
    if (!measure(head, all))
        return false;
    view_init(&all->source, head->inputs[0], NULL, false, &head->inputs[0]->shape);
    cut_into_tasks(all);
    if (all->length <= all->stretch)
        return true;
    size_t totals = all->outer * all->inner;
    all->carried_places = head_alloc(head, totals, 2 * sizeof(int64_t));
    all->carried = all->carried_places ? (uint8_t *)(all->carried_places + totals) : NULL;
    return all->carried;
}

Work reduce_work(Head *head) {
    Reduction *all = head->state;
    if (head->turn == 0 ? !begin(head, all) : head->turn * all->stretch >= all->length)
        return NO_WORK;
    double values = (double)(size_min(all->cells, all->task_cells) * all->width) *
                    (double)size_min(all->length + 1, all->stretch);
    return (Work){reduce_cells, all, .count = ceil_div(all->cells, all->task_cells),
                  .task_us = 2 * values / ELEMENTWISE_VALUES_PER_US};
}
