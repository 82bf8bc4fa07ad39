// Turns the element-wise nodes of a stage into a chain of links.
#pragma once

#include "compute/plan/chain.h"
#include "compute/plan/plan.h"

// A stage with the tensors of one job.
typedef struct {
    const Stage *stage;
    const int64_t *sizes;
    Tensor *const *inputs;  // of each node in turn; NULL where values come from the node before
    Tensor *const *outputs; // of the last node
} BoundStage;

// The stage's chain, still empty. Its shape is that of the values that the head makes.
Chain fuse_begin(const BoundStage *bound);

// Adds all that is element-wise, but not what product_begin adds for a product.
void fuse_nodes(Chain *chain, const BoundStage *bound);

// What an element-wise node, a cast or a top_k reads when it heads the stage.
static inline const Tensor *bound_source(const BoundStage *bound) {
    return bound->inputs[bound->stage->flows[0]];
}

static inline Tensor *const *bound_last_inputs(const BoundStage *bound) {
    return bound->outputs - stage_last(bound->stage)->input_count;
}
