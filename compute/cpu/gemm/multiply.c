// One task: a block of packed rows by some columns of b, through one pass of K.
#include "compute/cpu/gemm/fetch.h"

#include "compute/cpu/tiles.h"

static bool ends_sums(const Task *task) {
    return task->block.k + task->block.depth == task->gemm->problem.weights.depth;
}

// The int8 family starts each pass afresh, and adds it to wider totals at its end.
static bool sums_in_totals(const Gemm *gemm) {
    return gemm->totals && gemm->problem.family != FAMILY_INT8;
}

// Where the microkernel may write a tile's final sums straight into a result; else NULL.
static void *direct_output(const Task *task, size_t row, size_t rows) {
    const Gemm *gemm = task->gemm;
    if (!ends_sums(task) || gemm->totals || task->block.columns % PANEL)
        return NULL;
    const Member *member = gemm_member_at(gemm, row);
    if (!member->product || row + rows > member->end_row)
        return NULL;
    const Epilogue *epilogue = member->epilogue;
    DType dtype = FAMILIES[gemm->problem.family].sum;
    if (!epilogue_only_stores(epilogue) || epilogue->chain.output->dtype != dtype)
        return NULL;
    size_t position =
        (row - member->first_row) * gemm->problem.weights.columns + task->block.column;
    return element_at(epilogue->chain.output->data, dtype, position);
}

// Hands rows of finished sums to the epilogues of their jobs.
static void deliver(const Task *task, size_t row, size_t rows, DType dtype, const uint8_t *sums,
                    size_t stride) {
    size_t columns = task->gemm->problem.weights.columns;
    const Member *member = gemm_member_at(task->gemm, row);
    for (size_t end = row + rows, count; row < end;
         row += count, sums += count * stride, member++) {
        count = size_min(end, member->end_row) - row;
        if (!member->product)
            continue;
        Tile tile = {sums,
                     stride,
                     dtype,
                     row - member->first_row,
                     count,
                     task->block.column,
                     task->block.columns,
                     columns};
        epilogue_apply_tile(member->epilogue, &tile, task->scratch);
    }
}

static uint8_t *add_to_totals(const Task *task, size_t row, size_t rows, const uint8_t *sums) {
    const Gemm *gemm = task->gemm;
    uint8_t *totals =
        gemm->totals + row * gemm->totals_stride + task->block.column * sizeof(int64_t);
    for (size_t i = 0; i < rows; i++) {
        int64_t *total = (int64_t *)(totals + i * gemm->totals_stride);
        const int32_t *sum = (const int32_t *)(sums + i * task->sums_stride);
        for (size_t column = 0; column < task->block.columns; column++)
            total[column] = (gemm->pass.k ? total[column] : 0) + sum[column];
    }
    return totals;
}

// Done before the last depth block, so that the microkernel's own store is final.
static void correct_zero_points(const Task *task, size_t row, Strip *strip) {
    ColumnCorrections columns = {task->scratch->column_sums, task->scratch->column_zeros};
    task->gemm->kernels->pack.correct(strip, task->gemm->corrections + row, columns);
    strip->start = strip->sums;
}

static void expect_epilogue(const Task *task, size_t row, Strip *strip) {
    const Member *member = gemm_member_at(task->gemm, row);
    if (member->product)
        strip->patch_count +=
            epilogue_patches(member->epilogue, row - member->first_row, task->block.column,
                             strip->patches + strip->patch_count, MAX_PATCHES - strip->patch_count);
}

// `row` counts in the band. The strip comes with its weights, rows and prefetching set.
static void multiply_tile(const Task *task, size_t row, Strip *strip) {
    const Gemm *gemm = task->gemm;
    Family family = gemm->problem.family;
    // Sums that no other block needs can all pass through the same few cache lines.
    bool is_kept = task->block.depth < gemm->problem.weights.depth;
    uint8_t *sums = task->sums + (is_kept ? (row - task->row) * task->sums_stride : 0);
    strip->sums = sums;
    strip->start = task->block.k > (sums_in_totals(gemm) ? 0 : gemm->pass.k) ? sums : NULL;
    strip->start_stride = strip->sums_stride = task->sums_stride;
    if (family == FAMILY_INT8 && ends_pass(task))
        correct_zero_points(task, row, strip);
    size_t first = gemm->pass.row + row, rows = strip->row_count;
    void *output = direct_output(task, first, rows);
    if (output) {
        strip->sums = output;
        strip->sums_stride = gemm->problem.weights.columns * family_sum_bytes(family);
    } else if (ends_sums(task) && gemm->blocking.prefetches) {
        expect_epilogue(task, first, strip);
    }
    gemm->blocking.kernel->multiply(strip);
    if (gemm->totals && family == FAMILY_INT8 && ends_pass(task)) {
        const uint8_t *totals = add_to_totals(task, row, rows, sums);
        if (ends_sums(task))
            deliver(task, first, rows, DTYPE_INT64, totals, gemm->totals_stride);
    } else if (ends_sums(task) && !output) {
        deliver(task, first, rows, FAMILIES[family].sum, sums, task->sums_stride);
    }
}

// The band's first row, `k` into the pass.
static const uint8_t *rows_at(const Gemm *gemm, size_t k) {
    const Blocking *blocking = &gemm->blocking;
    if (gemm->own_rows)
        return gemm->own_rows + gemm->pass.row * gemm->row_stride +
               (gemm->pass.k + k) * sizeof(float);
    return gemm->rows + k / blocking->block_depth * gemm->pass.rows * ROW_STRIDE +
           k % blocking->block_depth * blocking->kernel->row_value_bytes;
}

static void multiply_block(const Task *task) {
    const Gemm *gemm = task->gemm;
    const Blocking *blocking = &gemm->blocking;
    size_t tiles = ceil_div(task->rows, blocking->kernel->max_rows),
           k = task->block.k - gemm->pass.k;
    size_t stride = gemm->row_stride;
    Strip strip = {.row_stride = stride, .weights = fetch_weights(task)};
    Prefetch ahead = fetch_ahead(task, &strip.weights, tiles);
    strip.ahead_stride = ahead.panel_stride;
    strip.ahead_step = ahead.line_step;
    const uint8_t *rows = rows_at(gemm, k);
    const uint8_t *next_block =
        rows_at(gemm, ends_pass(task) ? 0 : k + task->block.depth) + task->row * stride;
    // The rows are dealt out evenly, since a very short tile would be a slow one.
    size_t least_rows = task->rows / tiles, longer_tiles = task->rows % tiles, group = 0;
    for (size_t tile = 0, row = task->row; tile < tiles; tile++, row += strip.row_count) {
        strip.rows = rows + row * stride;
        strip.row_count = least_rows + (tile < longer_tiles);
        strip.ahead = ahead.first + group * ahead.group_stride;
        if (++group == ahead.groups) {
            group = 0;
            ahead.first += ahead.part_stride;
        }
        strip.patches[0] =
            (Patch){tile + 1 < tiles ? strip.rows + strip.row_count * stride : next_block, stride};
        strip.patch_count = blocking->prefetches;
        multiply_tile(task, row, &strip);
    }
}

static void multiply_columns(Task *task) {
    const Gemm *gemm = task->gemm;
    WeightsBlock *block = &task->block;
    size_t sum_bytes = family_sum_bytes(gemm->problem.family);
    task->sums = task->scratch->sums;
    task->sums_stride = round_up(block->columns, PANEL) * sum_bytes;
    if (sums_in_totals(gemm)) {
        task->sums = gemm->totals + task->row * gemm->totals_stride + block->column * sum_bytes;
        task->sums_stride = gemm->totals_stride;
    }
    // An empty sum still takes one turn, which makes its zeros and runs the epilogue.
    size_t end = gemm->pass.k + gemm->pass.depth;
    block->k = gemm->pass.k;
    do {
        block->depth = step_depth(gemm, block->k);
        multiply_block(task);
        block->k += block->depth;
    } while (block->k < end);
}

static void run_task(void *context, size_t index, Scratch *scratch) {
    const Gemm *gemm = context;
    Cell cell = grid_cell(&gemm->grid, index);
    Task task = {gemm, scratch, cell.row, cell.rows, cell.end_column, .block.column = cell.column};
    WeightsBlock *block = &task.block;
    size_t next = index + gemm->blocking.threads;
    if (next < gemm->grid.tasks && gemm->problem.weights.matrices == 1)
        task.next = grid_cell(&gemm->grid, next);
    if (gemm->problem.weights.matrices > 1)
        block->matrix = product_matrix(gemm->members[0].product, gemm->pass.row + task.row);
    for (; block->column < task.end_column; block->column += block->columns) {
        block->columns = size_min(gemm->blocking.block_columns, task.end_column - block->column);
        // A ragged last panel cannot be read in place, so it makes a block of its own.
        if (gemm->problem.in_place && block->columns > PANEL)
            block->columns = round_down(block->columns, PANEL);
        multiply_columns(&task);
    }
}

Work gemm_multiplying_work(Gemm *gemm) {
    gemm->grid = grid_make(&gemm->blocking, &gemm->problem, gemm->pass.rows);
    return (Work){run_task, gemm, .count = gemm->grid.tasks, .task_us = gemm->blocking.task_us,
                  .keeps_order = true};
}
