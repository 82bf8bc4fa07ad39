// Puts views and readers into the terms of the GPU's kernels.
#pragma once

#include "compute/gpu/kernels.h"
#include "compute/tensor/view.h"

// The tensors must be uploaded.
GpuView describe_view(const View *view);
GpuView describe_over(const Tensor *tensor, const Shape *shape); // accepts NULL
GpuReader describe_reader(const TensorReader *reader, DType lane);

// The tensor's data in its own order. Accepts NULL.
GpuView describe_tensor(const Tensor *tensor);

// Values one after another.
GpuReader describe_array(const void *data, DType dtype);

// New memory for `count` rows, with the alignment that products need.
GpuRows aligned_rows_create(DType dtype, size_t count, size_t columns);

// Whether the reader's tensor is such rows as it stands.
bool reader_has_aligned_rows(const TensorReader *reader, DType dtype, size_t columns);

// Converts `count` rows of the reader from `first` on, to the rows of `out` from `at` on.
void copy_rows(const TensorReader *reader, size_t first, size_t count, GpuRows out, size_t at);

// The same rows without the first `count`.
GpuRows rows_after(GpuRows rows, size_t count);
