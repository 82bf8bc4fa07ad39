// A kernel gets every heap, and finds its arguments in a block of their own.
#include "compute/opencl/launches.h"

#include "compute/base/checked.h"
#include "compute/opencl/faults.h"
#include "compute/opencl/memory.h"
#include "compute/opencl/programs.h"
#include "compute/opencl/transfers.h"

enum { MOST_GROUPS = 1 << 16 };

// X(name, program, Arguments, the work items that it can use)
#define PLAIN_KERNELS(X)                                                                           \
    X(map, GENERAL, GpuMap, all->count)                                                            \
    X(map_rows, GENERAL, GpuMap, all->count / all->out.columns * GROUP_SIZE)                       \
    X(sum_rows, GENERAL, GpuRowSums, all->count)                                                   \
    X(select, GENERAL, GpuSelection, all->out.count)                                               \
    X(count, GENERAL, GpuArray, all->count)                                                        \
    X(write_numbers, GENERAL, GpuNumbers, MAX_GPU_NUMBERS)                                         \
    X(place, GENERAL, GpuPlacing, all->count)                                                      \
    X(reduce, GENERAL, GpuReduction, all->outer * all->inner)                                      \
    X(normalise_rows, QUICK, GpuRowMap, (size_t)all->rows *GROUP_SIZE)                             \
    X(attend, QUICK, GpuAttention, all->out.count / (size_t)all->value_size * GROUP_SIZE)

#define ALL_KERNELS(X)                                                                             \
    PLAIN_KERNELS(X)                                                                               \
    X(gather, GENERAL, , )                                                                         \
    X(move_rows, QUICK, , )                                                                        \
    X(measure_reach, GENERAL, , )                                                                  \
    X(derive_scales, GENERAL, , )                                                                  \
    X(mark_columns, GENERAL, , )                                                                   \
    X(list_scores, GENERAL, , )                                                                    \
    X(merge_lists, GENERAL, , )                                                                    \
    X(write_top, GENERAL, , )                                                                      \
    X(shuffle_codes, QUICK, , )                                                                    \
    X(expand_codes, QUICK, , )                                                                     \
    X(quantise_rows, QUICK, , )

#define KERNEL_FIELD(name, ...) cl_kernel name;
static struct { ALL_KERNELS(KERNEL_FIELD) } kernels;

static void launch(cl_kernel kernel, const void *all, size_t bytes, size_t items, cl_ulong extra) {
    void *arguments = items ? opencl_alloc(bytes) : NULL;
    if (!arguments)
        return;
    opencl_send(arguments, all, bytes);
    for (cl_uint i = 0; i < HEAP_COUNT; i++)
        opencl_check(cl.SetKernelArg(kernel, i, sizeof(cl_mem), &(cl_mem){heap_at(i)}));
    opencl_check(cl.SetKernelArg(kernel, HEAP_COUNT, sizeof arguments, &arguments));
    opencl_check(cl.SetKernelArg(kernel, HEAP_COUNT + 1, sizeof extra, &extra));
    size_t group = GROUP_SIZE, whole = size_min(ceil_div(items, group), MOST_GROUPS) * group;
    if (!opencl_has_fault())
        opencl_check(
            cl.EnqueueNDRangeKernel(cl.queue, kernel, 1, NULL, &whole, &group, 0, NULL, NULL));
    opencl_free(arguments);
}

#define LAUNCHER(name, program, Arguments, items)                                                  \
    static void launch_##name(const Arguments *all) {                                              \
        launch(kernels.name, all, sizeof *all, items, 0);                                          \
    }
PLAIN_KERNELS(LAUNCHER)

// kernels/heaps.cl says why indices take two launches.
static void gather(const GpuGather *all) {
    launch(kernels.gather, all, sizeof *all, all->out.count, false);
    launch(kernels.gather, all, sizeof *all, all->out.count, true);
}

static void move_rows(const GpuRowMap *all) {
    size_t runs = (size_t)all->rows * all->columns / ROW_RUN;
    launch(kernels.move_rows, all, sizeof *all, runs, false);
    launch(kernels.move_rows, all, sizeof *all, all->indices.data ? runs : 0, true);
}

static void scan(const GpuReduction *all) {
    launch(kernels.reduce, all, sizeof *all, all->outer * all->inner, true);
}

static void fit_scales(const GpuScaling *all) {
    size_t bytes = size_mul(all->entries, 2 * sizeof(float));
    void *reach = opencl_alloc(bytes);
    opencl_fill(reach, bytes, 0);
    launch(kernels.measure_reach, all, sizeof *all, all->count, (uintptr_t)reach);
    launch(kernels.derive_scales, all, sizeof *all, all->entries, (uintptr_t)reach);
    opencl_free(reach);
}

static void rank_rows(Ranking all) {
    size_t columns = all.top.scores.columns, k = all.top.values.columns;
    launch(kernels.list_scores, &all, sizeof all, all.rows * columns, 0);
    for (size_t span = 1; span < columns; span *= 2) {
        launch(kernels.merge_lists, &all, sizeof all,
               all.rows * ceil_div(columns, span) * size_min(span, k), span);
        Ranked *spent = all.lists;
        all.lists = all.merged;
        all.merged = spent;
    }
    launch(kernels.write_top, &all, sizeof all, all.rows * k, 0);
}

static void top_k(const GpuTopK *top) {
    enum { MOST_RANKED = 4 << 20 };
    size_t columns = top->scores.columns;
    size_t rows = size_clamp(MOST_RANKED / size_max(columns, 1), 1, top->rows);
    Ranking all = {*top, .is_excluded = opencl_alloc(columns),
                   .lists = opencl_alloc(rows * columns * sizeof(Ranked)),
                   .merged = opencl_alloc(rows * columns * sizeof(Ranked))};
    opencl_fill(all.is_excluded, columns, top->allow.dtype != DTYPE_NONE);
    launch(kernels.mark_columns, &all, sizeof all, top->allow_count, false);
    launch(kernels.mark_columns, &all, sizeof all, top->deny_count, true);
    for (; all.first < top->rows; all.first += all.rows) {
        all.rows = size_min(rows, top->rows - all.first);
        rank_rows(all);
    }
    opencl_free(all.is_excluded);
    opencl_free(all.lists);
    opencl_free(all.merged);
}

CodesLayout codes_layout(const GpuCodes *codes) {
    size_t padded = round_up(codes->depth, CHUNK);
    size_t block = codes->block < codes->depth ? codes->block : padded;
    unsigned bits = dtype_bits(codes->dtype);
    return (CodesLayout){codes->columns,     codes->depth, block, ceil_div(codes->depth, block),
                         padded * bits / 32, bits};
}

static void *shuffle_codes(const GpuCodes *codes, GpuStrided values, GpuStrided scales,
                           GpuStrided zero_points) {
    CodesLayout layout = codes_layout(codes);
    size_t words = layout.columns * (layout.column_words + 2 * layout.blocks);
    void *shuffled = opencl_alloc(words * sizeof(uint32_t));
    CodesWork work = {layout, codes->dtype, shuffled, values, scales, zero_points, {0}};
    launch(kernels.shuffle_codes, &work, sizeof work, words, 0);
    return shuffled;
}

static void expand_codes(const GpuCodes *codes, const void *shuffled, const GpuRows *out) {
    CodesWork work = {codes_layout(codes), codes->dtype, shuffled, .out = *out};
    launch(kernels.expand_codes, &work, sizeof work, codes->columns * codes->depth, 0);
}

void *launch_quantise_rows(const GpuRows *rows, size_t count, QuantisedLayout *layout) {
    size_t chunks = ceil_div(rows->columns, CHUNK);
    *layout = (QuantisedLayout){chunks, chunks * CHUNK + (chunks + 1) * sizeof(float)};
    RowsWork work = {*layout, *rows, count, opencl_alloc(size_mul(count, layout->row_bytes))};
    launch(kernels.quantise_rows, &work, sizeof work, count * GROUP_SIZE, 0);
    return work.quantised;
}

#define CREATE(name, program, ...)                                                                 \
    &&(kernels.name = program_kernel(programs[PROGRAM_##program], #name "_kernel", error))
#define INSTALL(name, ...) table->name = launch_##name;

bool launches_install(GpuDevice *table, Error *error) {
    PLAIN_KERNELS(INSTALL)
    table->gather = gather;
    table->move_rows = move_rows;
    table->scan = scan;
    table->top_k = top_k;
    table->fit_scales = fit_scales;
    table->shuffle_codes = shuffle_codes;
    table->expand_codes = expand_codes;
    cl_program programs[PROGRAM_MULTIPLY];
    return (programs[PROGRAM_GENERAL] =
                program_build(PROGRAM_GENERAL, "", cl.traits.has_fp64, error)) &&
           (programs[PROGRAM_QUICK] = program_build(PROGRAM_QUICK, "", false, error))
               ALL_KERNELS(CREATE);
}
