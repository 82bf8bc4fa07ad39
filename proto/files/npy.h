// numpy's .npy files. Any thread; no shared state.
#pragma once

#include "proto/array.h"
#include "proto/buffer.h"

#define NPY_MAGIC "\x93NUMPY"
#define NPY_MEDIA_TYPE "application/x-npy"

// Describes the array of a whole file, of version 1 to 3, without touching its data.
bool npy_read(const Source *file, Array *array, Error *error);

// numpy's letter for the kind of a dtype, or 0 if numpy lacks the dtype.
char npy_kind(DType dtype);

// The tensor's dtype must have an npy_kind. Its quantisation is not written.
void npy_write(Buffer *out, const Tensor *tensor);
