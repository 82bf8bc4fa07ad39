// A block comes from the packed form of a stored tensor, from the scratch, or from b itself.
#include "compute/cpu/gemm/fetch.h"

static void gather_corrections(const Task *task, const Panels *panels, const uint8_t *sums) {
    int32_t bias = task->gemm->blocking.kernel->code_bias;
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

static Panels expand_weights(const Task *task, const Panels *panels) {
    const Gemm *gemm = task->gemm;
    PanelFormat format = gemm->problem.weights.format, wide_format = gemm->blocking.format;
    size_t growth = FORMATS[format].line_depth / FORMATS[wide_format].line_depth;
    Panels wide = *panels;
    wide.lines = task->scratch->expanded;
    wide.line_count *= growth;
    wide.line_stride = CACHE_LINE;
    wide.stride = wide.line_count * CACHE_LINE | CACHE_LINE;
    wide.segment_lines = size_mul(wide.segment_lines, growth);
    gemm->kernels->expand[wide_format](format, task->scratch->expanded, wide.stride, panels);
    return wide;
}

// Of a b whose rows run along N.
static size_t row_bytes(const WeightsSpec *spec, size_t columns) {
    return columns * dtype_bits(spec->tensor->dtype) / 8;
}

static const uint8_t *corner_of(const WeightsSpec *spec, const WeightsBlock *block) {
    size_t position = (block->matrix * spec->depth + block->k) * spec->columns + block->column;
    return (const uint8_t *)spec->tensor->data + row_bytes(spec, position);
}

static Panels view_in_place(const WeightsSpec *spec, const WeightsBlock *block) {
    const uint8_t *corner = corner_of(spec, block);
    return (Panels){.lines = corner,
                    .stride = line_bytes(spec->format),
                    .count = block->columns / PANEL,
                    .line_count = block->depth,
                    .line_stride = row_bytes(spec, spec->columns),
                    .scales = corner,
                    .zeros = corner};
}

Panels fetch_weights(const Task *task) {
    const Gemm *gemm = task->gemm;
    const WeightsSpec *spec = &gemm->problem.weights;
    if (gemm->problem.in_place && task->block.columns % PANEL == 0)
        return view_in_place(spec, &task->block);
    bool corrects = gemm->problem.family == FAMILY_INT8;
    Panels panels;
    uint8_t *column_sums;
    if (gemm->packed) {
        panels = packed_weights_block(gemm->packed, &task->block);
        column_sums = packed_weights_sums(gemm->packed, &task->block);
    } else {
        PanelStore store = gemm->block_layout;
        store.bytes = task->scratch->packed;
        panels = panel_store_block(&store, spec, 0, 0, &task->block);
        column_sums = store.bytes + store.sums;
        bool starts = task->block.k == gemm->pass.k;
        weights_pack(&gemm->source, &task->block, &panels, starts, task->scratch);
        if (corrects)
            gemm->kernels->pack.sum_columns(spec->format, &panels, column_sums, starts);
    }
    if (corrects && ends_pass(task))
        gather_corrections(task, &panels, column_sums);
    return gemm->blocking.format != spec->format ? expand_weights(task, &panels) : panels;
}

// Each tile takes a part of every panel.
static Prefetch prefetch_panels(const Gemm *gemm, const WeightsBlock *next, size_t lines,
                                size_t tiles) {
    Panels panels = packed_weights_block(gemm->packed, next);
    size_t part = panels.line_count * panels.line_stride / tiles;
    return (Prefetch){panels.lines, panels.stride, ceil_div(part, lines), 1, 0, part};
}

// While a microkernel goes down one panel, it prefetches along one row of b.
static Prefetch prefetch_rows(const WeightsSpec *spec, const WeightsBlock *next, size_t panels,
                              size_t lines, size_t tiles) {
    size_t stride = row_bytes(spec, spec->columns), groups = ceil_div(next->depth, panels);
    size_t part = row_bytes(spec, next->columns) / size_max(tiles / groups, 1);
    return (Prefetch){corner_of(spec, next), stride, ceil_div(part, lines), groups,
                      panels * stride,       part};
}

// The microkernels prefetch whatever happens, so this points them at a line that they read anyway.
static Prefetch prefetch_nothing(const Panels *panels) {
    return (Prefetch){.first = panels->lines, .groups = 1};
}

Prefetch fetch_ahead(const Task *task, const Panels *panels, size_t tiles) {
    const Gemm *gemm = task->gemm;
    // A lone tile waits on memory anyway. It does best to follow the very streams that the CPU's
    // own prefetcher follows, a little ahead of itself.
    enum { NEAR_BYTES = 512 };
    if (tiles == 1 && gemm->packed)
        return (Prefetch){panels->lines + NEAR_BYTES, panels->stride, panels->line_stride,
                          .groups = 1};
    if (tiles == 1 && gemm->problem.in_place)
        return prefetch_nothing(panels);
    WeightsBlock next = task->block;
    next.k += next.depth;
    if (ends_pass(task)) {
        next.k = gemm->pass.k;
        next.column += next.columns;
    }
    if (next.column >= task->end_column) {
        if (task->next.column >= task->next.end_column)
            return prefetch_nothing(panels);
        next.column = task->next.column;
    }
    // The packer of a transposed b does its own prefetching.
    if (panels->line_count == 0 || (!gemm->packed && gemm->problem.weights.transposed))
        return prefetch_nothing(panels);
    next.depth = step_depth(gemm, next.k);
    return gemm->packed ? prefetch_panels(gemm, &next, panels->line_count, tiles)
                        : prefetch_rows(&gemm->problem.weights, &next, panels->count,
                                        panels->line_count, tiles);
}
