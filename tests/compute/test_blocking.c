// The planner, for machines and shapes that the other tests cannot afford.
#include "tests/compute/tensors.h"

#include "compute/cpu/gemm/blocking.h"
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

START_TEST(a_large_product_keeps_64_threads_evenly_busy) {
    const size_t shapes[][3] = {{2048, 2048, 2048}, {1, 16384, 4096},  {16, 4096, 4096},
                                {100000, 64, 512},  {777, 5003, 1999}, {32, 1000000, 384}};
    const size_t *shape = shapes[_i];
    Tensor weights = {.dtype = DTYPE_FP16};
    Cpu cpu = {isa_kernels(isa_table()), 64, 1 << 20};
    Problem problem = {FAMILY_FP32,
                       {&weights, true, 1, shape[1], shape[2], FORMAT_FP16, 0},
                       .prepacked = true,
                       .rows = shape[0],
                       .group_rows = shape[0]};
    Blocking blocking = blocking_choose(&cpu, &problem);
    size_t tasks = ceil_div(blocking.band_rows, blocking.block_rows) *
                   ceil_div(shape[1], blocking.task_columns);
    size_t parts = tasks * blocking.tail_parts;
    ck_assert_double_ge((double)parts / (double)round_up(parts, cpu.threads), 0.85);
}
END_TEST

SUITE(blocking) {
    tcase_add_loop_test(tests, blocks_fit_the_scratch_and_tasks_fill_the_threads, 0,
                        COUNT_OF(THREADS));
    tcase_add_loop_test(tests, a_large_product_keeps_64_threads_evenly_busy, 0, 6);
}
