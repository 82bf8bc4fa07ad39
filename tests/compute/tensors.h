// Tensors for tests. Whatever cannot be built fails the test, so no result needs checking.
#pragma once

#include "tests/support/suite.h"

#include "compute/base/checked.h"
#include "compute/tensor/quantisation.h"
#include "tests/support/guard.h"
#include "tests/support/random.h"

// SHAPE(2, 3)
#define SHAPE(...) ((Shape){COUNT_OF(((size_t[]){__VA_ARGS__})), {__VA_ARGS__}})
#define SCALAR ((Shape){0})

// TENSOR(DTYPE_FP32, SHAPE(2), 1, 2)
#define TENSOR(dtype, shape, ...) tensor_of(dtype, shape, (const double[]){__VA_ARGS__})

enum { FIRST_DTYPE = DTYPE_NONE + 1 };

// With the last two axes swapped.
Shape shape_transposed(Shape shape);

Tensor *tensor_filled(DType dtype, Shape shape, double value);

// Floats are uniform in [-1, 1]; integers cover their whole range.
Tensor *tensor_random(Random *random, DType dtype, Shape shape);

Tensor *tensor_of(DType dtype, Shape shape, const double *values);

// Uniform in [low, high], as far as the dtype reaches.
Tensor *tensor_between(Random *random, DType dtype, Shape shape, double low, double high);

// Any bits at all: for floats that is every magnitude, with subnormals and NaNs.
Tensor *tensor_any_bits(Random *random, DType dtype, Shape shape);

// The spec takes the tensors; either may be NULL. A `block` of rank 0 is none.
QuantisationSpec spec_of(Tensor *scale, Tensor *zero_point, Shape block);

// Clears the spec, and returns `tensor`.
Tensor *tensor_quantised(Tensor *tensor, QuantisationSpec spec);

// A copy whose data touches a guard page. No back end has seen it, so nothing is packed for it.
Tensor *tensor_guarded(const Tensor *tensor, GuardSide side);

void tensor_set(Tensor *tensor, size_t index, double value);

// The same dtype, shape and bytes.
bool tensor_identical(const Tensor *a, const Tensor *b);

// "fp16[2,3]", returned by value.
typedef struct {
    char text[sizeof(ShapeText) + 16];
} TensorText;
TensorText tensor_text(const Tensor *tensor);
