// Vectors that are kept for exact search, in blocks that only ever grow.
//
// Each row is there twice: as it was given, and in a sketch of one byte a value. The sketch bounds
// the row's score from above, so most rows are ruled out without being read.
#pragma once

#include "compute/base/checked.h"
#include "compute/tensor/dtype.h"

enum { MAX_BLOCK_ROWS = 1024, MAX_VECTOR_WIDTH = 65536 };

// Under it, no score or squared distance overflows fp32.
#define MAX_VECTOR_LENGTH 1e18

// A cosine is the dot product of vectors that were given unit length.
typedef enum { METRIC_COSINE, METRIC_DOT, METRIC_EUCLID, METRIC_COUNT } Metric;

typedef struct {
    size_t width;
    DType dtype; // fp32 or fp16
    Metric metric;
} VectorFormat;

static inline size_t vector_bytes(const VectorFormat *format) {
    return format->width * (format->dtype == DTYPE_FP16 ? 2 : 4);
}

// Names a row. Rows of equal scores are ranked by it, so no answer depends on where rows lie.
typedef struct {
    uint64_t kind, high, low;
} RowKey;

static inline int row_key_compare(const RowKey *a, const RowKey *b) {
    if (a->kind != b->kind)
        return a->kind < b->kind ? -1 : 1;
    if (a->high != b->high)
        return a->high < b->high ? -1 : 1;
    return (a->low > b->low) - (a->low < b->low);
}

// Some rows of one block.
enum { MASK_WORDS = MAX_BLOCK_ROWS / 64 };
typedef struct {
    uint64_t words[MASK_WORDS];
} RowMask;

static inline bool mask_has(const RowMask *mask, size_t row) {
    return mask->words[row / 64] >> row % 64 & 1;
}

static inline void mask_add(RowMask *mask, size_t row) {
    mask->words[row / 64] |= 1ULL << row % 64;
}

static inline void mask_remove(RowMask *mask, size_t row) {
    mask->words[row / 64] &= ~(1ULL << row % 64);
}

static inline RowMask mask_without(RowMask mask, const RowMask *other) {
    for (size_t i = 0; i < MASK_WORDS; i++)
        mask.words[i] &= ~other->words[i];
    return mask;
}

size_t mask_count(const RowMask *mask);

// The first of its rows from `row` on, or MAX_BLOCK_ROWS.
static inline size_t mask_next(const RowMask *mask, size_t row) {
    for (; row < MAX_BLOCK_ROWS; row = (row | 63) + 1) {
        uint64_t rest = mask->words[row / 64] >> row % 64;
        if (rest)
            return row + (size_t)__builtin_ctzll(rest);
    }
    return MAX_BLOCK_ROWS;
}

#define FOR_EACH_ROW(row, mask)                                                                    \
    for (size_t row = mask_next(mask, 0); (row) < MAX_BLOCK_ROWS;                                  \
         (row) = mask_next(mask, (row) + 1))

// Of 16 rows. A row x is x' + e, where x' = scale * (code - SKETCH_ZERO). The codes have 7 bits, so
// that every instruction set multiplies them by signed bytes without saturating.
enum { SKETCH_ROWS = 16, SKETCH_DEPTH = 4, SKETCH_ZERO = 64 };
typedef struct {
    float scale[SKETCH_ROWS];
    float error[SKETCH_ROWS], length[SKETCH_ROWS]; // |e| and |x'|, rounded up
    float handicap[SKETCH_ROWS];                   // |x|^2 / 2 for a distance, rounded down; else 0
    uint8_t lines[][SKETCH_ROWS][SKETCH_DEPTH];
} Sketch;

// A query q is q' + f, where q' = scale * code. As q.x - q'.x' = q.e + f.x', it holds that
//     q.x <= q'.x' + |q| |e| + |f| |x'|
typedef struct {
    int8_t *codes; // SKETCH_DEPTH for each line
    int32_t bias;  // what the rows' SKETCH_ZERO adds to a sum
    float scale;
    float length, error; // |q| and |f|, rounded up by more than fp32 can lose in the bound
    double square;       // |q|^2
} QuerySketch;

static inline size_t sketch_lines(const VectorFormat *format) {
    return ceil_div(format->width, SKETCH_DEPTH);
}

static inline size_t sketch_bytes(const VectorFormat *format) {
    return sizeof(Sketch) + sketch_lines(format) * SKETCH_ROWS * SKETCH_DEPTH;
}

typedef struct {
    size_t capacity; // a multiple of SKETCH_ROWS
    uint8_t *sketches, *values;
    RowKey *keys;
} VectorBlock;

static inline const void *block_vector(const VectorBlock *block, const VectorFormat *format,
                                       size_t row) {
    return block->values + row * vector_bytes(format);
}

// A block as one reader sees it. Later rows may be written meanwhile.
typedef struct {
    const VectorBlock *block; // NULL if there is none, and so no rows
    size_t count;
    RowMask live;
} BlockView;

// Gives the block room for about `wanted` rows, or fewer. False when memory is short.
bool block_init(VectorBlock *block, const VectorFormat *format, size_t wanted);
void block_clear(VectorBlock *block);

// The vector is finite and within MAX_VECTOR_LENGTH. `scratch` holds `width` floats.
void block_write(VectorBlock *block, const VectorFormat *format, size_t row, const RowKey *key,
                 const void *vector, float *scratch);

// Fills in all but `codes`, which must point to zeroed room.
void query_sketch(QuerySketch *sketch, const VectorFormat *format, const float *query);

// A row can score as well as `score` only if its bound, less its handicap, reaches this.
float query_bar(const QuerySketch *sketch, const VectorFormat *format, float score);

// And only if its nearness reaches this.
float least_nearness(const VectorFormat *format, float score);

void vector_widen(const VectorFormat *format, const void *vector, float *values);

// The dot product, or the squared distance negated: higher is nearer.
double vector_nearness(const VectorFormat *format, const float *query, const void *vector);
