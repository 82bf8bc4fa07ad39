// A tensor's bytes on the GPU. They are uploaded once, and stay for as long as the tensor lives.
//
// What the GPU computes is a Tensor too, but one without `data`: it exists only as its mirror.
#pragma once

#include "compute/tensor/tensor.h"

// Sub-byte tensors and single numbers start at 0. NULL when memory is short, on either side.
Tensor *mirror_create(DType dtype, const Shape *shape);

typedef enum { TRANSFER_DONE, TRANSFER_UNDER_WAY, TRANSFER_FAILED } Transfer;

// Goes on uploading the tensor with its scales and zero points. Accepts NULL.
Transfer mirror_upload(const Tensor *tensor);

// Of a tensor that is uploaded, or NULL. It holds until the next upload of any tensor.
void *mirror_data(const Tensor *tensor);
