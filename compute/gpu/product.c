// The recipe says what must be exact. Within that, this picks the narrowest operands.
#include "compute/gpu/product.h"

#include <stdio.h>

#include "compute/base/checked.h"
#include "compute/gpu/describe.h"
#include "compute/gpu/gpu.h"
#include "compute/gpu/mirror.h"
#include "compute/gpu/quick.h"
#include "compute/plan/activations.h"
#include "compute/run/engine.h"

// A piece has at most this many sums or values of a, and takes a few milliseconds at most, unless
// that would leave it with too few rows to fill a tile.
enum { PIECE_VALUES = 256 << 20, PIECE_US = 4000, TILE_ROWS = 256 };

// Codes are read once for every 64 rows. Beyond this, widening them once is quicker.
enum { MOST_FUSED_ROWS = 256 };

// The order of magnitude on a large card.
static double operations_per_us(const GpuStage *stage) {
    return dtype_bits(stage->row_dtype) <= 16 || stage->tf32 ? 4e8 : 3e7;
}

static bool fits_exactly(const Tensor *tensor, DType half) {
    return !tensor_is_quantised(tensor) &&
           (tensor->dtype == half ||
            (dtype_bits(tensor->dtype) <= 8 && dtype_fits_fp16(tensor->dtype)));
}

static void choose_floats(GpuStage *stage, Precision precision) {
    Weights *weights = &stage->weights;
    const Tensor *a = stage->source, *b = weights->spec->tensor;
    bool narrows = stage->half && product_may_narrow(stage->first) && !tensor_is_quantised(a);
    DType half = a->dtype == DTYPE_BF16 || b->dtype == DTYPE_BF16 ? DTYPE_BF16 : DTYPE_FP16;
    bool is_exact = fits_exactly(a, half);
    if (narrows && !(is_exact && fits_exactly(b, half)))
        half = stage->half;
    weights->codes = weights_codes(weights->spec);
    bool has_many_rows = shape_count(&a->shape) > MOST_FUSED_ROWS * weights->spec->depth;
    weights->fused = weights->codes.dtype && !(narrows && has_many_rows) &&
                     gpu->codes_fuse(&weights->codes, narrows || is_exact ? half : DTYPE_FP32);
    weights->is_passing = narrows && weights->codes.dtype;
    if (narrows || (is_exact && (weights->fused || fits_exactly(b, half))))
        stage->row_dtype = half;
    stage->tf32 = precision == PRECISION_TF32 && stage->row_dtype == DTYPE_FP32;
}

static void choose_arithmetic(GpuStage *stage, Precision precision, const Recipe *recipe) {
    Family family = recipe->family;
    if (family == FAMILY_INT8 && recipe->weights.depth > MAX_INT32_DEPTH)
        family = FAMILY_INT64;
    stage->weights = (Weights){.spec = &recipe->weights, .scaled = !family_is_exact(family)};
    stage->row_dtype = FAMILIES[family].row;
    stage->sum_dtype = FAMILIES[family].sum;
    if (family == FAMILY_FP32)
        choose_floats(stage, precision);
    stage->weights.dtype = stage->row_dtype;
    if (family == FAMILY_INT8) {
        stage->row_dtype = dtype_is_signed(stage->source->dtype) ? DTYPE_INT8 : DTYPE_UINT8;
        stage->weights.dtype =
            dtype_is_signed(recipe->weights.tensor->dtype) ? DTYPE_INT8 : DTYPE_UINT8;
    }
}

static void add_term(Chain *chain, Op op, const View *left, const View *right, size_t times) {
    Link *link =
        left->tensor && right->tensor ? chain_add_view(chain, op, DTYPE_INT64, left) : NULL;
    if (link) {
        link->other.scale = *right;
        link->factor = (double)times;
    }
}

// Bytes are multiplied as they are: sum (a - y)(b - z) = sum ab - z sum a - y sum b + K y z.
static bool correct_for_zero_points(GpuStage *stage) {
    const Matmul *matmul = &stage->first->matmul;
    const WeightsSpec *spec = stage->weights.spec;
    const Tensor *a = stage->source, *b = spec->tensor;
    const Quantisation *of_a = &a->quantisation, *of_b = &b->quantisation;
    size_t rows = matmul_sizes(&a->shape, &b->shape, matmul).rows;
    int rank = stage->chain.shape.rank - (a->shape.rank > 1) - (b->shape.rank > 1);
    Shape result = shape_of_matrices(&stage->chain.shape, rank, rows, spec->columns);
    Shape by_row = shape_of_matrices(&result, rank, rows, 1);
    Shape by_column = shape_of_matrices(&b->shape, b->shape.rank - 2, 1, spec->columns);
    if (of_b->zero_point && !(stage->row_sums = mirror_create(DTYPE_INT64, &by_row)))
        return false;
    if (of_a->zero_point) {
        if (!(stage->column_sums = mirror_create(DTYPE_INT64, &by_column)))
            return false;
        GpuRows columns = weights_rows(&stage->weights);
        gpu->sum_rows(
            &(GpuRowSums){columns, shape_count(&by_column), mirror_data(stage->column_sums)});
    }
    View y, z, sum_a, sum_b;
    view_init(&y, of_a->zero_point, of_a->block, matmul->trans_a, &result);
    view_init(&z, of_b->zero_point, of_b->block, matmul->trans_b, &result);
    view_init(&sum_a, stage->row_sums, NULL, false, &result);
    view_init(&sum_b, stage->column_sums, NULL, false, &result);
    add_term(&stage->chain, OP_SUB, &sum_a, &z, 1);
    add_term(&stage->chain, OP_SUB, &sum_b, &y, 1);
    add_term(&stage->chain, OP_ADD, &y, &z, spec->depth);
    return true;
}

static bool may_round_rows(const GpuStage *stage) {
    return stage->call.job->precision == PRECISION_INT8;
}

bool gpu_product_prepare(GpuStage *stage) {
    // The GPU has shortcuts of its own, so the recipe is to take none.
    Recipe *recipe = &stage->product.recipe;
    *recipe = recipe_choose(stage->first, stage->call.bound.inputs, PRECISION_FULL, false);
    choose_arithmetic(stage, stage->call.job->precision, recipe);
    if (stage->call.job->only_packs && stage->weights.fused && gpu->specialise)
        gpu->specialise(&stage->weights.codes, stage->row_dtype, may_round_rows(stage));
    return weights_prepare(&stage->weights);
}

bool gpu_product_begin(GpuStage *stage) {
    Product *product = &stage->product;
    Error error = {0};
    if (!gpu_product_prepare(stage))
        return false;
    bool bytes = stage->sum_dtype == DTYPE_INT32;
    if ((bytes && !correct_for_zero_points(stage)) ||
        !product_begin(product, stage->first, stage->call.bound.inputs, &stage->chain, &error))
        return false;
    if (!stage->weights.scaled)
        product->a.scale.tensor = NULL;
    if (bytes)
        product->a.zero_point.tensor = NULL;
    stage->rows = product->rows;
    stage->columns = product->recipe.weights.columns;
    return true;
}

// A product that fills a tile gains less from company than the copying of its rows would cost.
bool gpu_products_stack(const GpuStage *a, const GpuStage *b) {
    return recipes_stack(&a->product.recipe, &b->product.recipe) && a->row_dtype == b->row_dtype &&
           a->tf32 == b->tf32 && a->weights.fused == b->weights.fused &&
           (!a->weights.fused || may_round_rows(a) == may_round_rows(b)) &&
           size_max(a->rows, b->rows) <= TILE_ROWS;
}

static size_t piece_rows(const GpuStage *stage) {
    size_t depth = stage->weights.spec->depth;
    double row_us = 2.0 * (double)stage->columns * (double)(depth + 1) / operations_per_us(stage);
    size_t rows = size_min(round_up((size_t)(PIECE_US / row_us) + 1, TILE_ROWS),
                           PIECE_VALUES / size_max(stage->columns, depth));
    return size_max(rows, 1);
}

// Cuts the piece so that its rows meet one matrix of b, or one after another.
static void fit_to_matrices(const GpuStage *stage, GpuProduct *piece) {
    const Product *product = &stage->product;
    size_t first = stage->next_row, each = product->matrix_rows, room = piece->rows;
    size_t matrix = product_matrix(product, first);
    piece->b = rows_after(piece->b, matrix * stage->columns);
    piece->rows = size_min(room, each - first % each);
    if (piece->rows < each || room < 2 * each)
        return;
    size_t step = product_matrix(product, first + each) == matrix + 1;
    while ((piece->matrices + 1) * each <= room &&
           product_matrix(product, first + piece->matrices * each) ==
               matrix + piece->matrices * step)
        piece->matrices++;
    piece->b_step = step * stage->columns * piece->b.stride;
}

static size_t rows_left(const GpuStage *stage) {
    return stage->rows - stage->next_row;
}

// Returns the memory to free, if the rows had to be copied.
static void *gather_rows(GpuStage *const *stages, size_t total, GpuRows *rows) {
    const GpuStage *lead = stages[0];
    size_t depth = lead->weights.spec->depth;
    bool in_place = total <= rows_left(lead) &&
                    reader_has_aligned_rows(&lead->product.a, lead->row_dtype, depth);
    *rows = in_place
                ? rows_after((GpuRows){mirror_data(lead->source), lead->row_dtype, depth, depth},
                             lead->next_row)
                : aligned_rows_create(lead->row_dtype, total, depth);
    for (size_t at = 0, count; at < total; at += count, stages++) {
        const GpuStage *stage = *stages;
        count = size_min(rows_left(stage), total - at);
        if (!in_place)
            copy_rows(&stage->product.a, stage->next_row, count, *rows, at);
        if (stage->row_sums)
            gpu->sum_rows(&(GpuRowSums){rows_after(*rows, at), count,
                                        (int64_t *)mirror_data(stage->row_sums) + stage->next_row});
    }
    return in_place ? NULL : rows->data;
}

// Whether the kernel can do all that the chain asks, and store the results itself.
static bool goes_straight_out(const GpuStage *stage, GpuProduct *piece) {
    DType dtype = stage->output->dtype;
    bool rounds = stage->sum_dtype == DTYPE_FP32 && (dtype == DTYPE_FP16 || dtype == DTYPE_BF16);
    if (stage->indices || !(dtype == stage->sum_dtype || rounds))
        return false;
    if (stage->chain.link_count == 0)
        return true;
    GpuTerms terms = {.first_row = (uint32_t)stage->next_row};
    GpuFinish finish;
    if (!rounds || dtype != stage->row_dtype || piece->matrices > 1 || piece->a.columns == 0 ||
        stage->columns % ROW_RUN || stage->rows > INT32_MAX ||
        !quick_terms(&stage->chain, stage->columns, stage->half, &terms) ||
        !quick_finish(&terms, dtype, stage->half, &finish))
        return false;
    piece->finish = finish;
    return true;
}

static const char *multiply_and_finish(GpuStage *const *stages, GpuProduct *piece) {
    GpuStage *lead = stages[0];
    size_t total = piece->matrices * piece->rows, columns = lead->columns;
    if (total <= rows_left(lead) && goes_straight_out(lead, piece)) {
        piece->out = rows_after(gpu_stage_target(lead), lead->next_row);
        lead->next_row += total;
        return gpu->multiply(piece);
    }
    piece->out = (GpuRows){gpu->alloc(dtype_bytes(lead->sum_dtype, total * columns)),
                           lead->sum_dtype, columns, columns};
    const char *kernel = gpu->multiply(piece);
    for (size_t at = 0, count; at < total; at += count, stages++) {
        GpuRows sums = rows_after(piece->out, at);
        count = size_min(rows_left(*stages), total - at);
        gpu_stage_finish(*stages, &sums, count);
    }
    gpu->free(piece->out.data);
    return kernel;
}

void gpu_product_queue(GpuStage *const *stages, size_t count, char *name) {
    const GpuStage *lead = stages[0];
    const Weights *weights = &lead->weights;
    GpuProduct piece = {.b = weights_rows(weights),
                        .matrices = 1,
                        .codes = weights->fused ? &weights->codes : NULL,
                        .tf32 = lead->tf32,
                        .may_round_rows = may_round_rows(lead)};
    for (size_t i = 0; i < count; i++)
        piece.rows += rows_left(stages[i]);
    piece.rows = size_min(piece.rows, piece_rows(lead));
    if (weights->spec->matrices > 1)
        fit_to_matrices(lead, &piece);
    size_t total = piece.matrices * piece.rows;
    void *copied = gather_rows(stages, total, &piece.a);
    const char *kernel = multiply_and_finish(stages, &piece);
    gpu->free(copied);
    gpu_note_work(2.0 * (double)(total * lead->columns) * (double)weights->spec->depth /
                  operations_per_us(lead));
    const char *arithmetic = lead->tf32 ? "tf32" : dtype_name(lead->row_dtype);
    snprintf(name, KERNEL_NAME_SIZE, "%s %s x %s %s", DEVICE_NAMES[lead->call.job->device],
             lead->sum_dtype == DTYPE_INT32 ? "int8" : arithmetic,
             dtype_name(weights->spec->tensor->dtype), kernel);
}
