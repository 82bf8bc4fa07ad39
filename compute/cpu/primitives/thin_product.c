// Products that would leave the GEMM's tiles almost empty: long sums for very few columns, and many
// tiny matrices. Nothing is packed for them.
#include "compute/cpu/primitives/thin_product.h"

#include "compute/cpu/convert.h"

enum {
    LEAST_DOT_DEPTH = 256,
    SPAN = 32 * RUN, // of K, for one task
    // Past so many vector operations for each matrix, setting up its tiles pays.
    MOST_TINY_STEPS = 1024,
    VECTOR_SLACK = CACHE_LINE / sizeof(float),
};

typedef struct {
    Product product;
    Maker maker;
    const Head *head;
    const LaneKernels *kernels;
    DType lane;
    TensorReader b;
    size_t spans, task_rows, task_matrices;
    double *sums; // [row][column][span]
} Thin;
HEAD_HOLDS(Thin);

static bool has_float_weights(const Recipe *recipe) {
    return (recipe->family == FAMILY_FP32 || recipe->family == FAMILY_FP64) &&
           !FORMATS[recipe->weights.format].coded;
}

bool recipe_takes_dots(const Recipe *recipe) {
    return has_float_weights(recipe) && recipe->weights.columns <= MAX_DOT_COLUMNS &&
           recipe->weights.depth >= LEAST_DOT_DEPTH;
}

// The most values that one matrix of a, of b or of the result has.
static size_t largest_matrix(const Product *product) {
    const WeightsSpec *b = &product->recipe.weights;
    return size_max(size_mul(product->matrix_rows, size_max(b->depth, b->columns)),
                    size_mul(b->depth, b->columns));
}

bool product_is_thin(const Product *product) {
    const WeightsSpec *b = &product->recipe.weights;
    return recipe_takes_dots(&product->recipe) ||
           (has_float_weights(&product->recipe) && b->matrices > 1 && !b->tensor->is_shed &&
            largest_matrix(product) <= RUN - VECTOR_SLACK &&
            product->matrix_rows * b->depth * ceil_div(b->columns, PANEL) <= MOST_TINY_STEPS);
}

// Dot products

// One run of K, for rows that meet the same matrix of b.
static void add_dots(const Thin *thin, Rows rows, size_t k, Scratch *scratch) {
    const Kernels *kernels = thin->head->kernels;
    const WeightsSpec *b = &thin->product.recipe.weights;
    size_t first = rows.position / thin->product.matrix_rows * b->columns;
    const void *columns[MAX_DOT_COLUMNS] = {0};
    for (size_t i = 0; i < b->columns; i++)
        columns[i] = reader_read(kernels, &thin->b, (first + i) * b->depth + k, rows.count,
                                 thin->lane, scratch->packed + i * sizeof(RunBuffer));
    for (size_t row = rows.position; row < rows.position + rows.rows; row++) {
        const void *values = reader_read(kernels, &thin->product.a, row * b->depth + k, rows.count,
                                         thin->lane, scratch->source.bytes);
        for (size_t i = 0; i < b->columns; i++)
            thin->sums[(row * b->columns + i) * thin->spans + k / SPAN] +=
                thin->kernels->dot(values, columns[i], rows.count);
    }
}

static void sum_span(void *context, size_t task, Scratch *scratch) {
    const Thin *thin = context;
    const Product *product = &thin->product;
    size_t first_k = task % thin->spans * SPAN, row = task / thin->spans * thin->task_rows;
    size_t end_k = size_min(product->recipe.weights.depth, first_k + SPAN);
    for (size_t end = size_min(product->rows, row + thin->task_rows), rows; row < end;
         row += rows) {
        rows = size_min(end, round_up(row + 1, product->matrix_rows)) - row;
        for (size_t k = first_k; k < end_k; k += RUN)
            add_dots(thin, (Rows){row, 1, rows, size_min(RUN, end_k - k)}, k, scratch);
    }
}

static const void *add_spans(Maker *maker, size_t position, size_t count, Scratch *scratch) {
    const Thin *thin = maker->head->state;
    double *totals = (double *)scratch->operand.bytes;
    for (size_t i = 0; i < count; i++) {
        totals[i] = 0;
        for (size_t span = 0; span < thin->spans; span++)
            totals[i] += thin->sums[(position + i) * thin->spans + span];
    }
    convert(maker->head->kernels, thin->lane, scratch->source.bytes, DTYPE_FP64, totals, 0, count);
    return scratch->source.bytes;
}

static Work begin_dots(Thin *thin, Head *head) {
    const Product *product = &thin->product;
    const WeightsSpec *b = &product->recipe.weights;
    Shape shape = shape_of_matrices(&product->batch, product->batch.rank, b->columns, b->depth);
    reader_init(&thin->b, b->tensor, !b->transposed, &shape);
    size_t depth = size_min(b->depth, SPAN);
    thin->spans = ceil_div(b->depth, SPAN);
    thin->task_rows = size_min(product->rows, (size_t)4 * SPAN / depth);
    thin->sums = head_alloc(head, product->rows * b->columns, thin->spans * sizeof(double));
    size_t bytes = dtype_bytes(thin->lane, depth) * (thin->task_rows + b->columns);
    return (Work){sum_span, thin, .count = ceil_div(product->rows, thin->task_rows) * thin->spans,
                  .task_us = (double)bytes / MEMORY_BYTES_PER_US};
}

// Tiny matrices

static size_t matrices_in_a_run(const Product *product) {
    return (RUN - VECTOR_SLACK) / largest_matrix(product);
}

static void multiply_matrices(void *context, size_t task, Scratch *scratch) {
    const Thin *thin = context;
    const Kernels *kernels = thin->head->kernels;
    const Product *product = &thin->product;
    TinyProducts tiny = {.rows = product->matrix_rows,
                         .depth = product->recipe.weights.depth,
                         .columns = product->recipe.weights.columns,
                         .b = scratch->packed,
                         .out = scratch->sums};
    size_t first = task * thin->task_matrices, most = matrices_in_a_run(product);
    size_t end = size_min(product->rows / tiny.rows, first + thin->task_matrices);
    for (; first < end; first += tiny.count) {
        tiny.count = size_min(most, end - first);
        size_t a_size = tiny.rows * tiny.depth, b_size = tiny.depth * tiny.columns;
        tiny.a = reader_read(kernels, &product->a, first * a_size, tiny.count * a_size, thin->lane,
                             scratch->source.bytes);
        reader_copy(kernels, &thin->b, first * b_size, tiny.count * b_size, thin->lane,
                    scratch->packed);
        thin->kernels->multiply_tiny(&tiny);
        epilogue_apply(thin->head->epilogue, first * tiny.rows * tiny.columns,
                       tiny.count * tiny.rows * tiny.columns, thin->lane, tiny.out, scratch);
    }
}

static Work begin_matrices(Thin *thin, const Head *head) {
    enum { TASK_RUNS = 16 };
    const Product *product = &thin->product;
    const WeightsSpec *b = &product->recipe.weights;
    Shape shape = shape_of_matrices(&product->batch, product->batch.rank, b->depth, b->columns);
    reader_init(&thin->b, b->tensor, b->transposed, &shape);
    size_t matrices = product->rows / product->matrix_rows;
    thin->task_matrices = size_clamp(matrices, 1, TASK_RUNS * matrices_in_a_run(product));
    double row_us = (double)(b->depth * ceil_div(b->columns, PANEL)) / ELEMENTWISE_VALUES_PER_US +
                    (double)b->columns * epilogue_value_us(head->epilogue);
    return (Work){multiply_matrices, thin, .count = ceil_div(matrices, thin->task_matrices),
                  .task_us = (double)(thin->task_matrices * product->matrix_rows) * row_us};
}

Work thin_product_work(Head *head) {
    Thin *thin = head->state;
    bool takes_dots = recipe_takes_dots(&thin->product.recipe);
    if (head->turn == 1 && takes_dots)
        return maker_begin(&thin->maker, head, add_spans, thin->lane);
    if (head->turn > 0)
        return NO_WORK;
    thin->head = head;
    thin->lane = FAMILIES[thin->product.recipe.family].sum;
    thin->kernels = head->kernels->lanes[thin->lane];
    return takes_dots ? begin_dots(thin, head) : begin_matrices(thin, head);
}
