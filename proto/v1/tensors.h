// Reads tensors, in all their forms, and targets.
//
// Results are left as they are if the field is absent. They are the caller's to release, even
// after a failure.
#pragma once

#include "proto/json/field.h"

// Values that come without a dtype get `bare`; for DTYPE_NONE see numbers_read_tensor.
bool read_tensor(const Field *field, DType bare, Tensor **result);

// Whether a tensor that read_tensor made from the field was written as numbers.
bool came_as_numbers(const Field *field, const Tensor *tensor);

bool read_target(const Field *field, Target *target);
