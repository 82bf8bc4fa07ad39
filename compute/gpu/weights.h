// The b of a product in the form that the GPU multiplies: made once if b is stored.
#pragma once

#include "compute/gpu/kernels.h"
#include "compute/plan/recipe.h"

typedef struct {
    const WeightsSpec *spec;
    DType dtype;     // that it is multiplied as, unless it is fused
    bool scaled;     // false where the scales multiply the finished sums
    bool fused;      // the kernel reads the shuffled codes
    bool is_passing; // a wider form is not to be kept, since the codes serve most jobs
    GpuCodes codes;  // its dtype is DTYPE_NONE unless the codes can be shuffled
    GpuRows rows;    // [matrix][column][k]; without data where b's own mirror is that
    void *owned;
} Weights;

// Describes b as codes, if they are of the kind that can be shuffled.
GpuCodes weights_codes(const WeightsSpec *spec);

// Queues what it takes to fill `rows`, given the fields before it. False when memory is short.
bool weights_prepare(Weights *weights);

// It holds until the next upload.
GpuRows weights_rows(const Weights *weights);

void weights_clear(Weights *weights);
