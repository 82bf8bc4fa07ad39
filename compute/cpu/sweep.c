// A task is a block. Each sketch is read once for all probes, and only the rows that could beat a
// probe's worst hit are scored. Threads share the hits, so each gains from what the others find.
#include "compute/cpu/sweep.h"

#include <math.h>
#include <pthread.h>

#include "compute/base/memory.h"

typedef struct {
    const Search *search; // NULL once it has left
    Probe *probe;
    QuerySketch sketch;
    _Atomic float bar, least; // the bound and the nearness under which a row cannot be a hit
    pthread_mutex_t mutex;    // over the probe's hits
} Seeker;

struct Sweep {
    Work work;
    const SearchKernels *kernels;
    const VectorSet *set;
    size_t members, seeker_count;
    Seeker seekers[];
};

static void raise_bars(Seeker *seeker, const VectorFormat *format, float worst) {
    atomic_store_explicit(&seeker->bar, query_bar(&seeker->sketch, format, worst),
                          memory_order_relaxed);
    atomic_store_explicit(&seeker->least, least_nearness(format, worst), memory_order_relaxed);
}

static void score_rows(const Sweep *sweep, Seeker *seeker, size_t view, size_t first,
                       unsigned rows) {
    const VectorSet *set = sweep->set;
    const VectorFormat *format = &set->format;
    Probe *probe = seeker->probe;
    for (; rows; rows &= rows - 1) {
        size_t row = first + (size_t)__builtin_ctz(rows);
        double near = sweep->kernels->nearness(format, probe->query,
                                               block_vector(set->views[view].block, format, row));
        if (near < atomic_load_explicit(&seeker->least, memory_order_relaxed))
            continue;
        float score = (float)(format->metric == METRIC_EUCLID ? sqrt(fabs(near)) : near);
        pthread_mutex_lock(&seeker->mutex);
        probe_offer(probe, set, (Hit){score, (uint32_t)view, (uint32_t)row});
        if (probe->found == probe->wanted && !seeker->search->ignores_sketches)
            raise_bars(seeker, format, probe->hits[0].score);
        pthread_mutex_unlock(&seeker->mutex);
    }
}

static unsigned rows_of(const Sweep *sweep, const Seeker *seeker, size_t view, size_t first) {
    if (!seeker->search || seeker->probe->wanted == 0)
        return 0;
    const RowMask *masks = seeker->probe->masks;
    const RowMask *mask = masks ? &masks[view] : &sweep->set->views[view].live;
    return mask->words[first / 64] >> first % 64 & ((1U << SKETCH_ROWS) - 1);
}

static void sweep_sketch(Sweep *sweep, size_t view, size_t first) {
    const VectorFormat *format = &sweep->set->format;
    const Sketch *sketch = (const Sketch *)(sweep->set->views[view].block->sketches +
                                            first / SKETCH_ROWS * sketch_bytes(format));
    for (Seeker *next = sweep->seekers, *end = next + sweep->seeker_count; next < end;) {
        Sifting siftings[SIFT_QUERIES];
        Seeker *seekers[SIFT_QUERIES];
        size_t count = 0;
        for (; next < end && count < SIFT_QUERIES; next++) {
            unsigned rows = rows_of(sweep, next, view, first);
            if (!rows)
                continue;
            // A lone row costs less to score than to bound.
            if (!(rows & (rows - 1)) || next->search->ignores_sketches) {
                score_rows(sweep, next, view, first, rows);
                continue;
            }
            seekers[count] = next;
            siftings[count++] = (Sifting){
                &next->sketch, atomic_load_explicit(&next->bar, memory_order_relaxed), rows};
        }
        if (count > 0)
            sweep->kernels->sift(sketch, sketch_lines(format), siftings, count);
        for (size_t i = 0; i < count; i++)
            score_rows(sweep, seekers[i], view, first, siftings[i].rows);
    }
}

static void sweep_block(void *context, size_t view, Scratch *scratch) {
    (void)scratch;
    Sweep *sweep = context;
    for (size_t first = 0; first < sweep->set->views[view].count; first += SKETCH_ROWS)
        sweep_sketch(sweep, view, first);
}

Sweep *sweep_create(const Kernels *kernels, const Search *(*search_at)(const void *, size_t),
                    const void *context, size_t count) {
    const VectorSet *set = search_at(context, 0)->set;
    size_t probes = 0, code_bytes = sketch_lines(&set->format) * SKETCH_DEPTH;
    Cost cost = {0};
    for (size_t i = 0; i < count; i++) {
        probes += search_at(context, i)->probe_count;
        search_measure(search_at(context, i), &cost);
    }
    Sweep *sweep = memory_alloc_zeroed(sizeof *sweep + probes * (sizeof(Seeker) + code_bytes));
    if (!sweep)
        return NULL;
    *sweep = (Sweep){{sweep_block, sweep, .count = set->view_count,
                      .task_us = cost.microseconds / (double)size_max(set->view_count, 1)},
                     &kernels->search,
                     set,
                     .members = count};
    int8_t *codes = (int8_t *)(sweep->seekers + probes);
    for (size_t i = 0; i < count; i++) {
        const Search *search = search_at(context, i);
        for (size_t j = 0; j < search->probe_count; j++, codes += code_bytes) {
            Seeker *seeker = &sweep->seekers[sweep->seeker_count++];
            *seeker = (Seeker){search,    &search->probes[j], {.codes = codes},
                               -INFINITY, -INFINITY,          PTHREAD_MUTEX_INITIALIZER};
            query_sketch(&seeker->sketch, &set->format, seeker->probe->query);
        }
    }
    return sweep;
}

Work *sweep_next_work(Sweep *sweep) {
    return work_is_done(&sweep->work) ? NULL : &sweep->work;
}

void sweep_leave(Sweep *sweep, const Search *search) {
    for (size_t i = 0; i < sweep->seeker_count; i++)
        if (sweep->seekers[i].search == search)
            sweep->seekers[i].search = NULL;
    if (--sweep->members == 0)
        memory_free(sweep);
}
