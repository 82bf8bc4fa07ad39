// Attention's inner loops. Each query has a lane of its own, so nothing is summed across a vector.
#include <math.h>

#include "compute/cpu/kernels/exponential.h"

enum { PANEL_VECTORS = PANEL / LANES, ROWS = TILE_ROWS * 2 / 3, WIDTH = 3 };

INLINE size_t vector_at(size_t vector, size_t panel_stride) {
    return vector / PANEL_VECTORS * panel_stride + vector % PANEL_VECTORS * LANES;
}

#define EACH_VECTOR(...)                                                                           \
    UNROLLED                                                                                       \
    for (size_t v = 0; v < width; v++)                                                             \
    __VA_ARGS__
#define EACH_ROW(...)                                                                              \
    UNROLLED                                                                                       \
    for (size_t row = 0; row < rows; row++) {                                                      \
        __VA_ARGS__;                                                                               \
    }

INLINE void multiply_tile(const LineProduct *product, size_t first_row, size_t rows, size_t first,
                          size_t width) {
    Floats sums[ROWS][WIDTH], *out[WIDTH];
    const float *lines[WIDTH];
    EACH_VECTOR({
        lines[v] = product->lines.at + vector_at(first + v, product->lines.panel_stride);
        out[v] = (Floats *)(product->sums.at + vector_at(first + v, product->sums.panel_stride) +
                            first_row * PANEL);
    })
    if (product->factors) {
        const Floats *factors = (const Floats *)product->factors + first;
        EACH_ROW(EACH_VECTOR(sums[row][v] = out[v][row * PANEL_VECTORS] * factors[v]))
    } else {
        EACH_ROW(EACH_VECTOR(sums[row][v] = (Floats){0}))
    }
    ptrdiff_t at = (ptrdiff_t)first_row * product->row_step;
    for (size_t k = 0; k < product->depth; k++, at += product->depth_step) {
        Floats line[WIDTH];
        EACH_VECTOR(line[v] = *(const Floats *)(lines[v] + k * PANEL));
        EACH_ROW({
            Floats number =
                BROADCAST(Floats, product->numbers[at + (ptrdiff_t)row * product->row_step]);
            EACH_VECTOR(sums[row][v] = fused_floats(line[v], number, sums[row][v]));
        })
    }
    EACH_ROW(EACH_VECTOR(out[v][row * PANEL_VECTORS] = sums[row][v]))
}

INLINE void multiply_rows(const LineProduct *product, size_t first, size_t width) {
    size_t row = 0;
    for (; row + ROWS <= product->rows; row += ROWS)
        multiply_tile(product, row, ROWS, first, width);
    for (; row + ROWS / 2 <= product->rows; row += ROWS / 2)
        multiply_tile(product, row, ROWS / 2, first, width);
    for (; row < product->rows; row++)
        multiply_tile(product, row, 1, first, width);
}

static void multiply(const LineProduct *given) {
    const LineProduct product = *given; // a copy, because a vector's store could change any field
    size_t vectors = ceil_div(product.lanes, LANES), first = 0;
    for (; first + WIDTH <= vectors; first += WIDTH)
        multiply_rows(&product, first, WIDTH);
    if (vectors - first == 2)
        multiply_rows(&product, first, 2);
    else if (vectors - first == 1)
        multiply_rows(&product, first, 1);
}

#define EACH_LANE(...) _Pragma("omp simd") for (size_t i = 0; i < PANEL; i++) __VA_ARGS__
#define EACH_SCORE(...)                                                                            \
    for (float *line = scores; line < scores + keys * PANEL; line += PANEL)                        \
    EACH_LANE(__VA_ARGS__)

static void weigh(float *scores, size_t keys, RunningSoftmax *softmax, size_t first) {
    float highest[PANEL], centers[PANEL], sums[PANEL] = {0};
    float *restrict was_highest = softmax->highest + first, *restrict total = softmax->sum + first,
                    *restrict shrink = softmax->shrink + first;
    EACH_LANE(highest[i] = was_highest[i]);
    EACH_SCORE(highest[i] = line[i] > highest[i] ? line[i] : highest[i]);
    EACH_LANE(centers[i] = highest[i] == -INFINITY ? 0 : highest[i]);
    EACH_SCORE(sums[i] += line[i] = exp_negative(line[i] - centers[i]));
    EACH_LANE({
        shrink[i] = exp_negative(was_highest[i] - centers[i]);
        total[i] = total[i] * shrink[i] + sums[i];
        was_highest[i] = highest[i];
    })
}

static void replace(float *scores, const float *flags, size_t count, bool where_set, float with) {
    EACH(scores[i] = (flags[i] != 0) == where_set ? with : scores[i]);
}

const AttentionKernels ISA_NAME(attention) = {multiply, weigh, replace};
