// Shapes and numpy's broadcasting.
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { MAX_RANK = 8 };

// OpenCL kernels read only what comes before this.
#ifndef __OPENCL_C_VERSION__

typedef struct {
    int rank;
    size_t dims[MAX_RANK];
} Shape;

// Whether the non-zero dimensions multiply to at most 2^56. After that check no product of
// dimensions, nor its size in bits, can overflow.
bool shape_is_addressable(const Shape *shape);

// The number of values; SIZE_MAX on overflow.
size_t shape_count(const Shape *shape);

// Any shape seen as a matrix: the last axis is its columns, all the others its rows.
size_t shape_rows(const Shape *shape);
size_t shape_columns(const Shape *shape);

bool shape_equal(const Shape *a, const Shape *b);

// False where the two do not broadcast. `result` may be one of them.
bool shape_broadcast(const Shape *a, const Shape *b, Shape *result);
bool shape_broadcasts_to(const Shape *from, const Shape *to);

// The first `rank` dimensions of `batch`, if `rank` is positive, and then the two given.
Shape shape_of_matrices(const Shape *batch, int rank, size_t rows, size_t columns);

// "[2,3]", returned by value: printf("%s", shape_text(&shape).text).
typedef struct {
    char text[MAX_RANK * 21 + 3];
} ShapeText;
ShapeText shape_text(const Shape *shape);

#endif
