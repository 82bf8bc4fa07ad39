// The packed forms of stored tensors. Each is made once, on first use, and dies with its tensor.
#pragma once

#include "compute/cpu/gemm/weights.h"

typedef struct {
    Derived link;
    WeightsSource source;
    PanelStore store;
    size_t task_columns;
    // Whoever needs the panels runs this to its end first, so batches share the effort too.
    Work packing;
} PackedWeights;

// NULL where the tensor is not stored, its panels would be mostly padding, or memory is short.
// Packing on the fly then gives the same bits.
PackedWeights *packed_weights_find(const Kernels *kernels, const WeightsSpec *spec);

Panels packed_weights_block(const PackedWeights *packed, const WeightsBlock *block);

// The first panel's column sums, for the pass that holds the block.
uint8_t *packed_weights_sums(const PackedWeights *packed, const WeightsBlock *block);
