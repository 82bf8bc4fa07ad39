// A running job's values, numbered as Step.source is. Those that no step will read again are NULL.
#pragma once

#include "compute/steps/program.h"

// Holds the input alone. NULL when memory is short.
Tensor **values_create(const Program *program);

// Accepts NULL.
void values_destroy(Tensor **values, const Program *program);

// Takes over `result`, which ends a stage at `last`. Returns the next step, or NULL at the end.
const Step *values_advance(Tensor **values, const Program *program, const Step *last,
                           Tensor *result);

static inline const Tensor *operand_tensor(const Operand *operand, Tensor *const *values) {
    return *operand->variable ? values[operand->value] : operand->tensor;
}
