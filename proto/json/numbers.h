// Reads tensors and settings that are written as JSON numbers.
#pragma once

#include "proto/json/field.h"

// Whether the field is an array or a single value: a number, true, false, or "NaN" and its kin.
bool numbers_present(const Field *field);

// DTYPE_NONE reads bare values: fp32 with Tensor.as_fp64, or bool if they start with true or false.
// Without `shape`, the nesting gives it. NULL on failure.
Tensor *numbers_read_tensor(const Field *field, DType dtype, const Shape *shape);

// Leaves `result` as it is if the field is absent.
bool numbers_read_double(const Field *field, double *result);
