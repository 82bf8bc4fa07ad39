// Turns the number of a task into its rows and columns.
#include "compute/cpu/gemm/grid.h"

#include "compute/base/checked.h"

Grid grid_make(const Blocking *blocking, const Problem *problem, size_t band_rows) {
    Grid grid = {blocking, problem->weights.columns,
                 .group_rows = size_min(problem->group_rows, band_rows)};
    grid.column_cells = ceil_div(grid.columns, blocking->task_columns);
    grid.group_blocks = ceil_div(grid.group_rows, blocking->block_rows);
    grid.row_blocks = band_rows / grid.group_rows * grid.group_blocks;
    grid.stripe_blocks = ceil_div(grid.group_blocks, blocking->stripes);
    grid.cells = size_mul(grid.row_blocks, grid.column_cells);
    grid.whole_tasks = grid.cells - size_min(grid.cells, blocking->threads);
    grid.tasks = grid.whole_tasks + (grid.cells - grid.whole_tasks) * blocking->tail_parts;
    return grid;
}

Cell grid_cell(const Grid *grid, size_t task) {
    const Blocking *blocking = grid->blocking;
    size_t from = 0, to = blocking->task_columns;
    if (task >= grid->whole_tasks && blocking->tail_parts > 1) {
        size_t tail = grid->cells - grid->whole_tasks, past = task - grid->whole_tasks;
        size_t width = round_up(ceil_div(to, blocking->tail_parts), WIDEST_TILE);
        task = grid->whole_tasks + past % tail;
        from = past / tail * width;
        to = size_min(to, from + width);
    }
    size_t cell = deal(task, grid->cells, blocking->threads);
    size_t stripe_cells = grid->stripe_blocks * grid->column_cells;
    size_t first_block = cell / stripe_cells * grid->stripe_blocks, in_stripe = cell % stripe_cells;
    size_t blocks = size_min(grid->stripe_blocks, grid->row_blocks - first_block);
    size_t block = first_block + in_stripe % blocks;
    size_t column = in_stripe / blocks * blocking->task_columns;
    size_t in_group = block % grid->group_blocks * blocking->block_rows;
    return (Cell){block / grid->group_blocks * grid->group_rows + in_group,
                  size_min(blocking->block_rows, grid->group_rows - in_group), column + from,
                  size_min(grid->columns, column + to)};
}
