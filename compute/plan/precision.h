// How much exactness the client permits us to give up.
#pragma once

typedef enum {
    PRECISION_FULL,
    PRECISION_TF32,
    PRECISION_BF16,
    PRECISION_INT8,
    PRECISION_FP16,
    PRECISION_COUNT
} Precision;

extern const char *const PRECISION_NAMES[PRECISION_COUNT];
