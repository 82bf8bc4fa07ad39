// Whole numbers that may depend on the shapes of a graph's inputs: sizes, strides and offsets.
//
// A Dim is the number itself, or a code for a formula in the graph's symbols. Formulas are kept in
// one canonical form, so two Dims that compare equal are equal in every job.
#pragma once

#include <stdint.h>

#include "compute/base/error.h"
#include "compute/tensor/shape.h"

typedef struct Graph Graph;
typedef int64_t Dim;

typedef struct {
    int rank;
    Dim at[MAX_RANK];
} Dims;

// The codes lie in a narrow band that no size or index comes near.
#define FIRST_DIM_CODE (INT64_MIN + (INT64_C(1) << 32))
enum { MAX_FORMULAS = 1 << 15 };

static inline bool dim_is_fixed(Dim dim) {
    return dim < FIRST_DIM_CODE || dim >= FIRST_DIM_CODE + MAX_FORMULAS;
}

// For a number from a file, which could otherwise be taken for a code.
static inline Dim dim_of(int64_t number) {
    return dim_is_fixed(number) ? number : FIRST_DIM_CODE - 1;
}

// The size of an input's axis. Equal names give one symbol, and NULL a new one each time.
Dim dim_symbol(Graph *graph, const char *name);

Dim dim_add(Graph *graph, Dim a, Dim b);
Dim dim_sub(Graph *graph, Dim a, Dim b);
Dim dim_mul(Graph *graph, Dim a, Dim b);
Dim dim_div(Graph *graph, Dim a, Dim b); // rounds down
Dim dim_min(Graph *graph, Dim a, Dim b);
Dim dim_max(Graph *graph, Dim a, Dim b);

// Whether a is `quotient` times b in every job.
bool dim_divides(Graph *graph, Dim b, Dim a, Dim *quotient);

// Whether a <= b in every job. False also where that cannot be shown. If the proof needs an axis
// not to be empty, jobs in which it is empty will be refused.
bool dim_is_at_most(Graph *graph, Dim a, Dim b);

// These refuse the graph if they can never hold, and else the jobs in which they do not. `what` is
// static, and names the two in the plural: "the inner sizes". The first returns the simpler one.
Dim dim_require_equal(Graph *graph, Dim a, Dim b, const char *what);
void dim_require_at_most(Graph *graph, Dim a, Dim b, const char *what);

// numpy's rule.
Dim dim_broadcast(Graph *graph, Dim a, Dim b);
Dims dims_broadcast(Graph *graph, const Dims *a, const Dims *b);

// Of the axes from `first` up to `end`, and of all.
Dim dims_product(Graph *graph, const Dims *dims, int first, int end);
Dim dims_count(Graph *graph, const Dims *dims);

bool dims_equal(const Dims *a, const Dims *b);
bool dims_are_fixed(const Dims *dims);
Dims dims_of_shape(const Shape *shape);

// "[batch,12,2*tokens+1]", cut short if need be.
typedef struct {
    char text[160];
} DimsText;
DimsText dims_text(const Graph *graph, const Dims *dims);

// In a job. `sizes` holds the value of each of the graph's formulas, and is NULL if it has none.

static inline int64_t dim_in(const int64_t *sizes, Dim dim) {
    return dim_is_fixed(dim) ? dim : sizes[dim - FIRST_DIM_CODE];
}

static inline Shape dims_in(const int64_t *sizes, const Dims *dims) {
    Shape shape = {.rank = dims->rank};
    for (int axis = 0; axis < dims->rank; axis++)
        shape.dims[axis] = (size_t)dim_in(sizes, dims->at[axis]);
    return shape;
}

// Of sizes that are all fixed.
static inline Shape dims_as_shape(const Dims *dims) {
    Shape shape = {.rank = dims->rank};
    for (int axis = 0; axis < dims->rank; axis++)
        shape.dims[axis] = (size_t)dims->at[axis];
    return shape;
}

// Given the symbols, fills in the other formulas and checks what the graph requires of them. The
// sizes are filled in even if that fails.
bool dims_evaluate(const Graph *graph, int64_t *sizes, Error *error);
