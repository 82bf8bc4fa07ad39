// Turns element-wise steps into links of an epilogue.
#pragma once

#include "compute/cpu/epilogue.h"

// A job's values so far, numbered as Step.source is. Those no longer needed are NULL.
static inline const Tensor *operand_tensor(const Operand *operand, Tensor *const *values) {
    return *operand->variable ? values[operand->value] : operand->tensor;
}

// Adds what is element-wise in a step, for any op but matmul. For a cast, epilogue->output must be
// its result already, with its quantisation.
void fuse_step(Epilogue *epilogue, const Program *program, const Step *step, Tensor *const *values);
