// All of these check for floats of 16 or 32 bits, in rows that start on whole runs.
#include "compute/gpu/quick.h"

#include "compute/gpu/mirror.h"

enum { ALIGNMENT = 16 };

static bool is_quick_float(DType dtype) {
    return dtype == DTYPE_FP32 || dtype == DTYPE_FP16 || dtype == DTYPE_BF16;
}

// Rows are counted in 32 bits, so an axis that is longer may as well be endless.
static bool add_row_axis(GpuMatrix *matrix, int *count, ViewAxis axis) {
    if (axis.extent == 1)
        return true;
    if (*count == ROW_AXES || axis.block != 1 || (!matrix->is_column && axis.stride % ROW_RUN))
        return false;
    if (*count < ROW_AXES - 1 && axis.extent < UINT32_MAX)
        matrix->extents[*count] = (uint32_t)axis.extent;
    matrix->strides[(*count)++] = axis.stride;
    return true;
}

static bool describe_rows(const View *view, size_t columns, GpuMatrix *matrix) {
    const ViewAxis *inner = &view->axes[0];
    if (columns == 0 || columns % ROW_RUN || inner->stride > 1 || inner->block != 1 ||
        inner->extent % columns)
        return false;
    DType dtype = view->tensor->dtype;
    *matrix = (GpuMatrix){(char *)mirror_data(view->tensor) + dtype_bytes(dtype, view->first),
                          dtype,
                          inner->stride == 0,
                          {UINT32_MAX, UINT32_MAX},
                          {0}};
    int count = 0;
    bool fits = add_row_axis(matrix, &count,
                             (ViewAxis){inner->extent / columns, inner->stride * columns, 1});
    for (int axis = 1; fits && axis < view->axis_count; axis++)
        fits = add_row_axis(matrix, &count, view->axes[axis]);
    return fits && (matrix->is_column || (uintptr_t)matrix->data % ALIGNMENT == 0);
}

bool quick_source(const View *view, size_t columns, GpuMatrix *matrix) {
    return is_quick_float(view->tensor->dtype) && describe_rows(view, columns, matrix);
}

bool quick_indices(const View *view, size_t columns, GpuMatrix *matrix) {
    DType dtype = view->tensor->dtype;
    return (dtype == DTYPE_INT64 || dtype == DTYPE_INT32) && describe_rows(view, columns, matrix) &&
           matrix->is_column;
}

bool quick_array(GpuRows rows, GpuMatrix *matrix) {
    *matrix = (GpuMatrix){rows.data, rows.dtype, false, {UINT32_MAX, UINT32_MAX}, {rows.stride}};
    return is_quick_float(rows.dtype) && (rows.columns | rows.stride) % ROW_RUN == 0 &&
           (uintptr_t)rows.data % ALIGNMENT == 0;
}

bool quick_target(GpuRows out, size_t first, size_t count, GpuRowMap *map) {
    GpuMatrix unused;
    map->out = out.data;
    map->out_dtype = out.dtype;
    map->out_stride = out.stride;
    map->rows = (uint32_t)count;
    map->columns = (uint32_t)out.columns;
    map->terms.first_row = (uint32_t)first;
    return quick_array(out, &unused) && first + count < INT32_MAX &&
           count * out.columns < INT32_MAX;
}

static bool is_activation(int op) {
    return op > OP_RELU && op < OP_SOFTMAX;
}

static bool quick_term(const Link *link, size_t columns, bool is_relaxed, GpuTerm *term) {
    *term = (GpuTerm){link->op, link->result, link->swap, (float)link->factor, {0}};
    if (!is_quick_float(link->result) || (link->lane != DTYPE_FP32 && link->op != OP_CAST))
        return false;
    if (!link->binary)
        return link->op == OP_CAST || (is_relaxed && is_activation(link->op));
    return link->op >= OP_ADD && link->op <= OP_MAX && link->op != OP_MIN &&
           (!link->other.data.tensor || (link->factor == 1 && reader_is_plain(&link->other) &&
                                         quick_source(&link->other.data, columns, &term->other)));
}

bool quick_terms(const Chain *chain, size_t columns, bool is_relaxed, GpuTerms *terms) {
    terms->count = 0;
    for (const Link *link = chain->links; link < chain->links + chain->link_count; link++)
        if (terms->count == MAX_GPU_TERMS ||
            !quick_term(link, columns, is_relaxed, &terms->at[terms->count++]))
            return false;
    return true;
}

// Whether the operand's rows are evenly spaced, in however many axes they were described.
static bool has_one_stride(const GpuMatrix *matrix) {
    return matrix->data && !matrix->is_column && matrix->strides[1] == 0 &&
           matrix->strides[2] == 0 && matrix->extents[1] == UINT32_MAX;
}

// False if the term has no place after those that the finish has.
static bool add_to_finish(const GpuTerm *term, DType half, size_t first_row, GpuFinish *finish) {
    const GpuMatrix *other = &term->other;
    bool is_relu = term->op == OP_MAX && !other->data && term->number == 0 && !term->swap;
    if (finish->other)
        return false;
    if (is_relu || is_activation(term->op)) {
        bool is_first = !finish->activation;
        finish->activation = is_relu ? OP_RELU : term->op;
        return is_first;
    }
    if (!has_one_stride(other) || (term->op != OP_ADD && term->op != OP_MUL))
        return false;
    if (term->op == OP_ADD && other->strides[0] == 0 && !finish->bias && !finish->activation) {
        finish->bias = other->data;
        finish->bias_dtype = other->dtype;
        return other->dtype == half || other->dtype == DTYPE_FP32;
    }
    finish->other = (char *)other->data + dtype_bytes(half, first_row * other->strides[0]);
    finish->other_stride = other->strides[0];
    finish->gates = term->op == OP_MUL;
    return other->dtype == half;
}

bool quick_finish(const GpuTerms *terms, DType half, bool is_relaxed, GpuFinish *finish) {
    *finish = (GpuFinish){0};
    for (int i = 0; i < terms->count; i++) {
        const GpuTerm *term = &terms->at[i];
        bool rounds_as_stored = term->result == half && (is_relaxed || i + 1 == terms->count);
        if ((term->result != DTYPE_FP32 && !rounds_as_stored) ||
            (term->op != OP_CAST && !add_to_finish(term, half, terms->first_row, finish)))
            return false;
    }
    return true;
}
