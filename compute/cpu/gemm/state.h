// A GEMM under way, shared by gemm.c, which orders its passes, and multiply.c, which runs them.
#pragma once

#include "compute/cpu/gemm/cache.h"
#include "compute/cpu/gemm/gemm.h"
#include "compute/cpu/gemm/grid.h"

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
    const uint8_t *own_rows; // a itself, if it is read in place
    size_t row_stride;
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
