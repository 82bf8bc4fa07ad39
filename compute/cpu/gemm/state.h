// A GEMM under way, shared by gemm.c, which orders its passes, and multiply.c, which runs them.
#pragma once

#include "compute/cpu/gemm/blocking.h"
#include "compute/cpu/gemm/cache.h"
#include "compute/cpu/gemm/gemm.h"

typedef struct {
    const Product *product; // NULL once dropped
    const Epilogue *epilogue;
    size_t first_row, end_row;
} Member;

// A band of rows, for one stretch of K.
typedef struct {
    size_t row, rows;
    size_t k, depth;
} Pass;

// How a pass falls into tasks.
typedef struct {
    size_t group_rows, group_blocks; // the band's rows that meet one matrix of b, and their blocks
    size_t row_blocks;
    size_t whole_tasks, tasks; // the rest are parts: see Blocking.tail_parts
} Grid;

struct Gemm {
    const Kernels *kernels;
    Problem problem;
    Blocking blocking;
    PackedWeights *packed; // or NULL, and then blocks are packed from `source`
    WeightsSource source;
    PanelStore block_layout;

    Pass pass;
    Grid grid;
    bool multiplying; // the pass's rows are packed
    Work work;
    uint8_t *rows;              // [depth block][row of the band]
    RowCorrection *corrections; // for each row of the band
    uint8_t *totals;            // the band's sums between passes, if there are several
    size_t totals_stride;

    size_t member_count, members_left;
    Member members[];
};

const Member *gemm_member_at(const Gemm *gemm, size_t row);

// Multiplies the packed rows of gemm->pass.
Work gemm_multiplying_work(Gemm *gemm);
