// Grows a tensor by rows, at the cost of the new rows.
#pragma once

#include "compute/base/budget.h"
#include "compute/tensor/tensor.h"

// Whether rows can be added: the tensor has an axis, and no two rows share a scale or zero point.
bool tensor_check_appendable(const Tensor *tensor, Error *error);

// A new tensor with the rows of `more` after those of `tensor`, along the first axis. They must
// agree in dtype, in the other axes and in the layout of their quantisation. Any thread.
//
// `tensor` stays as it is. The result shares its pages and its packed weights, unless `tensor` has
// been appended to before. A small tensor is copied each time it has grown by a quarter, and a
// large one that is not `mapped` each time it has doubled.
Tensor *tensor_append_rows(Tensor *tensor, const Tensor *more, Error *error);

typedef struct {
    MemoryUse use;
    size_t expected_bytes; // that are still to come, at most; so many are then never copied twice
    bool is_unused; // it has no packed weights to share, so the result need not keep it alive
} Growth;

// The same, where more is known. tensor_append_rows charges USE_STORAGE and expects nothing.
Tensor *tensor_grow(Tensor *tensor, const Tensor *more, const Growth *growth, Error *error);

// Whether some of its data is `mapped`, or was when it began to grow. Accepts NULL.
bool tensor_lies_in_file(const Tensor *tensor);
