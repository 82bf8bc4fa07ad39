// The packed forms of stored tensors. Each is made once, on first use, and dies with its tensor.
// When memory is wanted, those that have been idle longest give theirs back, and are made again.
//
// The versions of a tensor that grows by columns of the product share one form: a longer one packs
// only what it adds, and a shorter one reads a prefix.
#pragma once

#include <sys/queue.h>

#include "compute/cpu/gemm/weights.h"

typedef struct PackedWeights {
    Derived link;
    WeightsSource source; // its tensor is held while there are users
    size_t users;
    Tensor *holder; // of its last user
    PanelStore store;
    size_t capacity; // bytes
    atomic_bool exceeds_q7;
    bool replaces_data; // once it is complete, the tensor may let go of its own bytes
    bool is_idle;
    TAILQ_ENTRY(PackedWeights) idle_link;
    // Whoever needs the panels runs this to its end first, so batches share the effort too.
    Work packing;
    size_t ready_columns, task_columns; // before that work; and of each of its tasks
} PackedWeights;

// Between rounds. NULL where the tensor is not stored, its panels would be mostly padding, or
// memory is short. Packing on the fly then gives the same bits.
PackedWeights *packed_weights_acquire(const Kernels *kernels, const WeightsSpec *spec);

// Accepts NULL. Call it before releasing the tensor.
void packed_weights_release(PackedWeights *packed);

// False until all is packed.
bool packed_weights_are_q7(const PackedWeights *packed);

Panels packed_weights_block(const PackedWeights *packed, const WeightsBlock *block);

// The first panel's column sums, for the pass that holds the block.
uint8_t *packed_weights_sums(const PackedWeights *packed, const WeightsBlock *block);
