// What the host and the kernels of this device agree on, besides the headers of compute/gpu/.
#pragma once

#include "compute/gpu/kernels.h"

// Macros, since the kernels' preprocessor tests them.
#define FAMILY_FLOATS 0
#define FAMILY_DOUBLES 1
#define FAMILY_BYTES 2
#define FAMILY_LONGS 3

#define BODY_PORTABLE 0
#define BODY_INTEL 1        // the matrix instructions as specified, with codes widened to bytes
#define BODY_INTEL_NARROW 2 // and with their own operands of 4 and 2 bits

enum {
    HEAP_COUNT = 16,
    HEAP_SHIFT = 48,
    GROUP_SIZE = 64, // of every kernel but the products'

    // The portable body: teams for few rows, and a square of work items for a tile.
    TEAMS_SIZE = 128,
    TEAM_COLUMNS = 4,
    FEW_ROWS = 4,
    TILE_SIDE = 16,

    // Intel's bodies.
    BAND_ROWS = 8,
    TILED_BANDS = 2,

    CHUNK = 32, // of K. Codes are multiplied as they are if a block is whole chunks.
};

// Shuffled codes are unsigned, lowest bits first, and padded to whole chunks:
//
//   | column 0: k0 k1 ... | column 1: ... | ... | column 0: scale zero, scale zero ... | ...
//     `column_words` each                         two floats for each of `blocks`
typedef struct {
    size_t columns, depth, block, blocks, column_words;
    unsigned bits;
} CodesLayout;

typedef struct {
    CodesLayout layout;
    DType dtype;
    ON_GPU(const void) shuffled;
    GpuStrided values, scales, zero_points; // to shuffle
    GpuRows out;                            // to expand
} CodesWork;

// A row that is rounded to int8, padded with zeros to whole chunks:
//
//   | codes ... | a float with the sum of each chunk ... | a float with the scale |
typedef struct {
    size_t chunks, row_bytes;
} QuantisedLayout;

typedef struct {
    QuantisedLayout layout;
    GpuRows rows;
    size_t count;
    ON_GPU(void) quantised;
} RowsWork;

// A score in its turn. The top bits of `column` say whether it is NaN, or is filtered out.
typedef struct {
    uint64_t key, column;
} Ranked;

// Of `rows` rows of a top_k, from `first` on.
typedef struct {
    GpuTopK top;
    size_t first, rows;
    ON_GPU(void) is_excluded; // a byte for each column
    ON_GPU(Ranked) lists;
    ON_GPU(Ranked) merged;
} Ranking;

// A GpuProduct as a kernel's parameter. Offsets within heaps, and the strides of a and b, are
// bytes.
typedef struct {
    uint64_t a_offset, b_offset, out_offset, bias_offset, other_offset;
    uint64_t a_stride, b_stride, b_step, other_stride;
    uint64_t rows, columns, depth;
    uint32_t block, blocks, team;
    int a_dtype, b_dtype, out_dtype, bias_dtype; // the last is DTYPE_NONE without a bias
    int activation, other_op;                    // 0 for none
} ProductLaunch;
