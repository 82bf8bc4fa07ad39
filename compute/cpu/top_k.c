// Each row has one heap, with its worst entry on top. Nearly all values fail a vector comparison
// with that entry and never take the row's lock. Entries are totally ordered, so the outcome does
// not depend on which thread came first.
#include "compute/cpu/top_k.h"

#include <math.h>
#include <sched.h>
#include <string.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"
#include "compute/cpu/convert.h"
#include "compute/run/measure.h"
#include "compute/tensor/number.h"

typedef struct {
    uint64_t key; // larger is better
    size_t index;
    uint64_t code; // the value, in the result's dtype
} Entry;
_Static_assert(sizeof(Entry) == TOP_K_PLACE_BYTES, "admission counts the entries");

typedef struct {
    atomic_bool locked, full;
    _Atomic float bar; // once full: the worst entry's score
    size_t size;
} Heap;

struct TopK {
    const Kernels *kernels;
    Tensor *values, *indices;
    size_t rows, columns, k;
    float sign; // a score is sign * value in fp32, so that larger is better
    View mask;
    const Tensor *lists[2], *marking; // allow and deny, until each has been marked
    bool denies;                      // whether `marking` is the second
    atomic_uchar *excluded;           // a bit for each column, or NULL
    Heap *heaps;
    Entry *entries;
    size_t unwritten, writing; // places of each row: still to fill, and filled by this work
};

// Places that one task fills, so that sorting a long row does not hold up a slice.
enum { TASK_PLACES = 8192 };

static void mark_columns(void *context, size_t task, Scratch *scratch) {
    TopK *top = context;
    size_t end = size_min(shape_count(&top->marking->shape), (task + 1) * TASK_PLACES);
    for (size_t first = task * TASK_PLACES, count; first < end; first += count) {
        count = size_min(RUN, end - first);
        const int64_t *columns = entries_read(top->kernels, top->marking, first, 1, count,
                                              DTYPE_INT64, scratch->source.bytes);
        for (size_t i = 0; i < count; i++) {
            atomic_uchar *byte = &top->excluded[columns[i] / 8];
            unsigned bit = 1U << columns[i] % 8;
            if (top->denies)
                atomic_fetch_or_explicit(byte, bit, memory_order_relaxed);
            else
                atomic_fetch_and_explicit(byte, ~bit, memory_order_relaxed);
        }
    }
}

Work top_k_next_filtering(TopK *top) {
    for (size_t i = 0; i < COUNT_OF(top->lists); i++) {
        top->marking = top->lists[i];
        top->denies = i;
        top->lists[i] = NULL;
        size_t count = top->marking ? shape_count(&top->marking->shape) : 0;
        if (count > 0)
            return (Work){mark_columns, top, .count = ceil_div(count, TASK_PLACES),
                          .task_us = (double)size_min(count, TASK_PLACES) / 200};
    }
    return (Work){0};
}

static bool create_filter(TopK *top) {
    if (!top->lists[0] && !top->lists[1])
        return true;
    top->excluded = memory_alloc(ceil_div(top->columns, 8));
    if (top->excluded)
        memset(top->excluded, top->lists[0] ? 0xFF : 0, ceil_div(top->columns, 8));
    return top->excluded;
}

TopK *top_k_create(const Kernels *kernels, const BoundStage *bound) {
    const Node *node = stage_last(bound->stage);
    Tensor *const *inputs = bound_last_inputs(bound), *values = bound->outputs[0];
    Shape shape = dims_in(bound->sizes, &node->inputs[TOP_K_VALUES]->dims);
    TopK *top = memory_alloc(sizeof *top);
    if (!top)
        return NULL;
    size_t rows = shape_rows(&shape), k = shape_columns(&values->shape);
    *top = (TopK){.kernels = kernels,
                  .values = values,
                  .indices = bound->outputs[1],
                  .rows = rows,
                  .columns = shape_columns(&shape),
                  .k = k,
                  .sign = node->smallest ? -1 : 1,
                  .lists = {inputs[TOP_K_ALLOW], inputs[TOP_K_DENY]},
                  .heaps = memory_alloc_zeroed(size_mul(rows, sizeof(Heap))),
                  .entries = memory_alloc(size_mul(rows * k, sizeof(Entry))),
                  .unwritten = k};
    view_init(&top->mask, inputs[TOP_K_MASK], NULL, false, &shape);
    if (top->heaps && top->entries && create_filter(top))
        return top;
    top_k_destroy(top);
    return NULL;
}

void top_k_destroy(TopK *top) {
    if (!top)
        return;
    memory_free(top->excluded);
    memory_free(top->heaps);
    memory_free(top->entries);
    memory_free(top);
}

// NaN has key 0 in either direction. No number has, as its bits would be a NaN's.
static uint64_t key_of(const TopK *top, uint64_t code) {
    const uint64_t sign_bit = (uint64_t)1 << 63;
    DType dtype = top->values->dtype;
    uint64_t key;
    if (dtype_is_float(dtype)) {
        double value = code_to_double(dtype, code) + 0.0; // which turns -0 into 0
        if (isnan(value))
            return 0;
        key = code_from_double(DTYPE_FP64, value);
        key = key & sign_bit ? ~key : key | sign_bit;
    } else {
        key = (uint64_t)code_to_integer(dtype, code) ^ (dtype_is_signed(dtype) ? sign_bit : 0);
    }
    return top->sign < 0 ? ~key : key;
}

static bool is_worse(const Entry *a, const Entry *b) {
    return a->key < b->key || (a->key == b->key && a->index > b->index);
}

static void push(Entry *entries, size_t size, Entry entry) {
    size_t at = size;
    for (; at > 0 && is_worse(&entry, &entries[(at - 1) / 2]); at = (at - 1) / 2)
        entries[at] = entries[(at - 1) / 2];
    entries[at] = entry;
}

static void replace_worst(Entry *entries, size_t size, Entry entry) {
    size_t at = 0;
    for (size_t child = 1; child < size; at = child, child = 2 * at + 1) {
        child += child + 1 < size && is_worse(&entries[child + 1], &entries[child]);
        if (!is_worse(&entries[child], &entry))
            break;
        entries[at] = entries[child];
    }
    entries[at] = entry;
}

static void offer(TopK *top, size_t row, size_t column, uint64_t code) {
    Heap *heap = &top->heaps[row];
    Entry *entries = top->entries + row * top->k, entry = {key_of(top, code), column, code};
    while (atomic_exchange_explicit(&heap->locked, true, memory_order_acquire))
        sched_yield();
    if (heap->size < top->k)
        push(entries, heap->size++, entry);
    else if (is_worse(&entries[0], &entry))
        replace_worst(entries, heap->size, entry);
    if (heap->size == top->k) {
        uint64_t worst = code_convert(DTYPE_FP32, top->values->dtype, entries[0].code);
        atomic_store_explicit(&heap->bar, top->sign * (float)code_to_double(DTYPE_FP32, worst),
                              memory_order_relaxed);
        atomic_store_explicit(&heap->full, true, memory_order_release);
    }
    atomic_store_explicit(&heap->locked, false, memory_order_release);
}

// Rounding to fp32 keeps order, so a score below the bar belongs to a value below it.
static size_t next_candidate(const TopK *top, Heap *heap, const float *scores, size_t from,
                             size_t end) {
    if (!atomic_load_explicit(&heap->full, memory_order_acquire))
        return from;
    float bar = atomic_load_explicit(&heap->bar, memory_order_relaxed);
    return from + top->kernels->find_not_below(scores + from, end - from, top->sign, bar);
}

static bool is_excluded(const TopK *top, size_t column) {
    return top->excluded &&
           atomic_load_explicit(&top->excluded[column / 8], memory_order_relaxed) >> column % 8 & 1;
}

static void take(void *context, size_t position, size_t count, DType dtype, const void *values,
                 Scratch *scratch) {
    TopK *top = context;
    const float *scores = values;
    if (dtype != DTYPE_FP32) {
        convert(top->kernels, DTYPE_FP32, scratch->operand.bytes, dtype, values, 0, count);
        scores = (const float *)scratch->operand.bytes;
    }
    uint8_t mask_buffer[RUN];
    const uint8_t *mask = top->mask.tensor ? view_read(top->kernels, &top->mask, position, count,
                                                       DTYPE_BOOL, mask_buffer)
                                           : NULL;
    size_t row = position / top->columns, column = position % top->columns;
    for (size_t first = 0, end; first < count; first = end, row++, column = 0) {
        end = size_min(count, first + top->columns - column);
        for (size_t i = first; i < end; i++) {
            if (!is_excluded(top, column + i - first))
                i = next_candidate(top, &top->heaps[row], scores, i, end);
            if (i < end && !is_excluded(top, column + i - first) && (!mask || mask[i]))
                offer(top, row, column + i - first,
                      code_convert(top->values->dtype, dtype, code_load(dtype, values, i)));
        }
    }
}

Sink top_k_sink(TopK *top) {
    return (Sink){take, top};
}

// The heap gives up its worst entry first, so a row is written from its end.
static void write_place(TopK *top, size_t row, size_t place) {
    Heap *heap = &top->heaps[row];
    Entry *entries = top->entries + row * top->k, entry = {.index = SIZE_MAX};
    if (place < heap->size) {
        entry = entries[0];
        heap->size--;
        replace_worst(entries, heap->size, entries[heap->size]);
    }
    DType dtype = top->values->dtype;
    convert_into(top->kernels, dtype, top->values->data, row * top->k + place, dtype, &entry.code,
                 1);
    ((int64_t *)top->indices->data)[row * top->k + place] = (int64_t)entry.index;
}

static void write_rows(void *context, size_t task, Scratch *scratch) {
    (void)scratch;
    TopK *top = context;
    size_t rows = TASK_PLACES / top->writing;
    for (size_t row = task * rows; row < size_min(top->rows, (task + 1) * rows); row++)
        for (size_t i = top->writing; i-- > 0;)
            write_place(top, row, top->unwritten + i);
}

Work top_k_next_work(TopK *top) {
    top->writing = size_min(top->unwritten, TASK_PLACES);
    top->unwritten -= top->writing;
    size_t tasks = top->writing ? ceil_div(top->rows, TASK_PLACES / top->writing) : 0;
    return (Work){write_rows, top, .count = tasks, .task_us = TASK_PLACES / 20.0};
}
