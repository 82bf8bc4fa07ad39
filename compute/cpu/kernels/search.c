// Bounds the scores of a sketch's rows for a few queries at once, and scores single rows exactly.
#include "compute/cpu/kernels/target.h"
#include "compute/search/nearness.h"
#include "compute/search/runs.h"

enum {
    PARTS = SKETCH_ROWS / LANES,
    GROUP = PARTS == 1 ? 8 : 4, // queries that give enough sums to hide the multiplier's latency
    PREFETCH_BYTES = 2048,
};

#define PART_OF(values, part) (*(const Floats *)((values) + (part)*LANES))

INLINE Words broadcast_word(const void *bytes) {
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return BROADCAST(Words, word);
}

#ifdef SUMS_IN_SHORTS
// This takes little over half the multiplications of dot_bytes.
INLINE void add_run(const Sketch *sketch, size_t lines, size_t first, size_t length,
                    const QuerySketch *queries, size_t count, Words sums[GROUP][PARTS]) {
    Words run[GROUP][PARTS];
    UNROLLED
    for (size_t i = 0; i < count * PARTS; i++)
        run[i / PARTS][i % PARTS] =
            broadcast_word(query_run_starts(&queries[i / PARTS], lines) + first / RUN_LINES);
    UNROLLED
    for (size_t line = first; line < first + length; line++) {
        const Words *codes = (const Words *)sketch->lines[line];
        __builtin_prefetch((const char *)codes + PREFETCH_BYTES);
        UNROLLED
        for (size_t i = 0; i < count; i++) {
            Words four = broadcast_word(queries[i].codes + line * SKETCH_DEPTH);
            UNROLLED
            for (size_t part = 0; part < PARTS; part++)
                run[i][part] = dot_bytes_to_shorts(run[i][part], codes[part], four);
        }
    }
    UNROLLED
    for (size_t i = 0; i < count * PARTS; i++)
        sums[i / PARTS][i % PARTS] += widen_shorts(run[i / PARTS][i % PARTS]);
}

INLINE void add_products(const Sketch *sketch, size_t lines, const QuerySketch *queries,
                         size_t count, Words sums[GROUP][PARTS]) {
    size_t first = 0;
    for (; first + RUN_LINES <= lines; first += RUN_LINES)
        add_run(sketch, lines, first, RUN_LINES, queries, count, sums);
    if (first < lines)
        add_run(sketch, lines, first, lines % RUN_LINES, queries, count, sums);
}
#else
INLINE void add_products(const Sketch *sketch, size_t lines, const QuerySketch *queries,
                         size_t count, Words sums[GROUP][PARTS]) {
    for (size_t line = 0; line < lines; line++) {
        const Words *codes = (const Words *)sketch->lines[line];
        __builtin_prefetch((const char *)codes + PREFETCH_BYTES);
        UNROLLED
        for (size_t i = 0; i < count; i++) {
            Words four = broadcast_word(queries[i].codes + line * SKETCH_DEPTH);
            UNROLLED
            for (size_t part = 0; part < PARTS; part++)
                sums[i][part] = dot_bytes(sums[i][part], codes[part], four);
        }
    }
    UNROLLED
    for (size_t i = 0; i < count * PARTS; i++)
        sums[i / PARTS][i % PARTS] -= (uint32_t)queries[i / PARTS].bias;
}
#endif

INLINE void sift_for(const Sketch *sketch, size_t lines, Sifting *siftings, size_t count) {
    Words sums[GROUP][PARTS] = {0};
    QuerySketch queries[GROUP]; // copies, which stay in registers
    UNROLLED
    for (size_t i = 0; i < count; i++)
        queries[i] = *siftings[i].query;
    add_products(sketch, lines, queries, count, sums);
    UNROLLED
    for (size_t i = 0; i < count; i++) {
        const QuerySketch *query = siftings[i].query;
        unsigned kept = 0;
        UNROLLED
        for (size_t part = 0; part < PARTS; part++) {
            Floats dot = __builtin_convertvector((Ints)sums[i][part], Floats);
            Floats bound = dot * PART_OF(sketch->scale, part) * query->scale +
                           query->length * PART_OF(sketch->error, part) +
                           query->error * PART_OF(sketch->length, part) -
                           PART_OF(sketch->handicap, part);
            Ints reaches = bound >= siftings[i].bar;
            if (!any_lane(reaches))
                continue;
            for (size_t lane = 0; lane < LANES; lane++)
                kept |= (reaches[lane] & 1U) << (part * LANES + lane);
        }
        siftings[i].rows &= kept;
    }
}

static void sift(const Sketch *sketch, size_t lines, Sifting *siftings, size_t count) {
    for (; count >= GROUP; count -= GROUP, siftings += GROUP)
        sift_for(sketch, lines, siftings, GROUP);
    for (; count >= 2; count -= 2, siftings += 2)
        sift_for(sketch, lines, siftings, 2);
    if (count > 0)
        sift_for(sketch, lines, siftings, 1);
}

const SearchKernels ISA_NAME(search) = {sift, nearness};
