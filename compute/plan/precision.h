// How much exactness the client permits us to give up.
#pragma once

#include "compute/tensor/dtype.h"

typedef enum {
    PRECISION_FULL,
    PRECISION_TF32,
    PRECISION_BF16,
    PRECISION_INT8,
    PRECISION_FP16,
    PRECISION_COUNT
} Precision;

extern const char *const PRECISION_NAMES[PRECISION_COUNT];

// The 16-bit dtype that the precision names, or DTYPE_NONE.
static inline DType precision_half(Precision precision) {
    return precision == PRECISION_FP16   ? DTYPE_FP16
           : precision == PRECISION_BF16 ? DTYPE_BF16
                                         : DTYPE_NONE;
}
