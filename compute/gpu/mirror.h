// A tensor's bytes on the GPU. They are uploaded once, and stay for as long as the tensor lives.
//
// A tensor that is `on_device` is in the GPU's memory already.
#pragma once

#include "compute/run/backend.h"

// Up to this, a copy in the kernels' own queue is quicker than one beside them.
enum { MAX_SENT_BYTES = 768 << 10 };

// A tensor without `data`, for a kernel's own use. A sub-byte one starts zeroed.
// NULL when memory is short, on either side.
Tensor *mirror_create(DType dtype, const Shape *shape);

// Goes on uploading the tensor with its scales and zero points. Accepts NULL.
Transfer mirror_upload(const Tensor *tensor);

// Of a tensor that is uploaded, or NULL. It holds until the next upload of any tensor.
void *mirror_data(const Tensor *tensor);
