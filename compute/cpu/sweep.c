// A task is a block. Each sketch is read once for all probes, and only the rows that could beat a
// probe's worst hit are scored. Threads share the hits, so each gains from what the others find.
#include "compute/cpu/sweep.h"

#include <math.h>
#include <pthread.h>

#include "compute/base/memory.h"
#include "compute/search/runs.h"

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

static const RowMask *mask_of(const Sweep *sweep, const Seeker *seeker, size_t view) {
    static const RowMask NONE;
    if (!seeker->search || seeker->probe->wanted == 0)
        return &NONE;
    return seeker->probe->masks ? &seeker->probe->masks[view] : &sweep->set->views[view].live;
}

static unsigned rows_at(const RowMask *mask, size_t first) {
    return mask->words[first / 64] >> first % 64 & ((1U << SKETCH_ROWS) - 1);
}

// Seekers that go through a block together.
typedef struct {
    Seeker *seekers;
    size_t count, view;
    const RowMask *masks[SIFT_QUERIES];
} Party;

static void sweep_sketch(const Sweep *sweep, const Party *party, size_t first) {
    const VectorFormat *format = &sweep->set->format;
    const Sketch *sketch = (const Sketch *)(sweep->set->views[party->view].block->sketches +
                                            first / SKETCH_ROWS * sketch_bytes(format));
    Sifting siftings[SIFT_QUERIES];
    Seeker *seekers[SIFT_QUERIES];
    size_t count = 0;
    for (size_t i = 0; i < party->count; i++) {
        Seeker *seeker = seekers[count] = &party->seekers[i];
        unsigned rows = rows_at(party->masks[i], first);
        if (rows && seeker->search->ignores_sketches)
            score_rows(sweep, seeker, party->view, first, rows);
        else if (rows)
            siftings[count++] = (Sifting){
                &seeker->sketch, atomic_load_explicit(&seeker->bar, memory_order_relaxed), rows};
    }
    // A lone row costs less to score than to bound, unless several queries share the sketch.
    if (count > 1 || (count == 1 && (siftings->rows & (siftings->rows - 1))))
        sweep->kernels->sift(sketch, sketch_lines(format), siftings, count);
    for (size_t i = 0; i < count; i++)
        if (siftings[i].rows)
            score_rows(sweep, seekers[i], party->view, first, siftings[i].rows);
}

// A row that stands alone in its sketch is read out of turn, which no hardware foresees.
static void prefetch_lone_row(const Sweep *sweep, size_t view, const RowMask *wanted, size_t row) {
    enum { LINE_BYTES = 64, MOST_BYTES = 2048 };
    const VectorFormat *format = &sweep->set->format;
    if (row == MAX_BLOCK_ROWS ||
        rows_at(wanted, row - row % SKETCH_ROWS) != 1U << row % SKETCH_ROWS)
        return;
    const char *vector = block_vector(sweep->set->views[view].block, format, row);
    for (size_t at = 0; at < size_min(vector_bytes(format), MOST_BYTES); at += LINE_BYTES)
        __builtin_prefetch(vector + at);
}

static void sweep_block(void *context, size_t view, Scratch *scratch) {
    (void)scratch;
    Sweep *sweep = context;
    for (size_t at = 0; at < sweep->seeker_count; at += SIFT_QUERIES) {
        Party party = {sweep->seekers + at, size_min(SIFT_QUERIES, sweep->seeker_count - at),
                       .view = view};
        RowMask wanted = {0};
        for (size_t i = 0; i < party.count; i++) {
            party.masks[i] = mask_of(sweep, &party.seekers[i], view);
            for (size_t word = 0; word < MASK_WORDS; word++)
                wanted.words[word] |= party.masks[i]->words[word];
        }
        for (size_t row = mask_next(&wanted, 0); row < MAX_BLOCK_ROWS;) {
            size_t first = row - row % SKETCH_ROWS;
            row = mask_next(&wanted, first + SKETCH_ROWS);
            if (party.count == 1)
                prefetch_lone_row(sweep, view, &wanted, row);
            sweep_sketch(sweep, &party, first);
        }
    }
}

Sweep *sweep_create(const Kernels *kernels, const Search *(*search_at)(const void *, size_t),
                    const void *context, size_t count) {
    const VectorSet *set = search_at(context, 0)->set;
    size_t probes = 0, code_bytes = query_code_bytes(sketch_lines(&set->format));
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
