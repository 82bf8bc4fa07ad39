// How a band's blocks are numbered as tasks.
//
// Cells go by stripe of rows, then by columns, and then by rows again, so that neighbours share a
// block of b. Each thread is dealt a run of them. The last of every run is cut into parts, so that
// the threads finish together.
#pragma once

#include "compute/cpu/gemm/blocking.h"

typedef struct {
    const Blocking *blocking;
    size_t columns, column_cells;
    size_t group_rows, group_blocks; // the band's rows that meet one matrix of b, and their blocks
    size_t row_blocks, stripe_blocks;
    size_t cells, whole_tasks, tasks;
} Grid;

Grid grid_make(const Blocking *blocking, const Problem *problem, size_t band_rows);

// Rows count within the band. A part may have no columns.
typedef struct {
    size_t row, rows;
    size_t column, end_column;
} Cell;

Cell grid_cell(const Grid *grid, size_t task);
