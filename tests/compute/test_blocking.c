// The planner, for machines and shapes that the other tests cannot afford.
#include "tests/compute/tensors.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "compute/cpu/gemm/grid.h"
#include "compute/cpu/isas.h"

static const size_t THREADS[] = {1, 2, 8, 64, 192};

typedef struct {
    Family family;
    PanelFormat format;
    size_t segment;
} Kind;

static const Kind KINDS[] = {
    {FAMILY_FP32, FORMAT_FP32, 0},   {FAMILY_FP32, FORMAT_FP16, 0},
    {FAMILY_FP32, FORMAT_Q8, 0},     {FAMILY_FP32, FORMAT_Q4, 16},
    {FAMILY_FP64, FORMAT_FP64, 0},   {FAMILY_INT8, FORMAT_Q8, 0},
    {FAMILY_INT8, FORMAT_Q2, 0},     {FAMILY_SCALED, FORMAT_Q4, 32},
    {FAMILY_SCALED, FORMAT_Q2, 256}, {FAMILY_SCALED, FORMAT_Q8, 16},
    {FAMILY_INT64, FORMAT_INT64, 0},
};

static const Kernels *any_kernels(Random *random) {
    size_t count = 1; // the first is there on any CPU
    while (isa_table()[count].is_supported)
        count++;
    const Isa *isa = &isa_table()[random_below(random, count)];
    return isa_kernels(isa->is_supported() ? isa : isa_table());
}

static size_t any_size(Random *random, unsigned max_bits) {
    return 1 + random_below(random, (size_t)1 << random_below(random, max_bits + 1));
}

static Problem any_problem(Random *random, Tensor *weights) {
    Kind kind = KINDS[random_below(random, COUNT_OF(KINDS))];
    size_t rows = any_size(random, 14);
    *weights = (Tensor){.dtype = FORMATS[kind.format].dtype};
    return (Problem){.family = kind.family,
                     .weights = {.tensor = weights,
                                 .transposed = random_below(random, 2),
                                 .matrices = 1,
                                 .columns = any_size(random, 20),
                                 .depth = any_size(random, 16),
                                 .format = kind.format,
                                 .segment = kind.segment},
                     .prepacked = random_below(random, 2),
                     .rows = rows,
                     .group_rows = rows};
}

static void assert_fits_scratch(const Blocking *blocking, const Problem *problem) {
    WeightsSource source = {.spec = problem->weights};
    source.scale_varies = source.zero_varies = problem->weights.segment;
    size_t panels = blocking->block_columns / PANEL;
    ck_assert(blocking->block_columns % PANEL == 0 && blocking->block_columns <= MAX_BLOCK_COLUMNS);
    ck_assert(blocking->block_rows * blocking->block_columns * family_sum_bytes(problem->family) <=
              SUMS_BYTES);
    ck_assert(blocking->block_depth * blocking->kernel->row_value_bytes <= ROW_BYTES);
    ck_assert(problem->prepacked ||
              panel_store_layout(&source, blocking->step_depth).stride * panels <= BLOCK_BYTES);
    ck_assert(blocking->format == problem->weights.format ||
              (blocking->step_depth + PANEL) / FORMATS[blocking->format].line_depth * CACHE_LINE *
                      panels <=
                  BLOCK_BYTES);
}

START_TEST(blocks_fit_the_scratch_and_tasks_fill_the_threads) {
    Random random = {_i};
    for (int turn = 0; turn < 4000; turn++) {
        Cpu cpu = {any_kernels(&random), THREADS[_i],
                   (size_t)(256 << 10) << random_below(&random, 4)};
        Tensor weights;
        Problem problem = any_problem(&random, &weights);
        Blocking blocking = blocking_choose(&cpu, &problem);
        assert_fits_scratch(&blocking, &problem);

        size_t tasks = ceil_div(blocking.band_rows, blocking.block_rows) *
                       ceil_div(problem.weights.columns, blocking.task_columns);
        // Too few tasks are excused only where they are short, or as small as a tile.
        bool is_least = blocking.block_rows < 2 * blocking.kernel->max_rows &&
                        blocking.task_columns <= 4 * PANEL;
        if (tasks < cpu.threads && blocking.task_us > 50 && !is_least)
            ck_abort_msg("%zu x %zu x %zu: %zu tasks of %.0f us for %zu threads", problem.rows,
                         problem.weights.columns, problem.weights.depth, tasks, blocking.task_us,
                         cpu.threads);
        ck_assert(blocking.task_us <= 3000 || is_least);
    }
}
END_TEST

START_TEST(the_grid_covers_each_sum_once) {
    Random random = {_i};
    for (int turn = 0; turn < 300; turn++) {
        Cpu cpu = {any_kernels(&random), THREADS[_i], 1 << 20};
        Tensor weights;
        Problem problem = any_problem(&random, &weights);
        problem.weights.columns = any_size(&random, 12);
        problem.group_rows = any_size(&random, 9);
        problem.rows = problem.group_rows * any_size(&random, 2);
        Blocking blocking = blocking_choose(&cpu, &problem);
        Grid grid = grid_make(&blocking, &problem, blocking.band_rows);
        size_t panels = ceil_div(problem.weights.columns, PANEL), covered = 0;
        uint8_t *seen = calloc(blocking.band_rows, panels);
        for (size_t task = 0; task < grid.tasks; task++) {
            Cell cell = grid_cell(&grid, task);
            for (size_t row = cell.row; row < cell.row + cell.rows; row++)
                for (size_t column = cell.column; column < cell.end_column; column += PANEL)
                    covered += ++seen[row * panels + column / PANEL];
        }
        ck_assert_uint_eq(covered, blocking.band_rows * panels);
        ck_assert_ptr_null(memchr(seen, 0, blocking.band_rows * panels));
        free(seen);
    }
}
END_TEST

// What one thread does if none helps another: its sums, and the rows and columns that it reads.
typedef struct {
    size_t sums, lines;
} Load;

static Load load_of(const Grid *grid, size_t rows, size_t thread) {
    uint8_t *seen = calloc(rows + grid->columns, 1);
    Load load = {0};
    for (size_t task = thread; task < grid->tasks; task += grid->blocking->threads) {
        Cell cell = grid_cell(grid, task);
        if (cell.column >= cell.end_column)
            continue;
        load.sums += cell.rows * (cell.end_column - cell.column);
        memset(seen + cell.row, 1, cell.rows);
        memset(seen + rows + cell.column, 1, cell.end_column - cell.column);
    }
    for (size_t i = 0; i < rows + grid->columns; i++)
        load.lines += seen[i];
    free(seen);
    return load;
}

// The last kernel has the tile and the pace of a matrix unit.
START_TEST(many_threads_share_a_product_evenly_and_read_little) {
    const size_t shapes[][3] = {{2048, 2048, 2048}, {1, 16384, 4096},  {16, 4096, 4096},
                                {4000, 64, 512},    {777, 5003, 1999}, {32, 100000, 384},
                                {1024, 1024, 1024}, {128, 3072, 768},  {512, 768, 3072}};
    const Microkernel paces[] = {
        {.max_rows = 6, .row_value_bytes = 2, .operations_per_us = 280000},
        {.max_rows = 32, .row_value_bytes = 2, .operations_per_us = 1.1e6}};
    for (size_t i = 0; i < COUNT_OF(shapes) * COUNT_OF(paces); i++) {
        const size_t *shape = shapes[i / COUNT_OF(paces)];
        Kernels kernels = {.gemm[FAMILY_BF16][FORMAT_BF16] = paces[i % COUNT_OF(paces)]};
        Tensor weights = {.dtype = DTYPE_BF16};
        Cpu cpu = {&kernels, _i ? 64 : 16, 2 << 20};
        Problem problem = {FAMILY_BF16,
                           {&weights, true, 1, shape[1], shape[2], FORMAT_BF16, 0},
                           .prepacked = true,
                           .rows = shape[0],
                           .group_rows = shape[0]};
        Blocking blocking = blocking_choose(&cpu, &problem);
        Grid grid = grid_make(&blocking, &problem, blocking.band_rows);
        double rows = (double)blocking.band_rows, columns = (double)shape[1];
        double share = rows * columns / (double)cpu.threads, most_sums = 0, lines = 0;
        for (size_t thread = 0; thread < cpu.threads; thread++) {
            Load load = load_of(&grid, blocking.band_rows, thread);
            most_sums = fmax(most_sums, (double)load.sums);
            lines += (double)load.lines / (double)cpu.threads;
        }
        // A square reads least, as far as the product has one.
        double side = fmin(sqrt(share), fmin(rows, columns)), least_lines = side + share / side;
        ck_assert_msg(share / most_sums >= 0.75 && lines / least_lines <= 2.2,
                      "%zu x %zu x %zu: a balance of %.2f, and %.2f times the least reading",
                      shape[0], shape[1], shape[2], share / most_sums, lines / least_lines);
    }
}
END_TEST

SUITE(blocking) {
    tcase_add_loop_test(tests, blocks_fit_the_scratch_and_tasks_fill_the_threads, 0,
                        COUNT_OF(THREADS));
    tcase_add_loop_test(tests, the_grid_covers_each_sum_once, 0, COUNT_OF(THREADS));
    tcase_add_loop_test(tests, many_threads_share_a_product_evenly_and_read_little, 0, 2);
}
