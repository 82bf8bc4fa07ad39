// The kernels of compute/gpu/kernels.h and rows.h. They assert what a card would need.
#include "tests/gpu/fake/values.h"

#include <assert.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>

static bool is_aligned(const void *data, size_t stride_bytes) {
    return ((uintptr_t)data | stride_bytes) % 16 == 0;
}

static void run_links(const GpuMap *map, size_t position, Number value) {
    for (const GpuLink *link = map->links; link < map->links + map->link_count; link++) {
        DType lane = link->other.lane;
        Number other = number_of(lane, link->factor);
        if (link->other.data.dtype)
            other = binary(OP_MUL, reader_at(&link->other, position), other);
        value = as(lane, value);
        value = link->binary
                    ? binary(link->op, link->swap ? other : value, link->swap ? value : other)
                    : unary(link->op, value);
        value = op_compares(link->op) ? value : as(link->result, value);
    }
    size_t index = position - map->out_origin, columns = map->out.columns;
    store(map->out.dtype, map->out.data, index / columns * map->out.stride + index % columns,
          value);
}

void fake_map(const GpuMap *all) {
    for (size_t position = all->first; position < all->first + all->count; position++)
        run_links(all, position, reader_at(&all->source, position - all->source_origin));
}

void fake_map_rows(const GpuMap *all) {
    size_t columns = all->out.columns;
    double *row = room_for(columns, sizeof *row);
    for (size_t first = all->first; first < all->first + all->count; first += columns) {
        for (size_t i = 0; i < columns; i++)
            row[i] = real(reader_at(&all->source, first + i));
        normalise(all->op, all->epsilon, row, columns);
        for (size_t i = 0; i < columns; i++)
            run_links(all, first + i, number_of(all->source.lane, row[i]));
    }
    free(row);
}

void fake_fit_scales(const GpuScaling *all) {
    float(*reach)[2] = room_for(all->entries, sizeof *reach);
    for (size_t i = 0; i < all->count; i++) {
        float value = (float)real(reader_at(&all->source, i));
        float *side = &reach[locate(&all->scales, i)][value > 0];
        *side = fmaxf(*side, fabsf(value));
        if (!isfinite(value))
            fail_check(all->check);
    }
    for (size_t i = 0; i < all->entries; i++) {
        float below = reach[i][0], above = reach[i][1];
        float span = all->zero_points ? below + above : fmaxf(below, above);
        float scale =
            (float)((isinf(span) ? (double)below + above : span) / dtype_largest(all->target));
        scale = scale >= FLT_MIN && scale <= FLT_MAX ? scale : 1;
        store(DTYPE_FP32, (void *)all->scales.data, i, number_of(DTYPE_FP32, scale));
        if (all->zero_points)
            store(all->target, all->zero_points, i, number_of(DTYPE_FP32, rintf(below / scale)));
    }
    free(reach);
}

static bool beats(Number a, Number b, bool smallest) {
    return binary(smallest ? OP_LT : OP_GT, a, b).code || (isnan(real(b)) && !isnan(real(a)));
}

static void rank_row(const GpuTopK *all, size_t row, bool *is_out) {
    const GpuRows *scores = &all->scores, *values = &all->values;
    size_t columns = scores->columns, first = (all->first_row + row) * values->columns;
    for (size_t i = 0; i < columns; i++)
        is_out[i] = all->allow.dtype;
    for (size_t i = 0; i < all->allow_count; i++)
        is_out[(size_t)real(view_at(&all->allow, i))] = false;
    for (size_t i = 0; i < all->deny_count; i++)
        is_out[(size_t)real(view_at(&all->deny, i))] = true;
    for (size_t i = 0; all->mask.dtype && i < columns; i++)
        is_out[i] |=
            !as(DTYPE_BOOL, view_at(&all->mask, (all->first_row + row) * columns + i)).code;
    for (size_t place = first; place < first + values->columns; place++) {
        Number best = {scores->dtype, 0}, column = {DTYPE_INT64, SIZE_MAX};
        for (size_t i = 0; i < columns; i++) {
            Number score = load(scores->dtype, scores->data, row * columns + i);
            if (!is_out[i] && (column.code == SIZE_MAX || beats(score, best, all->smallest))) {
                best = score;
                column.code = i;
            }
        }
        is_out[column.code == SIZE_MAX ? 0 : column.code] = true;
        store(values->dtype, values->data, place, best);
        store(DTYPE_INT64, all->indices, place, column);
    }
}

void fake_top_k(const GpuTopK *all) {
    bool *is_out = room_for(all->scores.columns, sizeof *is_out);
    for (size_t row = 0; row < all->rows; row++)
        rank_row(all, row, is_out);
    free(is_out);
}

// Products

// For free. Each entry is a double or an integer, as the dtype is.
typedef union {
    double real;
    uint64_t whole;
} Term;

static Term *unpack(const GpuRows *rows, size_t first, size_t count) {
    assert(is_aligned(rows->data, dtype_bytes(rows->dtype, rows->stride)));
    Term *terms = room_for(count * rows->columns, sizeof *terms), *term = terms;
    for (size_t row = 0; row < count; row++)
        for (size_t k = 0; k < rows->columns; k++) {
            Number value = load(rows->dtype, rows->data, first + row * rows->stride + k);
            *term++ = dtype_is_float(rows->dtype) ? (Term){.real = real(value)}
                                                  : (Term){.whole = as(DTYPE_INT64, value).code};
        }
    return terms;
}

static Number dot(DType dtype, const Term *a, const Term *b, size_t depth) {
    double sum = 0;
    uint64_t whole = 0;
    for (size_t k = 0; k < depth; k++) {
        if (dtype_is_float(dtype))
            sum += a[k].real * b[k].real;
        else
            whole += a[k].whole * b[k].whole;
    }
    return dtype_is_float(dtype) ? number_of(dtype == DTYPE_FP64 ? dtype : DTYPE_FP32, sum)
                                 : (Number){DTYPE_INT64, whole};
}

static Number finish(const GpuProduct *all, size_t row, size_t column, Number sum) {
    const GpuFinish *finish = &all->finish;
    if (!finish->bias && !finish->activation && !finish->other)
        return sum;
    assert(all->out.dtype == all->a.dtype && all->matrices == 1 &&
           all->out.columns % ROW_RUN == 0 && is_aligned(finish->bias, 0) &&
           is_aligned(finish->other, 2 * finish->other_stride));
    if (finish->bias)
        sum = binary(OP_ADD, sum, as(DTYPE_FP32, load(finish->bias_dtype, finish->bias, column)));
    if (finish->activation)
        sum = unary(finish->activation, sum);
    if (!finish->other)
        return sum;
    Number other = load(all->out.dtype, finish->other, row * finish->other_stride + column);
    return binary(finish->gates ? OP_MUL : OP_ADD, sum, as(DTYPE_FP32, other));
}

void fake_multiply(const GpuProduct *all) {
    size_t depth = all->a.columns, columns = all->out.columns;
    assert(dtype_bits(all->a.dtype) == dtype_bits(all->b.dtype) && all->b.columns == depth);
    for (size_t matrix = 0, first = 0; matrix < all->matrices; matrix++, first += all->rows) {
        Term *a = unpack(&all->a, first * all->a.stride, all->rows);
        Term *b = unpack(&all->b, matrix * all->b_step, columns);
        for (size_t row = 0; row < all->rows; row++)
            for (size_t column = 0; column < columns; column++)
                store(all->out.dtype, all->out.data, (first + row) * columns + column,
                      finish(all, row, column,
                             dot(all->a.dtype, a + row * depth, b + column * depth, depth)));
        free(a);
        free(b);
    }
}

void fake_sum_rows(const GpuRowSums *all) {
    Term *terms = unpack(&all->rows, 0, all->count), *term = terms;
    for (size_t row = 0; row < all->count; row++) {
        Number sum = {DTYPE_INT64, 0};
        for (size_t k = 0; k < all->rows.columns; k++)
            sum.code += term++->whole;
        store(DTYPE_INT64, all->sums, row, sum);
    }
    free(terms);
}

// The quick kernels

static Number matrix_at(const GpuMatrix *matrix, size_t row, size_t column, size_t shift) {
    const uint32_t *extents = matrix->extents;
    size_t start = row % extents[0] * matrix->strides[0] +
                   row / extents[0] % extents[1] * matrix->strides[1] +
                   row / extents[0] / extents[1] * matrix->strides[2] + shift;
    assert(matrix->is_column || is_aligned(matrix->data, 2 * start));
    return load(matrix->dtype, matrix->data, start + (matrix->is_column ? 0 : column));
}

static void run_terms(const GpuRowMap *all, size_t row, size_t column, Number value) {
    for (const GpuTerm *term = all->terms.at; term < all->terms.at + all->terms.count; term++) {
        Number other = number_of(DTYPE_FP32, term->number);
        if (term->other.data)
            other = as(DTYPE_FP32, matrix_at(&term->other, all->terms.first_row + row, column, 0));
        value = as(DTYPE_FP32, value);
        value = term->op < OP_RELU
                    ? binary(term->op, term->swap ? other : value, term->swap ? value : other)
                    : unary(term->op, value);
        value = as(term->result, value);
    }
    assert(all->columns % ROW_RUN == 0 && is_aligned(all->out, 2 * all->out_stride));
    store(all->out_dtype, all->out, row * all->out_stride + column, value);
}

void fake_move_rows(const GpuRowMap *all) {
    for (size_t row = 0, place = 0; row < all->rows; row++) {
        size_t from = all->first_source_row + row;
        if (all->indices.data && !resolve_index(matrix_at(&all->indices, from, 0, 0),
                                                all->index_limit, all->check, &place))
            continue;
        for (size_t i = 0; i < all->columns; i++)
            run_terms(all, row, i, matrix_at(&all->source, from, i, place * all->index_stride));
    }
}

void fake_normalise_rows(const GpuRowMap *all) {
    double *values = room_for(all->columns, sizeof *values);
    for (size_t row = 0; row < all->rows; row++) {
        for (size_t i = 0; i < all->columns; i++)
            values[i] = real(matrix_at(&all->source, all->first_source_row + row, i, 0));
        normalise(all->op, all->epsilon, values, all->columns);
        for (size_t i = 0; i < all->columns; i++)
            run_terms(all, row, i, number_of(DTYPE_FP32, values[i]));
    }
    free(values);
}
