// Bounds the scores of a sketch's rows for a few queries at once, and scores single rows exactly.
#include "compute/cpu/kernels/target.h"
#include "compute/search/nearness.h"

enum {
    PARTS = SKETCH_ROWS / LANES,
    GROUP = PARTS == 1 ? 8 : 4, // queries that give enough sums to hide the multiplier's latency
    PREFETCH_BYTES = 2048,
};

#define PART_OF(values, part) (*(const Floats *)((values) + (part)*LANES))

INLINE void sift_for(const Sketch *sketch, size_t lines, Sifting *siftings, size_t count) {
    Words sums[GROUP][PARTS] = {0};
    for (size_t line = 0; line < lines; line++) {
        const Words *codes = (const Words *)sketch->lines[line];
        __builtin_prefetch((const char *)codes + PREFETCH_BYTES);
        UNROLLED
        for (size_t i = 0; i < count; i++) {
            uint32_t four;
            memcpy(&four, siftings[i].query->codes + line * SKETCH_DEPTH, sizeof four);
            UNROLLED
            for (size_t part = 0; part < PARTS; part++)
                sums[i][part] = dot_bytes(sums[i][part], codes[part], BROADCAST(Words, four));
        }
    }
    UNROLLED
    for (size_t i = 0; i < count; i++) {
        const QuerySketch *query = siftings[i].query;
        unsigned kept = 0;
        UNROLLED
        for (size_t part = 0; part < PARTS; part++) {
            Floats dot = __builtin_convertvector((Ints)sums[i][part] - query->bias, Floats);
            Floats bound = dot * PART_OF(sketch->scale, part) * query->scale +
                           query->length * PART_OF(sketch->error, part) +
                           query->error * PART_OF(sketch->length, part) -
                           PART_OF(sketch->handicap, part);
            Ints reaches = bound >= siftings[i].bar;
            for (size_t lane = 0; lane < LANES && any_lane(reaches); lane++)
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
