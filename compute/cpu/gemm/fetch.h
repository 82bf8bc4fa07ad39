// Brings a task's current block of b within a microkernel's reach, and the next one into cache.
#pragma once

#include "compute/base/checked.h"
#include "compute/cpu/gemm/state.h"

typedef struct {
    const Gemm *gemm;
    Scratch *scratch;
    size_t row, rows; // in the band
    size_t end_column;
    Cell next; // what this thread is likely to take after it; it may have no columns
    WeightsBlock block;
    uint8_t *sums; // of the block's first row
    size_t sums_stride;
} Task;

static inline bool ends_pass(const Task *task) {
    const Pass *pass = &task->gemm->pass;
    return task->block.k + task->block.depth == pass->k + pass->depth;
}

// Of the block of b that starts at `k`. It never reaches past a depth block of a.
static inline size_t step_depth(const Gemm *gemm, size_t k) {
    size_t done = k - gemm->pass.k, block_depth = gemm->blocking.block_depth;
    return size_min(size_min(gemm->blocking.step_depth, block_depth - done % block_depth),
                    gemm->pass.depth - done);
}

// For the int8 family, the last block of a pass also leaves its columns' corrections in the
// scratch.
Panels fetch_weights(const Task *task);

// Shares the next block out among the tiles, whose microkernels prefetch it as they run.
typedef struct {
    const uint8_t *first;
    size_t panel_stride, line_step;
    size_t groups, group_stride, part_stride; // tile i takes part i / groups of group i % groups
} Prefetch;

Prefetch fetch_ahead(const Task *task, const Panels *panels, size_t tiles);
