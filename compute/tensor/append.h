// Grows a tensor by rows, at the cost of the new rows.
#pragma once

#include "compute/tensor/tensor.h"

// Whether rows can be added: the tensor has an axis, and no two rows share a scale or zero point.
bool tensor_check_appendable(const Tensor *tensor, Error *error);

// A new tensor with the rows of `more` after those of `tensor`, along the first axis. They must
// agree in dtype, in the other axes and in the layout of their quantisation. Any thread.
//
// `tensor` stays as it is. The result shares its pages and its packed weights, unless `tensor` has
// been appended to before. A tensor that is not `mapped` is copied each time it has doubled.
Tensor *tensor_append_rows(Tensor *tensor, const Tensor *more, Error *error);
