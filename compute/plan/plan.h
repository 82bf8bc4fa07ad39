// A plan is a graph made ready to run: its nodes fused into stages, and its values given places in
// one arena. It never changes, so any thread may read, retain and release it.
#pragma once

#include "compute/graph/graph.h"

// A node, and the element-wise nodes that take its values while they are still in cache. Only the
// outputs of the last are ever stored.
typedef struct {
    const Node **nodes;
    // For each node that is element-wise, a cast or a top_k: the input by which values reach it.
    uint8_t *flows;
    size_t node_count;
} Stage;

typedef struct {
    Graph *graph; // owned; its pool holds the plan too
    Stage *stages;
    size_t stage_count;
    // Values whose lives do not overlap share a slot. The first are the outputs', one each.
    size_t slot_count, output_slots;
    size_t max_operands; // inputs of all nodes, and outputs of the last, in any one stage
    Derived *derived;    // what a device keeps while the plan lives; compute thread only
    atomic_size_t references;
} Plan;

// Takes over the graph, even on failure. Accepts NULL, and then leaves the error as it is.
Plan *plan_create(Graph *graph, Error *error);

// Both accept NULL.
Plan *plan_retain(Plan *plan);
void plan_release(Plan *plan);

static inline const Node *stage_head(const Stage *stage) {
    return stage->nodes[0];
}

static inline const Node *stage_last(const Stage *stage) {
    return stage->nodes[stage->node_count - 1];
}
