// The nodes that head a stage and make all of their values at once. Element-wise nodes and norms
// run with the links, and products have a file of their own.
#pragma once

#include "compute/gpu/primitives.h"
#include "compute/gpu/stage.h"

typedef void HeadKernel(const GpuStage *stage, GpuArray out);

// NULL for the others.
extern HeadKernel *const GPU_HEADS[PRIMITIVE_COUNT];

bool gpu_supports(const Node *node);

// The operands of a gather, over the positions of its result.
typedef struct {
    Tensor data; // without the axis that is indexed
    size_t strides[MAX_RANK], stride, limit;
    View others, indices;
} Gathering;

void gathering_init(Gathering *all, Tensor *const *inputs);
