// Packing absorbs a's dtype, transposition, broadcasting and quantisation.
#include "compute/cpu/gemm/rows.h"

#include <math.h>

#include "compute/base/checked.h"
#include "compute/cpu/read.h"
#include "compute/tensor/number.h"

// As "scale": "auto" has it. A row that is not finite gets a scale that makes its results NaN.
static float find_row_scale(const Kernels *kernels, const Product *product, size_t row,
                            Scratch *scratch) {
    size_t depth = product->recipe.weights.depth;
    float scale = 0;
    for (size_t k = 0; k < depth && isfinite(scale); k += RUN) {
        size_t count = size_min(RUN, depth - k);
        float reach =
            kernels->pack.find_reach(reader_read(kernels, &product->a, row * depth + k, count,
                                                 DTYPE_FP32, scratch->source.bytes),
                                     count);
        scale = reach <= scale ? scale : reach;
    }
    scale /= INT8_MAX;
    if (!isfinite(scale))
        return NAN;
    return isnormal(scale) ? scale : 1;
}

// Only uint8 does not fit a signed byte as it is.
static bool is_flipped(const Product *product) {
    return !product->row_scales && product->a.data.tensor->dtype == DTYPE_UINT8;
}

static void begin_corrections(const Product *product, const RowPacking *packing, Scratch *scratch) {
    int32_t *zeros = (int32_t *)scratch->source.bytes;
    bool has_zeros = product->zero_points.tensor;
    if (has_zeros)
        view_copy(packing->kernels, &product->zero_points, packing->row, packing->rows, DTYPE_INT32,
                  zeros);
    for (size_t i = 0; i < packing->rows; i++) {
        int32_t zero = (has_zeros ? zeros[i] : 0) + (is_flipped(product) ? INT8_MIN : 0);
        packing->corrections[i] = (RowCorrection){zero, -zero * (int32_t)packing->depth};
    }
}

// Points `bytes` at the rows, `k` into the pass.
static void read_bytes(const Product *product, const RowPacking *packing, size_t k, ByteRows *bytes,
                       Scratch *scratch) {
    const View *data = &product->a.data;
    size_t row = packing->row, depth = product->recipe.weights.depth;
    size_t position = row * depth + packing->k + k;
    DType dtype = is_flipped(product) ? DTYPE_UINT8 : DTYPE_INT8;
    uint8_t *staging = scratch->staging[0];
    bytes->values = staging;
    bytes->stride = ROW_STRIDE;
    if (product->row_scales) {
        for (size_t i = 0; i < bytes->rows; i++)
            packing->kernels->pack.quantise(
                (int8_t *)staging + i * ROW_STRIDE,
                reader_read(packing->kernels, &product->a, position + i * depth, bytes->count,
                            DTYPE_FP32, scratch->source.bytes),
                bytes->count, ((const float *)product->row_scales->data)[row + i]);
    } else if (view_is_flat(data) && data->tensor->dtype == dtype) {
        bytes->values = element_at(data->tensor->data, dtype, position);
        bytes->stride = depth;
    } else {
        view_copy_rows(packing->kernels, data, (Rows){position, depth, bytes->rows, bytes->count},
                       dtype, staging);
    }
}

// As many rows as staging holds.
static void pack_byte_rows(const Product *product, const RowPacking *packing, Scratch *scratch) {
    for (size_t i = 0; product->row_scales && packing->k == 0 && i < packing->rows; i++)
        ((float *)product->row_scales->data)[packing->row + i] =
            find_row_scale(packing->kernels, product, packing->row + i, scratch);
    begin_corrections(product, packing, scratch);
    ByteRows bytes = {.format = packing->format,
                      .rows = packing->rows,
                      .flip = is_flipped(product) ? 0x80 : 0,
                      .segment = product->recipe.weights.segment};
    uint8_t *out = packing->out;
    for (size_t k = 0; k < packing->depth; k += bytes.count, out += packing->block_stride) {
        bytes.count = size_min(packing->block_depth, packing->depth - k);
        read_bytes(product, packing, k, &bytes, scratch);
        packing->kernels->pack.arrange_rows(&bytes, out, packing->corrections);
    }
}

static void pack_lane_rows(const Product *product, const RowPacking *packing) {
    const WeightsSpec *weights = &product->recipe.weights;
    DType lane = FAMILIES[product->recipe.family].row;
    Rows rows = {packing->row * weights->depth + packing->k, weights->depth, packing->rows, 0};
    uint8_t *out = packing->out;
    for (size_t k = 0; k < packing->depth; k += rows.count, out += packing->block_stride) {
        rows.position += rows.count;
        rows.count = size_min(packing->block_depth, packing->depth - k);
        reader_copy_rows(packing->kernels, &product->a, rows, lane, out);
        // A last line may be padded. Adding -0 changes no sum, not even a sum of -0.
        for (size_t at = rows.count; at % FORMATS[weights->format].line_depth; at++)
            for (size_t i = 0; i < rows.rows; i++)
                code_store(lane, out + i * ROW_STRIDE, at, (uint64_t)1 << (dtype_bits(lane) - 1));
    }
}

void rows_pack(const Product *product, const RowPacking *packing, Scratch *scratch) {
    RowPacking group = *packing;
    for (size_t done = 0; done < packing->rows; done += PANEL) {
        group.row = packing->row + done;
        group.rows = size_min(PANEL, packing->rows - done);
        group.out = packing->out + done * ROW_STRIDE;
        group.corrections = packing->corrections + done;
        if (FAMILIES[product->recipe.family].row == DTYPE_INT8)
            pack_byte_rows(product, &group, scratch);
        else
            pack_lane_rows(product, &group);
    }
}
