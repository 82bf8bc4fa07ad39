// Packing absorbs a's dtype, transposition, broadcasting and quantisation.
#include "compute/cpu/gemm/product.h"

#include <math.h>
#include <string.h>

#include "compute/checked.h"
#include "compute/cpu/gemm/weights.h"
#include "compute/number.h"
#include "compute/typing.h"

// The batch dimensions, then the two given. Positions in the result are those in [rows][columns].
static Shape matrices_shape(const Product *product, size_t rows, size_t columns) {
    Shape shape = product->batch;
    shape.dims[shape.rank++] = rows;
    shape.dims[shape.rank++] = columns;
    return shape;
}

static void add_scale(Product *product, Epilogue *epilogue, DType lane, const Tensor *scale,
                      const size_t *block, bool transposed) {
    if (!scale)
        return;
    Shape result = matrices_shape(product, product->matrix_rows, product->recipe.weights.columns);
    View view;
    view_init(&view, epilogue->kernels, scale, block, transposed, &result);
    epilogue_add_view(epilogue, OP_MUL, lane, &view);
}

static void add_alpha_and_c(Epilogue *epilogue, const Step *step, DType lane, const Tensor *c) {
    if (step->alpha != 1)
        epilogue_add_constant(epilogue, OP_MUL, lane, step->alpha);
    Link *link = c ? epilogue_add_tensor(epilogue, OP_ADD, lane, c) : NULL;
    if (link)
        link->factor = step->beta;
}

static void add_links(Product *product, const Step *step, const Tensor *a, const Tensor *c,
                      Epilogue *epilogue) {
    const Recipe *recipe = &product->recipe;
    const Quantisation *of_a = &a->quantisation, *of_b = &recipe->weights.tensor->quantisation;
    bool exact = family_is_exact(recipe->family) && !recipe->quantises_rows;
    ValueType c_type = c ? tensor_type(c) : (ValueType){0};
    bool joins = exact && c && type_is_integer(&c_type);
    if (joins)
        add_alpha_and_c(epilogue, step,
                        step->alpha == 1 && step->beta == 1 ? DTYPE_INT64 : DTYPE_FP64, c);
    if (family_is_exact(recipe->family))
        add_scale(product, epilogue, step->lane, of_b->scale, of_b->block, step->trans_b);
    if (exact)
        add_scale(product, epilogue, step->lane, of_a->scale, of_a->block, step->trans_a);
    add_scale(product, epilogue, step->lane, product->row_scales, NULL, false);
    if (!joins)
        add_alpha_and_c(epilogue, step, step->lane, c);
    // Later steps must see the result's own dtype, whatever the sums were held in.
    bool narrows = recipe->family == FAMILY_FP64 && step->lane == DTYPE_FP32;
    if (epilogue->link_count > 0)
        epilogue->links[epilogue->link_count - 1].result = step->result.dtype;
    else if (narrows || (family_is_exact(recipe->family) && dtype_is_float(step->lane)))
        epilogue_add_constant(epilogue, OP_MUL, step->lane, 1);
}

bool product_begin(Product *product, const Step *step, Precision precision, const Tensor *a,
                   const Tensor *c, Epilogue *epilogue, Error *error) {
    const Recipe *recipe = &product->recipe;
    product->recipe = recipe_choose(epilogue->kernels, step, precision, a);
    product->epilogue = epilogue;
    product->batch = step->result.shape;
    product->batch.rank -= (a->shape.rank > 1) + (recipe->weights.tensor->shape.rank > 1);
    product->matrix_rows = matmul_sizes(&a->shape, &recipe->weights.tensor->shape, step).rows;
    product->rows = shape_count(&product->batch) * product->matrix_rows;

    Shape values = matrices_shape(product, product->matrix_rows, recipe->weights.depth);
    Shape rows = matrices_shape(product, product->matrix_rows, 1);
    reader_init(&product->a, epilogue->kernels, a, step->trans_a, &values);
    if (recipe->quantises_rows) {
        if (!(product->row_scales = tensor_create(DTYPE_FP32, &rows, error)))
            return false;
    } else if (recipe->family == FAMILY_INT8) {
        view_init(&product->zero_points, epilogue->kernels, a->quantisation.zero_point,
                  a->quantisation.block, step->trans_a, &rows);
    } else if (recipe->family == FAMILY_INT64) {
        product->a.scale.tensor = NULL; // it multiplies the finished sums
    }
    add_links(product, step, a, matmul_adds(step) ? c : NULL, epilogue);
    return true;
}

void product_end(Product *product) {
    tensor_release(product->row_scales);
    product->row_scales = NULL;
}

size_t product_matrix(const Product *product, size_t row) {
    const Shape *own = &product->recipe.weights.tensor->shape;
    size_t index = row / product->matrix_rows, matrix = 0, stride = 1;
    for (int axis = own->rank - 3, joint = product->batch.rank - 1; axis >= 0; axis--, joint--) {
        if (own->dims[axis] > 1)
            matrix += index % product->batch.dims[joint] * stride;
        index /= product->batch.dims[joint];
        stride *= own->dims[axis];
    }
    return matrix;
}

// As "scale": "auto" has it. A row that is not finite gets a scale that makes its results NaN.
static float find_row_scale(const Product *product, size_t row, Scratch *scratch) {
    const LaneKernels *kernels = product->epilogue->kernels->lanes[DTYPE_FP32];
    size_t depth = product->recipe.weights.depth;
    double bounds[2] = {0, 0};
    for (size_t k = 0; k < depth; k += RUN) {
        size_t count = size_min(RUN, depth - k);
        kernels->range(
            reader_read(&product->a, row * depth + k, count, DTYPE_FP32, scratch->source.bytes),
            count, bounds);
    }
    float scale = (float)fmax(-bounds[0], bounds[1]) / INT8_MAX;
    if (!isfinite(scale))
        return NAN;
    return isnormal(scale) ? scale : 1;
}

static void read_bytes(const Product *product, size_t row, size_t position, size_t count,
                       int8_t *out, Scratch *scratch) {
    const PackKernels *kernels = &product->epilogue->kernels->pack;
    const View *data = &product->a.data;
    if (product->row_scales)
        kernels->quantise(
            out, reader_read(&product->a, position, count, DTYPE_FP32, scratch->source.bytes),
            count, ((const float *)product->row_scales->data)[row]);
    else if (data->tensor->dtype == DTYPE_UINT8)
        kernels->flip(out, view_read(data, position, count, DTYPE_UINT8, out), count, 0x80);
    else
        view_copy(data, position, count, DTYPE_INT8, out);
}

static int32_t packed_zero(const Product *product, size_t row) {
    if (product->row_scales)
        return 0;
    int64_t zero = 0;
    if (product->zero_points.tensor)
        view_copy(&product->zero_points, row, 1, DTYPE_INT64, &zero);
    return (int32_t)zero + (product->a.data.tensor->dtype == DTYPE_UINT8 ? INT8_MIN : 0);
}

static RowCorrection pack_bytes(const Product *product, const RowPacking *packing,
                                Scratch *scratch) {
    const PackKernels *kernels = &product->epilogue->kernels->pack;
    const WeightsSpec *weights = &product->recipe.weights;
    if (product->row_scales && packing->k == 0)
        ((float *)product->row_scales->data)[packing->row] =
            find_row_scale(product, packing->row, scratch);
    int32_t zero = packed_zero(product, packing->row), sum = 0;
    int8_t *bytes = (int8_t *)scratch->staging[0];
    uint8_t *out = packing->out;
    for (size_t k = 0; k < packing->depth;
         k += packing->block_depth, out += packing->block_stride) {
        size_t count = size_min(packing->block_depth, packing->depth - k);
        size_t padded = round_up(count, PANEL), segment = weights->segment;
        read_bytes(product, packing->row, packing->row * weights->depth + packing->k + k, count,
                   bytes, scratch);
        memset(bytes + count, 0, padded - count);
        kernels->arrange_row(weights->format, out, bytes, padded);
        if (!segment)
            sum += kernels->sum_bytes(bytes, padded);
        for (size_t i = 0; segment && i * segment < count; i++)
            ((float *)(out + ROW_BYTES))[i] = (float)kernels->sum_bytes(
                bytes + i * segment, size_min(segment, padded - i * segment));
    }
    return (RowCorrection){zero, sum - zero * (int32_t)packing->depth};
}

RowCorrection product_pack_row(const Product *product, const RowPacking *packing,
                               Scratch *scratch) {
    const Recipe *recipe = &product->recipe;
    DType lane = FAMILIES[recipe->family].row;
    if (lane == DTYPE_INT8)
        return pack_bytes(product, packing, scratch);
    size_t position = packing->row * recipe->weights.depth + packing->k;
    size_t line_depth = FORMATS[recipe->weights.format].line_depth;
    uint8_t *out = packing->out;
    for (size_t k = 0; k < packing->depth;
         k += packing->block_depth, out += packing->block_stride) {
        size_t count = size_min(packing->block_depth, packing->depth - k);
        reader_copy(&product->a, position + k, count, lane, out);
        // A last line may be padded. Adding -0 changes no sum, not even a sum of -0.
        for (; count % line_depth; count++)
            code_store(lane, out, count, (uint64_t)1 << (dtype_bits(lane) - 1));
    }
    return (RowCorrection){0};
}
