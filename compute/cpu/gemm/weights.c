// Packing absorbs b's dtype, transposition and quantisation. Whatever lies past an edge becomes 0.
#include "compute/cpu/gemm/weights.h"

#include <string.h>

#include "compute/base/checked.h"
#include "compute/cpu/convert.h"

static void init_parameter(View *view, const WeightsSource *source, const Tensor *parameter) {
    const WeightsSpec *spec = &source->spec;
    Shape shape = spec->tensor->shape;
    size_t block[MAX_RANK];
    memcpy(block, spec->tensor->quantisation.block, sizeof block);
    if (spec->segment)
        block[shape.rank - (spec->transposed ? 1 : 2)] /= spec->segment;
    if (shape.rank == 1) {
        shape.dims[0] = source->segments;
    } else {
        shape.dims[shape.rank - 2] = source->segments;
        shape.dims[shape.rank - 1] = spec->columns;
    }
    view_init(view, parameter, block, spec->transposed, &shape);
}

void weights_source_init(WeightsSource *source, const Kernels *kernels, const WeightsSpec *spec) {
    const Quantisation *quantisation = &spec->tensor->quantisation;
    source->kernels = kernels;
    source->spec = *spec;
    reader_init(&source->values, spec->tensor, false, &spec->tensor->shape);
    if (spec->format == FORMAT_INT64)
        source->values.scale.tensor = NULL; // it multiplies the finished sums
    if (!FORMATS[spec->format].coded)
        return;
    source->segments = spec->segment ? ceil_div(spec->depth, spec->segment) : 1;
    source->scale_varies = varies_along_depth(quantisation->scale, spec->tensor, spec->transposed);
    source->zero_varies =
        varies_along_depth(quantisation->zero_point, spec->tensor, spec->transposed);
    init_parameter(&source->scales, source, quantisation->scale);
    init_parameter(&source->zeros, source, quantisation->zero_point);
}

PanelStore panel_store_layout(const WeightsSource *source, size_t depth) {
    PanelFormat format = source->spec.format;
    size_t lines = ceil_div(depth, FORMATS[format].line_depth);
    PanelStore store = {.stride = round_up(lines * line_bytes(format), CACHE_LINE)};
    if (FORMATS[format].coded) {
        size_t segments = source->spec.segment ? ceil_div(depth, source->spec.segment) : 1;
        store.scale_step = source->scale_varies ? CACHE_LINE : 0;
        store.zero_step = source->zero_varies ? CACHE_LINE : 0;
        store.scales = store.stride;
        store.zeros = store.scales + (source->scale_varies ? segments : 1) * CACHE_LINE;
        store.sums = store.zeros + (source->zero_varies ? segments : 1) * CACHE_LINE;
        store.stride = store.sums + size_max(ceil_div(depth, PASS_DEPTH), 1) * CACHE_LINE;
    }
    // An odd number of cache lines keeps panels that are read together out of each other's sets.
    store.stride |= CACHE_LINE;
    return store;
}

Panels panel_store_block(const PanelStore *store, const WeightsSpec *spec, size_t panel, size_t k,
                         const WeightsBlock *block) {
    size_t line_depth = FORMATS[spec->format].line_depth;
    size_t segment = spec->segment ? k / spec->segment : 0;
    const uint8_t *first = store->bytes + panel * store->stride;
    return (Panels){.lines = first + k / line_depth * line_bytes(spec->format),
                    .stride = store->stride,
                    .count = ceil_div(block->columns, PANEL),
                    .line_count = ceil_div(block->depth, line_depth),
                    .line_stride = line_bytes(spec->format),
                    .scales = first + store->scales + segment * store->scale_step,
                    .zeros = first + store->zeros + segment * store->zero_step,
                    .parameter_stride = store->stride,
                    .scale_step = store->scale_step,
                    .zero_step = store->zero_step,
                    .segment_lines = spec->segment ? spec->segment / line_depth : SIZE_MAX};
}

typedef struct {
    const WeightsSource *source;
    const Kernels *kernels;
    const WeightsBlock *block;
    const Panels *panels;
    Scratch *scratch;
    PanelFormat format;
} Packing;

// Flipping the top bit of a signed code adds half the range, which makes it unsigned.
static unsigned code_offset(const Packing *packing) {
    return FORMATS[packing->format].coded ? -dtype_min(packing->source->spec.tensor->dtype) : 0;
}

static uint8_t flip_pattern(const Packing *packing) {
    unsigned offset = code_offset(packing);
    return offset ? offset * 0xFF / (2 * offset - 1) : 0;
}

static size_t position_of(const Packing *packing, size_t k, size_t column) {
    const WeightsSpec *spec = &packing->source->spec;
    k += packing->block->k;
    column += packing->block->column;
    return packing->block->matrix * spec->depth * spec->columns +
           (spec->transposed ? column * spec->depth + k : k * spec->columns + column);
}

// Codes that are no integers are moved as if they were.
static DType code_dtype(const Packing *packing) {
    const FormatTraits *traits = &FORMATS[packing->format];
    return traits->stands_for ? traits->dtype : packing->source->spec.tensor->dtype;
}

// In which rows go to the `deal` kernel.
static DType row_dtype(const Packing *packing) {
    DType own = packing->source->spec.tensor->dtype;
    if (FORMATS[packing->format].coded)
        return dtype_is_signed(own) ? DTYPE_INT8 : DTYPE_UINT8;
    bool widens = packing->format == FORMAT_FP32 && (own == DTYPE_FP16 || own == DTYPE_BF16);
    return widens && reader_is_plain(&packing->source->values) ? own
                                                               : FORMATS[packing->format].dtype;
}

// Row k of the block from column `first`, padded to whole panels.
static void stage_row(const Packing *packing, size_t k, size_t first, DType dtype, void *buffer) {
    const TensorReader *values = &packing->source->values;
    size_t columns = k < packing->block->depth ? packing->block->columns - first : 0;
    if (FORMATS[packing->format].coded) {
        View codes = values->data;
        Tensor as_integers = {.dtype = code_dtype(packing), .data = codes.tensor->data};
        codes.tensor = &as_integers;
        view_copy(packing->kernels, &codes, position_of(packing, k, first), columns, dtype, buffer);
    } else {
        reader_copy(packing->kernels, values, position_of(packing, k, first), columns, dtype,
                    buffer);
    }
    memset(element_at(buffer, dtype, columns), (int)code_offset(packing),
           dtype_bytes(dtype, packing->panels->count * PANEL - first - columns));
}

// Some lines of the panels from `panel` on, through staging.
static void pack_staged_rows(const Packing *packing, size_t panel, size_t line, size_t end_line) {
    size_t line_depth = FORMATS[packing->format].line_depth;
    uint8_t *staging = packing->scratch->staging[0];
    WeightRows rows = {row_dtype(packing), staging, PANEL / line_depth * ROW_STRIDE,
                       flip_pattern(packing)};
    Panels part = *packing->panels;
    part.lines += panel * part.stride + line * part.line_stride;
    part.count -= panel;
    part.line_count = 1;
    for (; part.count > 0 && line < end_line; line++, part.lines += part.line_stride) {
        for (size_t i = 0; i < line_depth; i++)
            stage_row(packing, line * line_depth + i, panel * PANEL, rows.dtype,
                      staging + i * rows.stride);
        packing->kernels->pack.deal(packing->format, &rows, &part);
    }
}

// For a b whose rows run along N. Where it can be read as it is, only the edges need staging.
static void pack_rows(const Packing *packing) {
    const WeightsSpec *spec = &packing->source->spec;
    DType dtype = row_dtype(packing);
    Panels direct = *packing->panels;
    direct.count = packing->block->columns / PANEL;
    direct.line_count = 0;
    if (dtype == spec->tensor->dtype &&
        (FORMATS[packing->format].coded || reader_is_plain(&packing->source->values))) {
        direct.line_count = packing->block->depth / FORMATS[packing->format].line_depth;
        WeightRows rows = {dtype, element_at(spec->tensor->data, dtype, position_of(packing, 0, 0)),
                           dtype_bytes(dtype, spec->columns), flip_pattern(packing)};
        packing->kernels->pack.deal(packing->format, &rows, &direct);
    }
    pack_staged_rows(packing, direct.count, 0, direct.line_count);
    pack_staged_rows(packing, 0, direct.line_count, packing->panels->line_count);
}

static void stage_codes(const Packing *packing, size_t position, size_t depth, uint8_t *run) {
    const Tensor *tensor = packing->source->spec.tensor;
    unsigned bits = dtype_bits(tensor->dtype);
    const uint8_t *codes = (const uint8_t *)tensor->data + position * bits / 8;
    if (position * bits % 8 || tensor->dtype == DTYPE_BOOL) {
        convert(packing->kernels, FORMATS[packing->format].dtype, run, code_dtype(packing),
                tensor->data, position, depth);
        codes = run;
    }
    packing->kernels->pack.flip(run, codes, dtype_bytes(tensor->dtype, depth),
                                flip_pattern(packing));
    if (depth * bits % 8)
        run[depth * bits / 8] &= (1U << depth * bits % 8) - 1;
}

// Copies part of a panel's 16 columns to staging, in `dtype` and padded to whole lines.
static void stage_columns(const Packing *packing, size_t panel, size_t k, size_t depth,
                          DType dtype) {
    size_t padded = dtype_bytes(dtype, round_up(depth, FORMATS[packing->format].line_depth));
    for (size_t i = 0; i < PANEL; i++) {
        uint8_t *run = packing->scratch->staging[0] + i * ROW_STRIDE;
        size_t column = panel * PANEL + i, position = position_of(packing, k, column);
        size_t filled = column < packing->block->columns ? dtype_bytes(dtype, depth) : 0;
        if (packing->block->column + column + PANEL < packing->source->spec.columns)
            view_prefetch(&packing->source->values.data, position_of(packing, k, column + PANEL),
                          depth);
        if (filled && FORMATS[packing->format].coded)
            stage_codes(packing, position, depth, run);
        else if (filled)
            reader_copy(packing->kernels, &packing->source->values, position, depth, dtype, run);
        memset(run + filled, 0, padded - filled);
    }
}

static void transpose_staged(const Packing *packing, uint8_t *out, size_t lines) {
    uint8_t *staged = packing->scratch->staging[0], *turned = packing->scratch->staging[1];
    if (packing->format == FORMAT_FP16) {
        packing->kernels->pack.transpose(turned, staged, ROW_STRIDE, lines);
        convert(packing->kernels, DTYPE_FP16, out, DTYPE_FP32, turned, 0, lines * PANEL);
    } else if (FORMATS[packing->format].bits == 64) {
        for (size_t i = 0; i < lines * PANEL; i++)
            memcpy(out + i * 8, staged + i % PANEL * ROW_STRIDE + i / PANEL * 8, 8);
    } else {
        packing->kernels->pack.transpose(out, staged, ROW_STRIDE, lines);
    }
}

// For a b whose rows run along K.
static void pack_columns(const Packing *packing) {
    PanelFormat format = packing->format;
    DType dtype = format == FORMAT_FP16 ? DTYPE_FP32 : FORMATS[format].dtype;
    size_t line_depth = FORMATS[format].line_depth, chunk = ROW_BYTES * 8 / dtype_bits(dtype);
    for (size_t panel = 0; panel < packing->panels->count; panel++) {
        uint8_t *lines = (uint8_t *)packing->panels->lines + panel * packing->panels->stride;
        for (size_t k = 0; k < packing->block->depth; k += chunk) {
            size_t depth = size_min(chunk, packing->block->depth - k);
            stage_columns(packing, panel, k, depth, dtype);
            transpose_staged(packing, lines + k / line_depth * line_bytes(format),
                             ceil_div(depth, line_depth));
        }
    }
}

// Writes parameter + offset for each segment of the block. An absent parameter is 0.
static void pack_parameter(const Packing *packing, const View *view, float offset,
                           const uint8_t *lines, size_t step) {
    const WeightsSource *source = packing->source;
    const WeightsBlock *block = packing->block;
    size_t first = step ? block->k / source->spec.segment : 0;
    size_t segments = step ? ceil_div(block->depth, source->spec.segment) : 1;
    size_t padded = packing->panels->count * PANEL, given = view->tensor ? block->columns : 0;
    float *values = (float *)packing->scratch->staging[0];
    for (size_t i = 0; i < segments; i++) {
        size_t row = block->matrix * source->segments + first + i;
        view_copy(packing->kernels, view, row * source->spec.columns + block->column, given,
                  DTYPE_FP32, values);
        for (size_t column = offset ? 0 : given; column < padded; column++)
            values[column] = column < given ? values[column] + offset : offset;
        Panels line = {.lines = lines + i * step,
                       .stride = packing->panels->parameter_stride,
                       .count = packing->panels->count,
                       .line_count = 1};
        packing->kernels->pack.deal(FORMAT_FP32, &(WeightRows){DTYPE_FP32, (uint8_t *)values, 0, 0},
                                    &line);
    }
}

void weights_pack(const WeightsSource *source, const WeightsBlock *block, const Panels *panels,
                  bool with_constants, Scratch *scratch) {
    Packing packing = {source, source->kernels, block, panels, scratch, source->spec.format};
    if (source->spec.transposed)
        pack_columns(&packing);
    else
        pack_rows(&packing);
    if (!FORMATS[packing.format].coded)
        return;
    if (with_constants || panels->scale_step)
        pack_parameter(&packing, &source->scales, source->scales.tensor ? 0 : 1, panels->scales,
                       panels->scale_step);
    if (with_constants || panels->zero_step)
        pack_parameter(&packing, &source->zeros, (float)code_offset(&packing), panels->zeros,
                       panels->zero_step);
}
