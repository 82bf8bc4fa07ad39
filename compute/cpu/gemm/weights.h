// Packs b into panels: a block at a time for one use, or whole and for good if it is stored.
#pragma once

#include "compute/cpu/read.h"

// K is summed in passes of this depth. A pass of bytes fits int32, and makes a task of bounded
// length.
enum { PASS_DEPTH = 32768 };

// Memory for panels. Each holds its lines, and in Q formats then its scales, zeros and column sums.
typedef struct {
    uint8_t *bytes;
    size_t stride;
    size_t scales, zeros, sums; // offsets in a panel; one line for each segment, or each pass
    size_t scale_step, zero_step;
} PanelStore;

// Reads b for packing.
typedef struct {
    const Kernels *kernels;
    WeightsSpec spec;
    TensorReader values;
    View scales, zeros; // Q formats: over [matrix][segment][column]
    size_t segments;
    bool scale_varies, zero_varies;
} WeightsSource;

void weights_source_init(WeightsSource *source, const Kernels *kernels, const WeightsSpec *spec);

// The layout of panels of `depth`, without memory.
PanelStore panel_store_layout(const WeightsSource *source, size_t depth);

// A part of one matrix of b. `column` is a multiple of 16, and `k` of 16 and of the segment.
typedef struct {
    size_t matrix, column, columns, k, depth;
} WeightsBlock;

// The block in `store`, whose panel `panel` starts with the block's first column at depth `k`.
Panels panel_store_block(const PanelStore *store, const WeightsSpec *spec, size_t panel, size_t k,
                         const WeightsBlock *block);

// Fills `panels`. The block has at most MAX_BLOCK_COLUMNS columns. A scale or zero that holds for
// all of K is written only `with_constants`.
void weights_pack(const WeightsSource *source, const WeightsBlock *block, const Panels *panels,
                  bool with_constants, Scratch *scratch);
