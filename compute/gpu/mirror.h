// A tensor's bytes on the GPU. They are uploaded once, and stay for as long as the tensor lives.
//
// A tensor that is `on_device` is in the GPU's memory already.
#pragma once

#include "compute/run/backend.h"

// A tensor without `data`, for a kernel's own use. Sub-byte tensors and single numbers start at 0.
// NULL when memory is short, on either side.
Tensor *mirror_create(DType dtype, const Shape *shape);

// Goes on uploading the tensor with its scales and zero points. Accepts NULL.
Transfer mirror_upload(const Tensor *tensor);

// Of a tensor that is uploaded, or NULL. It holds until the next upload of any tensor.
void *mirror_data(const Tensor *tensor);
