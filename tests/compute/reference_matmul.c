#include "tests/compute/reference_matmul.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/compute/reference.h"

// Of the sum of the terms' magnitudes. The worst case grows with K, but the errors of terms with
// random signs do not, and this bound is tight enough to show one term missing among 30,000.
static const double FP32_TOLERANCE = 16 * 0x1p-24;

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
                result.values[start + place] = reference_value(tensor, start + source);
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

// Where in `from` the value at `index` of `to` comes from.
static size_t broadcast_index(const Shape *from, const Shape *to, size_t index) {
    size_t source = 0, stride = 1;
    for (int distance = 1; distance <= from->rank; distance++) {
        size_t size = dimension_from_end(from, distance), full = dimension_from_end(to, distance);
        source += size == 1 ? 0 : index % full * stride;
        stride *= size;
        index /= full;
    }
    return source;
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

// The dtype of the result when the request names none.
static DType natural_dtype(const Matmul *matmul, size_t k) {
    DType a = matmul->a->dtype, b = matmul->b->dtype;
    if (dtype_is_float(a) && dtype_is_float(b))
        return a == b ? a : DTYPE_FP32;
    if (dtype_is_float(a) || dtype_is_float(b))
        return dtype_is_float(a) ? a : b;
    if (matmul->alpha != 1 || matmul->beta != 1 || (matmul->c && dtype_is_float(matmul->c->dtype)))
        return DTYPE_FP32;
    return k > DEEPEST_INT32_SUM ? DTYPE_INT64 : DTYPE_INT32;
}

// Turns the sums in `low` and their magnitudes in `high` into bounds.
static void finish(const Matmul *matmul, DType natural, Expected *expected) {
    const Tensor *c = matmul->beta != 0 ? matmul->c : NULL;
    for (size_t i = 0, count = shape_count(&expected->shape); i < count; i++) {
        double addend = c ? reference_value(c, broadcast_index(&c->shape, &expected->shape, i)) : 0;
        double value = matmul->alpha * expected->low[i] + matmul->beta * addend;
        double magnitude = fabs(matmul->alpha) * expected->high[i] + fabs(matmul->beta * addend);
        double slack = dtype_is_float(natural) && isfinite(value) ? FP32_TOLERANCE * magnitude : 0;
        expected->low[i] = reference_cast(expected->dtype, natural, value - slack);
        expected->high[i] = reference_cast(expected->dtype, natural, value + slack);
    }
}

Expected reference_matmul(const Matmul *matmul) {
    Shape left = matmul->a->shape, right = matmul->b->shape;
    Matrices a =
        matrices_of(matmul->a, left.rank == 1 ? SHAPE(1, left.dims[0]) : left, matmul->trans_a);
    Matrices b =
        matrices_of(matmul->b, right.rank == 1 ? SHAPE(right.dims[0], 1) : right, matmul->trans_b);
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
