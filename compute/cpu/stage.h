// A stage is the steps of a job that are computed in one go: a source, and what fuses behind it.
#pragma once

#include "compute/cpu/auto_scale.h"
#include "compute/cpu/top_k.h"
#include "compute/plan/product.h"

// In order. A stage skips those it has no use for.
typedef enum {
    PHASE_MEASURE, // automatic scales
    PHASE_DERIVE,
    PHASE_PRODUCT, // a GEMM, perhaps shared with other jobs, feeds the epilogue
    PHASE_MAP,     // or else the source does
    PHASE_SORT,    // top_k
    PHASE_DONE,
} Phase;

typedef struct {
    const Step *first, *last;
    const Tensor *source;
    Tensor *output, *indices;
    Phase phase;
    Work work; // of the phase, unless that is PHASE_PRODUCT
    Epilogue epilogue;
    Product product;
    Map map;
    AutoScale scaler;
    TopK *top;
} Stage;

// Takes the steps from `first` on that fuse. `values` holds what they read, and must outlast the
// stage. Start from a zeroed Stage, which must not move afterwards.
bool stage_begin(Stage *stage, const Kernels *kernels, const Program *program, const Step *first,
                 Tensor *const *values, Error *error);

// Moves on once the phase's work, or its GEMM, is done.
bool stage_advance(Stage *stage, Error *error);

// Leaves it zeroed.
void stage_clear(Stage *stage);
