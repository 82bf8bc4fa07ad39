// Tensors for tests. Whatever cannot be built fails the test, so no result needs checking.
#pragma once

#include "tests/support/suite.h"

#include "compute/checked.h"
#include "compute/tensor.h"
#include "tests/support/guard.h"
#include "tests/support/random.h"

// SHAPE(2, 3)
#define SHAPE(...) ((Shape){COUNT_OF(((size_t[]){__VA_ARGS__})), {__VA_ARGS__}})
#define SCALAR ((Shape){0})

// With the last two axes swapped.
Shape shape_transposed(Shape shape);

Tensor *tensor_filled(DType dtype, Shape shape, double value);

// Floats are uniform in [-1, 1]; integers cover their whole range.
Tensor *tensor_random(Random *random, DType dtype, Shape shape);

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
