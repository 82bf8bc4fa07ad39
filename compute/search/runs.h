// A CPU without a dot product of bytes is quickest when it sums their products in 16 bits. So a
// query's codes are kept small enough for that over each run of lines.
//
// A run has two such sums for each row: one of the first two codes of its lines, one of the others.
#pragma once

#include "compute/search/vectors.h"

enum { RUN_LINES = 8, RUN_CODES = RUN_LINES * SKETCH_DEPTH };

// What the two sums start from, which cancels the rows' SKETCH_ZERO. They may wrap on the way.
typedef struct {
    uint16_t halves[2];
} RunStart;

// QuerySketch.codes needs this much room. The starts of the runs follow the codes.
static inline size_t query_code_bytes(size_t lines) {
    return lines * SKETCH_DEPTH + ceil_div(lines, RUN_LINES) * sizeof(RunStart);
}

static inline RunStart *query_run_starts(const QuerySketch *query, size_t lines) {
    return (RunStart *)(query->codes + lines * SKETCH_DEPTH);
}
