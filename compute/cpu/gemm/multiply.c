// One task: a block of packed rows by some columns of b, through one pass of K.
#include "compute/cpu/gemm/state.h"

#include "compute/checked.h"

typedef struct {
    const Gemm *gemm;
    Scratch *scratch;
    size_t row, rows; // in the band
    size_t end_column;
    WeightsBlock block;
    uint8_t *sums; // of the block's first row
    size_t sums_stride;
} Task;

static bool ends_pass(const Task *task) {
    const Pass *pass = &task->gemm->pass;
    return task->block.k + task->block.depth == pass->k + pass->depth;
}

static bool ends_sums(const Task *task) {
    return task->block.k + task->block.depth == task->gemm->problem.weights.depth;
}

// The int8 family starts each pass afresh, and adds it to wider totals at its end.
static bool sums_in_totals(const Gemm *gemm) {
    return gemm->totals && gemm->problem.family != FAMILY_INT8;
}

static void gather_corrections(const Task *task, const Panels *panels, const uint8_t *sums) {
    int32_t bias = task->gemm->plan.kernel->code_bias;
    int32_t depth = (int32_t)task->gemm->pass.depth;
    for (size_t panel = 0; panel < panels->count; panel++) {
        const int32_t *restrict panel_sums = (const int32_t *)(sums + panel * panels->stride);
        const float *restrict zeros = (const float *)(panels->zeros + panel * panels->stride);
        for (size_t i = 0; i < PANEL; i++) {
            task->scratch->column_sums[panel * PANEL + i] = panel_sums[i] - bias * depth;
            task->scratch->column_zeros[panel * PANEL + i] = (int32_t)zeros[i] - bias;
        }
    }
}

static Panels fetch_weights(const Task *task) {
    const Gemm *gemm = task->gemm;
    bool corrects = gemm->problem.family == FAMILY_INT8;
    Panels panels;
    uint8_t *column_sums;
    if (gemm->packed) {
        panels = packed_weights_block(gemm->packed, &task->block);
        column_sums = packed_weights_sums(gemm->packed, &task->block);
    } else {
        PanelStore store = gemm->block_layout;
        store.bytes = task->scratch->packed;
        panels = panel_store_block(&store, &gemm->source.spec, 0, 0, &task->block);
        column_sums = store.bytes + store.sums;
        bool starts = task->block.k == gemm->pass.k;
        weights_pack(&gemm->source, &task->block, &panels, starts, task->scratch);
        if (corrects)
            weights_sum_columns(&gemm->source, &panels, column_sums, starts);
    }
    if (corrects && ends_pass(task))
        gather_corrections(task, &panels, column_sums);
    return panels;
}

static Panels expand_weights(const Task *task, const Panels *panels) {
    Format format = task->gemm->problem.weights.format;
    size_t lines = panels->line_count * FORMATS[format].line_depth;
    uint8_t *out = task->scratch->expanded;
    Panels wide = {.lines = out,
                   .stride = lines * CACHE_LINE | CACHE_LINE,
                   .count = panels->count,
                   .line_count = lines,
                   .scales = out,
                   .zeros = out};
    task->gemm->kernels->expand(format, out, wide.stride, panels);
    return wide;
}

// The stored lines that this task reads after the block; or lines at hand, if there are none.
static const uint8_t *next_lines(const Task *task, const Panels *panels) {
    const Gemm *gemm = task->gemm;
    if (!gemm->packed)
        return panels->lines;
    WeightsBlock next = task->block;
    next.k += next.depth;
    if (ends_pass(task)) {
        next.k = gemm->pass.k;
        next.column += next.columns;
    }
    return next.column < task->end_column ? packed_weights_block(gemm->packed, &next).lines
                                          : panels->lines;
}

// Where the microkernel may write a tile's final sums straight into a result; else NULL.
static void *direct_output(const Task *task, size_t row, size_t rows) {
    const Gemm *gemm = task->gemm;
    if (!ends_sums(task) || gemm->totals || task->block.columns % PANEL)
        return NULL;
    const Member *member = gemm_member_at(gemm, row);
    if (!member->product || row + rows > member->end_row)
        return NULL;
    const Epilogue *epilogue = member->product->epilogue;
    DType dtype = FAMILIES[gemm->problem.family].sum;
    if (!epilogue_only_stores(epilogue) || epilogue->output->dtype != dtype)
        return NULL;
    size_t position =
        (row - member->first_row) * gemm->problem.weights.columns + task->block.column;
    return element_at(epilogue->output->data, dtype, position);
}

// Hands rows of finished sums to the epilogues of their jobs.
static void deliver(const Task *task, size_t row, size_t rows, DType dtype, const uint8_t *sums,
                    size_t stride) {
    size_t columns = task->gemm->problem.weights.columns;
    bool contiguous = task->block.columns == columns && stride == dtype_bytes(dtype, columns);
    const Member *member = gemm_member_at(task->gemm, row);
    for (size_t end = row + rows, count; row < end; row += count, sums += count * stride) {
        member += row == member->end_row;
        count = contiguous ? size_min(end, member->end_row) - row : 1;
        if (member->product)
            epilogue_apply(member->product->epilogue,
                           (row - member->first_row) * columns + task->block.column,
                           count * task->block.columns, dtype, sums, task->scratch);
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
    for (size_t i = 0; i < strip->row_count; i++) {
        RowCorrection correction = task->gemm->corrections[row + i];
        int32_t *sums = (int32_t *)((uint8_t *)strip->sums + i * task->sums_stride);
        task->gemm->kernels->pack.correct(
            sums, strip->start ? sums : NULL, strip->weights.count * PANEL, correction.zero,
            task->scratch->column_sums, correction.term, task->scratch->column_zeros);
    }
    strip->start = strip->sums;
}

// `row` counts in the band. The strip comes with its weights, rows and prefetching set.
static void multiply_tile(const Task *task, size_t row, Strip *strip) {
    const Gemm *gemm = task->gemm;
    Family family = gemm->problem.family;
    uint8_t *sums = task->sums + (row - task->row) * task->sums_stride;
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
    }
    gemm->plan.kernel->multiply(strip);
    if (gemm->totals && family == FAMILY_INT8 && ends_pass(task)) {
        const uint8_t *totals = add_to_totals(task, row, rows, sums);
        if (ends_sums(task))
            deliver(task, first, rows, DTYPE_INT64, totals, gemm->totals_stride);
    } else if (ends_sums(task) && !output) {
        deliver(task, first, rows, FAMILIES[family].sum, sums, task->sums_stride);
    }
}

static void multiply_block(const Task *task) {
    const Gemm *gemm = task->gemm;
    Panels panels = fetch_weights(task);
    size_t tiles = ceil_div(task->rows, gemm->plan.kernel->max_rows);
    // Each tile prefetches its share of the next block, so that memory is never idle.
    size_t share = panels.line_count * line_bytes(gemm->problem.weights.format) / tiles;
    Strip strip = {.weights = gemm->plan.expands ? expand_weights(task, &panels) : panels,
                   .ahead = next_lines(task, &panels),
                   .ahead_stride = panels.stride};
    strip.ahead_step = ceil_div(share, size_max(strip.weights.line_count, 1));
    size_t depth_block = (task->block.k - gemm->pass.k) / gemm->plan.block_depth;
    for (size_t row = task->row; tiles > 0; tiles--, row += strip.row_count, strip.ahead += share) {
        strip.rows = gemm->rows + (depth_block * gemm->pass.rows + row) * ROW_STRIDE;
        strip.row_count = ceil_div(task->row + task->rows - row, tiles);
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
        block->depth = size_min(gemm->plan.block_depth, end - block->k);
        multiply_block(task);
        block->k += block->depth;
    } while (block->k < end);
}

typedef struct {
    size_t group_rows, group_blocks, row_blocks;
} Grid;

static Grid grid_of(const Gemm *gemm) {
    size_t group_rows = size_min(gemm->problem.group_rows, gemm->pass.rows);
    size_t group_blocks = ceil_div(group_rows, gemm->plan.block_rows);
    return (Grid){group_rows, group_blocks, gemm->pass.rows / group_rows * group_blocks};
}

// Neighbouring tasks share columns, so b comes from memory once and then from the shared cache.
static void run_task(void *context, size_t index, Scratch *scratch) {
    const Gemm *gemm = context;
    const Plan *plan = &gemm->plan;
    Grid grid = grid_of(gemm);
    size_t row_block = index % grid.row_blocks,
           column = index / grid.row_blocks * plan->task_columns;
    size_t in_group = row_block % grid.group_blocks * plan->block_rows;
    Task task = {.gemm = gemm,
                 .scratch = scratch,
                 .row = row_block / grid.group_blocks * grid.group_rows + in_group,
                 .rows = size_min(plan->block_rows, grid.group_rows - in_group),
                 .end_column =
                     size_min(gemm->problem.weights.columns, column + plan->task_columns)};
    if (gemm->problem.weights.matrices > 1)
        task.block.matrix = product_matrix(gemm->members[0].product, gemm->pass.row + task.row);
    for (; column < task.end_column; column += plan->block_columns) {
        task.block.column = column;
        task.block.columns = size_min(plan->block_columns, task.end_column - column);
        multiply_columns(&task);
    }
}

Work gemm_multiplying_work(Gemm *gemm) {
    size_t column_parts = ceil_div(gemm->problem.weights.columns, gemm->plan.task_columns);
    return (Work){run_task, gemm, .count = size_mul(grid_of(gemm).row_blocks, column_parts),
                  .task_us = gemm->plan.task_us};
}
