// Reads runs of values through views and readers.
#pragma once

#include "compute/cpu/work.h"
#include "compute/tensor/view.h"

// Both give at most RUN values in `dtype`, which has whole bytes. view_read returns the tensor's
// own memory where it can, and otherwise fills the buffer.
void view_copy(const Kernels *kernels, const View *view, size_t position, size_t count, DType dtype,
               void *buffer);
const void *view_read(const Kernels *kernels, const View *view, size_t position, size_t count,
                      DType dtype, void *buffer);

// The same for entries of a tensor that are `stride` apart, which may be 0.
const void *entries_read(const Kernels *kernels, const Tensor *tensor, size_t entry, size_t stride,
                         size_t count, DType dtype, void *buffer);
void entries_copy(const Kernels *kernels, const Tensor *tensor, size_t entry, size_t stride,
                  size_t count, DType dtype, void *buffer);

// Runs of `count` values, `step` positions apart.
typedef struct {
    size_t position, step, rows, count;
} Rows;

// view_copy for each, to buffers that are ROW_STRIDE apart.
void view_copy_rows(const Kernels *kernels, const View *view, Rows rows, DType dtype,
                    uint8_t *buffers);

// A hint that these positions of a flat view will be read soon. They may lie past its end.
void view_prefetch(const View *view, size_t position, size_t count);

// As for views, but unless the reader is plain, `dtype` is a lane: fp32, fp64, int64 or uint64.
const void *reader_read(const Kernels *kernels, const TensorReader *reader, size_t position,
                        size_t count, DType dtype, void *buffer);
void reader_copy(const Kernels *kernels, const TensorReader *reader, size_t position, size_t count,
                 DType dtype, void *buffer);
void reader_copy_rows(const Kernels *kernels, const TensorReader *reader, Rows rows, DType dtype,
                      uint8_t *buffers);
