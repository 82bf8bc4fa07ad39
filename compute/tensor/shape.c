// Shape arithmetic.
#include "compute/tensor/shape.h"

#include <stdio.h>

#include "compute/base/checked.h"

bool shape_is_addressable(const Shape *shape) {
    size_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        count = size_mul(count, size_max(shape->dims[axis], 1));
    return count <= (size_t)1 << 56;
}

size_t shape_count(const Shape *shape) {
    return size_mul(shape_rows(shape), shape_columns(shape));
}

size_t shape_rows(const Shape *shape) {
    size_t rows = 1;
    for (int axis = 0; axis < shape->rank - 1; axis++)
        rows = size_mul(rows, shape->dims[axis]);
    return rows;
}

size_t shape_columns(const Shape *shape) {
    return shape->rank ? shape->dims[shape->rank - 1] : 1;
}

bool shape_equal(const Shape *a, const Shape *b) {
    bool equal = a->rank == b->rank;
    for (int axis = 0; equal && axis < a->rank; axis++)
        equal = a->dims[axis] == b->dims[axis];
    return equal;
}

bool shape_broadcast(const Shape *a, const Shape *b, Shape *result) {
    const Shape *shorter = a->rank < b->rank ? a : b;
    Shape joined = a->rank < b->rank ? *b : *a;
    for (int axis = 0; axis < shorter->rank; axis++) {
        size_t *dim = &joined.dims[joined.rank - shorter->rank + axis];
        if (*dim == 1)
            *dim = shorter->dims[axis];
        else if (shorter->dims[axis] != 1 && shorter->dims[axis] != *dim)
            return false;
    }
    *result = joined;
    return true;
}

bool shape_broadcasts_to(const Shape *from, const Shape *to) {
    Shape joined;
    return shape_broadcast(from, to, &joined) && shape_equal(&joined, to);
}

Shape shape_of_matrices(const Shape *batch, int rank, size_t rows, size_t columns) {
    Shape shape = *batch;
    shape.rank = rank > 0 ? rank : 0;
    shape.dims[shape.rank++] = rows;
    shape.dims[shape.rank++] = columns;
    return shape;
}

ShapeText shape_text(const Shape *shape) {
    ShapeText out = {"["};
    size_t used = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        used += (size_t)snprintf(out.text + used, sizeof out.text - used, axis ? ",%zu" : "%zu",
                                 shape->dims[axis]);
    out.text[used] = ']';
    return out;
}
