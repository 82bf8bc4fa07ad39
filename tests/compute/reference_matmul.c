// Sums each result in float64, with the bound on its error.
#include "tests/compute/reference_matmul.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/compute/reference.h"

// Of the sum of the terms' magnitudes. The worst case grows with K, but the errors of terms with
// random signs do not, and this bound is tight enough to show one term missing among 30,000.
static const double FP32_TOLERANCE = 16 * 0x1p-24, FP64_TOLERANCE = 32 * 0x1p-53;

enum { DEEPEST_INT32_SUM = 33025 };

// An operand as row-major matrices, after its transpose.
typedef struct {
    Shape batch;
    size_t rows, columns;
    double *values;
} Matrices;

static double *doubles(size_t count) {
    double *values = calloc(count + 1, sizeof *values);
    if (!values)
        ck_abort_msg("no memory for %zu values", count);
    return values;
}

// `shape` is the tensor's, made 2-D if it is a vector.
static Matrices matrices_of(const Tensor *tensor, Shape shape, bool transposed) {
    Matrices result = {.batch = transposed ? shape_transposed(shape) : shape};
    result.columns = result.batch.dims[--result.batch.rank];
    result.rows = result.batch.dims[--result.batch.rank];

    size_t count = shape_count(&shape), area = result.rows * result.columns;
    result.values = doubles(count);
    for (size_t start = 0; start < count; start += area)
        for (size_t row = 0; row < result.rows; row++)
            for (size_t column = 0; column < result.columns; column++) {
                size_t place = row * result.columns + column;
                size_t source = transposed ? column * result.rows + row : place;
                result.values[start + place] = reference_dequantised(tensor, start + source);
            }
    return result;
}

static size_t dimension_from_end(const Shape *shape, int distance) {
    return distance <= shape->rank ? shape->dims[shape->rank - distance] : 1;
}

static Shape broadcast(const Shape *a, const Shape *b) {
    Shape result = {.rank = a->rank > b->rank ? a->rank : b->rank};
    for (int distance = 1; distance <= result.rank; distance++) {
        size_t size = dimension_from_end(a, distance);
        result.dims[result.rank - distance] = size == 1 ? dimension_from_end(b, distance) : size;
    }
    return result;
}

static size_t broadcast_index(const Shape *from, const Shape *to, size_t index) {
    return reference_index(from, to, NULL, index);
}

static void quantise_rows(Matrices *a) {
    for (size_t row = 0; row < shape_count(&a->batch) * a->rows; row++) {
        double *values = a->values + row * a->columns, largest = 0;
        for (size_t k = 0; k < a->columns; k++)
            largest = fmax(largest, fabs(values[k]));
        float scale = largest > 0 ? (float)largest / 127 : 1;
        for (size_t k = 0; k < a->columns; k++)
            values[k] = (double)rintf((float)values[k] / scale) * scale;
    }
}

static void multiply(const double *a, const double *b, size_t m, size_t n, size_t k,
                     double *restrict sums, double *restrict magnitudes) {
    for (size_t row = 0; row < m; row++)
        for (size_t depth = 0; depth < k; depth++)
            for (size_t column = 0; column < n; column++) {
                double term = a[row * k + depth] * b[depth * n + column];
                sums[row * n + column] += term;
                magnitudes[row * n + column] += fabs(term);
            }
}

static bool has_whole_codes(const Tensor *tensor) {
    const Tensor *zero_point = tensor->quantisation.zero_point;
    return !dtype_is_float(tensor->dtype) && !(zero_point && dtype_is_float(zero_point->dtype));
}

static bool is_whole(const Tensor *tensor) {
    return !tensor || (has_whole_codes(tensor) && !tensor->quantisation.scale);
}

// The dtype of the result when the request names none.
static DType natural_dtype(const MatmulCase *matmul, size_t k) {
    DType a = matmul->a->dtype, b = matmul->b->dtype;
    if (is_whole(matmul->a) && is_whole(matmul->b) && is_whole(matmul->c) && matmul->alpha == 1 &&
        matmul->beta == 1) {
        bool bytes = dtype_bits(a) <= 8 && dtype_bits(b) <= 8;
        return bytes && k <= DEEPEST_INT32_SUM ? DTYPE_INT32 : DTYPE_INT64;
    }
    if (a == DTYPE_FP64 || b == DTYPE_FP64)
        return DTYPE_FP64;
    bool a_counts = dtype_is_float(a) && dtype_bits(a) > 8;
    bool b_counts = dtype_is_float(b) && dtype_bits(b) > 8;
    if (a_counts != b_counts)
        return a_counts ? a : b;
    return a_counts && a == b ? a : DTYPE_FP32;
}

static double broadcast_value(const Tensor *tensor, const Shape *shape, size_t index) {
    return tensor ? reference_dequantised(tensor, broadcast_index(&tensor->shape, shape, index))
                  : 1;
}

// An integer c joins an integer sum, and so shares its scales. Those must not be transposed.
static double addend_at(const MatmulCase *matmul, const Shape *shape, size_t index) {
    if (!matmul->c || matmul->beta == 0)
        return 0;
    double addend = broadcast_value(matmul->c, shape, index);
    if (!has_whole_codes(matmul->a) || !has_whole_codes(matmul->b) || !is_whole(matmul->c))
        return addend;
    return addend * broadcast_value(matmul->a->quantisation.scale, shape, index) *
           broadcast_value(matmul->b->quantisation.scale, shape, index);
}

// Turns the sums in `low` and their magnitudes in `high` into bounds.
static void finish(const MatmulCase *matmul, DType natural, Expected *expected) {
    double tolerance = natural == DTYPE_FP64 ? FP64_TOLERANCE : FP32_TOLERANCE;
    for (size_t i = 0, count = shape_count(&expected->shape); i < count; i++) {
        double addend = addend_at(matmul, &expected->shape, i);
        double value = matmul->alpha * expected->low[i] + matmul->beta * addend;
        double magnitude = fabs(matmul->alpha) * expected->high[i] + fabs(matmul->beta * addend);
        double slack = dtype_is_float(natural) && isfinite(value) ? tolerance * magnitude : 0;
        expected->low[i] = (double)reference_cast(expected->dtype, natural, value - slack);
        expected->high[i] = (double)reference_cast(expected->dtype, natural, value + slack);
    }
}

Expected reference_matmul(const MatmulCase *matmul) {
    Shape left = matmul->a->shape, right = matmul->b->shape;
    Matrices a =
        matrices_of(matmul->a, left.rank == 1 ? SHAPE(1, left.dims[0]) : left, matmul->trans_a);
    Matrices b =
        matrices_of(matmul->b, right.rank == 1 ? SHAPE(right.dims[0], 1) : right, matmul->trans_b);
    if (matmul->precision == PRECISION_INT8)
        quantise_rows(&a);
    size_t m = a.rows, n = b.columns, k = a.columns;
    Shape batch = broadcast(&a.batch, &b.batch);
    DType natural = natural_dtype(matmul, k);

    Expected expected = {.dtype = matmul->to ? matmul->to : natural, .shape = batch};
    if (left.rank > 1)
        expected.shape.dims[expected.shape.rank++] = m;
    if (right.rank > 1)
        expected.shape.dims[expected.shape.rank++] = n;
    expected.low = doubles(shape_count(&expected.shape));
    expected.high = doubles(shape_count(&expected.shape));

    for (size_t i = 0; i < shape_count(&batch); i++)
        multiply(a.values + broadcast_index(&a.batch, &batch, i) * m * k,
                 b.values + broadcast_index(&b.batch, &batch, i) * k * n, m, n, k,
                 expected.low + i * m * n, expected.high + i * m * n);
    finish(matmul, natural, &expected);
    free(a.values);
    free(b.values);
    return expected;
}

bool expected_matches(const Expected *expected, const Tensor *result, Mismatch *mismatch) {
    if (result->dtype != expected->dtype || !shape_equal(&result->shape, &expected->shape)) {
        snprintf(mismatch->text, sizeof mismatch->text, "the result is %s, not %s%s",
                 tensor_text(result).text, dtype_name(expected->dtype),
                 shape_text(&expected->shape).text);
        return false;
    }
    for (size_t i = 0, count = shape_count(&result->shape); i < count; i++) {
        double value = reference_value(result, i), low = expected->low[i], high = expected->high[i];
        if (isnan(low) ? isnan(value) : low <= value && value <= high)
            continue;
        snprintf(mismatch->text, sizeof mismatch->text, "value %zu is %.10g, not %.10g to %.10g", i,
                 value, low, high);
        return false;
    }
    return true;
}

void expected_clear(Expected *expected) {
    free(expected->low);
    free(expected->high);
}
