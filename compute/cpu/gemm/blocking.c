// A tile of a stays in L1 while it meets a block of b. That block and the task's sums stay in L2.
#include "compute/cpu/gemm/blocking.h"

#include "compute/base/checked.h"

enum {
    BAND_BYTES_PER_THREAD = 1 << 20,
    MIN_BAND_BYTES = 16 << 20,
    SEGMENTS_PER_BLOCK = CACHE_LINE / sizeof(float),
    // The last tasks are cut into parts, so that the threads finish together.
    TAIL_PARTS = 2,
    TASKS_PER_THREAD = 3,
    PARTS_PER_THREAD = 8,
    // Up to this many rows, reading b takes about as long as multiplying it.
    FEW_ROWS = 48,
    // Rows of b that are read in place at a time. More would crowd the same few cache sets.
    // A lone tile waits on memory alone, which delivers few streams best.
    IN_PLACE_DEPTH = 32,
    LONE_TILE_DEPTH = 8,
    // Fewer would not repay loading and storing the sums.
    LEAST_LINES = 64,
    // A multiple of every line, and of a matrix unit's step of 16 lines of bytes.
    DEPTH_UNIT = 64,
};

// Shorter tasks cost more to hand out and to start than they gain; longer ones delay a slice's end.
static const double SHORT_TASK_US = 12, USUAL_TASK_US = 100, LONG_TASK_US = 3000;

// The size of the fewest equal parts of at most `limit`, as a multiple of `unit`.
static size_t even_part(size_t total, size_t limit, size_t unit) {
    return round_up(ceil_div(size_max(total, 1), size_max(ceil_div(total, limit), 1)), unit);
}

// Widening in registers is paid by every tile, and widening through memory only once.
static void choose_kernel(Blocking *blocking, const Cpu *cpu, const Problem *problem) {
    const Microkernel *family = cpu->kernels->gemm[problem->family];
    PanelFormat format = blocking->format = problem->weights.format;
    bool coded = FORMATS[format].coded;
    if (problem->family == FAMILY_FP32 && !problem->in_place &&
        problem->group_rows > (coded ? 2 * family[format].max_rows : FEW_ROWS))
        blocking->format = FORMAT_FP32;
    else if (problem->family != FAMILY_FP32 && format_has_integer_codes(format) &&
             problem->group_rows > FEW_ROWS &&
             family[FORMAT_Q8].row_value_bytes == family[format].row_value_bytes)
        blocking->format = FORMAT_Q8;
    bool takes_q7 = problem->is_q7 && family[FORMAT_Q7].multiply;
    blocking->row_format = takes_q7 ? FORMAT_Q7 : format;
    blocking->kernel = &family[takes_q7 ? FORMAT_Q7 : blocking->format];
}

static size_t choose_depth(const Blocking *blocking, const Problem *problem) {
    const WeightsSpec *weights = &problem->weights;
    size_t limit = ROW_BYTES / blocking->kernel->row_value_bytes;
    if (problem->family == FAMILY_SCALED)
        limit = size_min(limit, SEGMENTS_PER_BLOCK * weights->segment);
    if (weights->depth > PASS_DEPTH)
        return limit;
    size_t unit = problem->family == FAMILY_FP32 ? PANEL : DEPTH_UNIT;
    return even_part(weights->depth, limit, size_max(weights->segment, unit));
}

static size_t count_tiles(const Blocking *blocking, size_t rows) {
    return ceil_div(rows, blocking->kernel->max_rows);
}

// Whether b is read as the client sent it, a row at a time. Wide and shallow blocks then let
// memory deliver long runs.
static bool streams_rows(const Problem *problem) {
    return !problem->prepacked && !problem->weights.transposed && !problem->weights.segment;
}

void problem_for_single_use(const Cpu *cpu, Problem *problem) {
    WeightsSpec *weights = &problem->weights;
    if (problem->family != FAMILY_FP32 || FORMATS[weights->format].coded)
        return;
    DType dtype = weights->tensor->dtype;
    bool is_small = tensor_bytes(weights->tensor) <= cpu->cache_bytes / 32;
    problem->in_place = streams_rows(problem) && !tensor_is_quantised(weights->tensor) &&
                        dtype == FORMATS[weights->format].dtype &&
                        (problem->group_rows <= FEW_ROWS || (is_small && dtype == DTYPE_FP32));
    // A block that is used once may as well be widened as it is packed.
    if (!problem->in_place)
        weights->format = FORMAT_FP32;
    else if (dtype == DTYPE_BF16)
        weights->format = FORMAT_BF16_ROWS;
}

static size_t choose_step(const Blocking *blocking, const Problem *problem) {
    if (!streams_rows(problem))
        return blocking->block_depth;
    size_t panels = blocking->block_columns / PANEL;
    // Narrow rows lie end to end, and crowd no set.
    if (problem->in_place && problem->weights.columns * sizeof(float) >= ROW_BYTES)
        return count_tiles(blocking, blocking->block_rows) == 1 ? LONE_TILE_DEPTH : IN_PLACE_DEPTH;
    // As many rows as the tiles can prefetch while they work on the block before.
    size_t depth = size_max(count_tiles(blocking, blocking->block_rows) * panels,
                            (size_t)LEAST_LINES * FORMATS[blocking->format].line_depth);
    size_t room =
        MAX_BLOCK_LINES_BYTES / blocking->block_columns * 8 / FORMATS[blocking->format].bits;
    depth = size_min(round_up(depth, DEPTH_UNIT), round_down(room, DEPTH_UNIT));
    return size_min(even_part(blocking->block_depth, depth, DEPTH_UNIT), blocking->block_depth);
}

static double block_us(const Blocking *blocking, const Problem *problem, size_t rows,
                       size_t columns) {
    double depth = (double)size_min(problem->weights.depth, PASS_DEPTH);
    double bytes = depth * FORMATS[problem->weights.format].bits / 8 * (problem->prepacked ? 1 : 2);
    double column_us = 2 * (double)rows * depth / blocking->kernel->operations_per_us +
                       bytes / MEMORY_BYTES_PER_US / 2 + (double)rows * problem->value_us;
    return column_us * (double)columns;
}

static size_t count_tasks(const Blocking *blocking, const Problem *problem, size_t columns) {
    size_t rows = size_min(problem->group_rows, blocking->band_rows);
    return size_mul(ceil_div(blocking->band_rows, problem->group_rows) *
                        ceil_div(rows, blocking->block_rows),
                    ceil_div(problem->weights.columns, columns));
}

// Halves the block along its longer side, which loses the least reuse.
static bool split_block(Blocking *blocking, size_t rows, bool must) {
    bool can_split_rows =
        blocking->block_rows >= size_max(2 * blocking->kernel->max_rows, must ? 0 : FEW_ROWS);
    if (can_split_rows && (blocking->block_rows > 2 * blocking->block_columns ||
                           blocking->block_columns <= WIDEST_TILE))
        blocking->block_rows = even_part(rows, ceil_div(blocking->block_rows, 2), 1);
    else if (blocking->block_columns > WIDEST_TILE)
        blocking->block_columns = round_up(blocking->block_columns / 2, WIDEST_TILE);
    else
        return false;
    return true;
}

// Every stripe reads all of b, and every thread of a stripe all of its rows. But a thread that has
// rows to itself finds them in its cache at the next node, which is worth some more reading of b.
static size_t choose_stripes(const Blocking *blocking, const Problem *problem, size_t rows) {
    // Each stripe also widens b for itself, so b counts as the kernel reads it.
    double b_bytes = FORMATS[blocking->format].bits / 8.0;
    double a_bytes = (double)blocking->kernel->row_value_bytes;
    double rows_that_hide_b =
        2 * b_bytes * blocking->kernel->operations_per_us / MEMORY_BYTES_PER_US;
    size_t best = 1, most = problem->group_rows < problem->rows && rows == problem->group_rows
                                ? 1
                                : size_min(blocking->threads, rows / blocking->kernel->max_rows);
    for (size_t stripes = 2; stripes <= most; stripes++) {
        if (blocking->threads % stripes)
            continue;
        bool reads_less = (double)(stripes * best * problem->weights.columns) * b_bytes <
                          (double)(blocking->threads * rows) * a_bytes;
        if (reads_less ||
            (problem->prepacked && (double)rows >= rows_that_hide_b * (double)stripes))
            best = stripes;
    }
    return best;
}

static void choose_blocks(Blocking *blocking, const Cpu *cpu, const Problem *problem) {
    size_t rows = size_min(problem->group_rows, blocking->band_rows);
    blocking->stripes = choose_stripes(blocking, problem, rows);
    size_t columns = size_clamp(cpu->cache_bytes / 4 / ROW_BYTES / WIDEST_TILE, 1, 4) * WIDEST_TILE;
    size_t wanted_tasks = TASKS_PER_THREAD * cpu->threads;
    bool few_rows = rows <= FEW_ROWS;
    if (few_rows && problem->prepacked) {
        columns = WIDEST_TILE; // memory delivers a few long streams best
    } else if (few_rows && streams_rows(problem)) {
        // The sums of more than a tile of rows would fall out of L1 at the full width.
        bool is_lone = count_tiles(blocking, rows) == 1 || problem->family == FAMILY_INT8;
        columns = MAX_BLOCK_COLUMNS / (is_lone ? 1 : 2) * sizeof(float) /
                  family_sum_bytes(problem->family);
        wanted_tasks = 2 * cpu->threads;
        blocking->tail_parts = 1;
    }
    size_t sums_bytes = size_min(cpu->cache_bytes / 4, SUMS_BYTES);
    size_t max_rows = sums_bytes / columns / family_sum_bytes(problem->family);
    rows = ceil_div(rows, blocking->stripes);
    blocking->block_rows = even_part(rows, max_rows, 1);
    blocking->block_columns = size_min(even_part(problem->weights.columns, columns, WIDEST_TILE),
                                       round_up(problem->weights.columns, PANEL));
    for (;;) {
        double us = block_us(blocking, problem, blocking->block_rows, blocking->block_columns);
        size_t tasks = count_tasks(blocking, problem, blocking->block_columns);
        size_t parts = size_clamp(blocking->block_columns / WIDEST_TILE, 1, TAIL_PARTS);
        bool too_few = cpu->threads > 1 && us > 2 * SHORT_TASK_US &&
                       (tasks < wanted_tasks || tasks * parts < PARTS_PER_THREAD * cpu->threads);
        if (!(too_few || us > LONG_TASK_US) ||
            !split_block(blocking, rows, tasks < cpu->threads || us > LONG_TASK_US))
            return;
    }
}

Blocking blocking_choose(const Cpu *cpu, const Problem *problem) {
    Blocking blocking = {.threads = cpu->threads, .tail_parts = cpu->threads == 1 ? 1 : TAIL_PARTS};
    choose_kernel(&blocking, cpu, problem);
    blocking.block_depth = choose_depth(&blocking, problem);

    size_t blocks = ceil_div(size_min(problem->weights.depth, PASS_DEPTH), blocking.block_depth);
    size_t band_bytes = size_max(MIN_BAND_BYTES, cpu->threads * BAND_BYTES_PER_THREAD);
    size_t band_rows = band_bytes / ROW_STRIDE / size_max(blocks, 1);
    // A band is whole groups, or a part of one.
    blocking.band_rows = band_rows < problem->group_rows
                             ? even_part(problem->group_rows, band_rows, 1)
                             : size_min(round_down(band_rows, problem->group_rows), problem->rows);
    choose_blocks(&blocking, cpu, problem);
    blocking.step_depth = choose_step(&blocking, problem);

    double us = block_us(&blocking, problem, blocking.block_rows, blocking.block_columns);
    size_t share =
        count_tasks(&blocking, problem, blocking.block_columns) / PARTS_PER_THREAD / cpu->threads;
    size_t task_blocks =
        size_clamp(share, (size_t)(SHORT_TASK_US / us), (size_t)(USUAL_TASK_US / us));
    blocking.task_columns = size_max(task_blocks, 1) * blocking.block_columns;
    blocking.task_us = block_us(&blocking, problem, blocking.block_rows,
                                size_min(blocking.task_columns, problem->weights.columns));
    size_t parts =
        size_min(blocking.task_columns / WIDEST_TILE, (size_t)(blocking.task_us / SHORT_TASK_US));
    blocking.tail_parts = size_clamp(parts, 1, blocking.tail_parts);
    size_t row_bytes = (problem->weights.depth + problem->weights.columns) * sizeof(float);
    blocking.prefetches =
        problem->rows > FEW_ROWS && size_mul(problem->rows, row_bytes) > cpu->cache_bytes / 8;
    return blocking;
}
