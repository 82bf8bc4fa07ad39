// Builds a transformer as a graph over the tokens of many texts, end to end and without padding.
#pragma once

#include "compute/graph/build.h"
#include "proto/transformers/architecture.h"
#include "proto/transformers/modules.h"

// The graph's inputs. Its one output is fp32 [texts][width].
enum {
    NETWORK_IDS,       // int64 [tokens]
    NETWORK_POSITIONS, // the same
    NETWORK_TYPES,     // the same
    NETWORK_OFFSETS,   // int64 [texts + 1]: where each text starts, and the last one ends
    NETWORK_PICKS,  // int64 [texts]: the one token that stands for each, if the pooling picks one
    NETWORK_SHARES, // fp32: what each token, or each pick, counts for in its text's vector
    NETWORK_INPUT_COUNT
};

static inline bool pooling_picks(Pooling pooling) {
    return pooling == POOLING_CLS || pooling == POOLING_LAST;
}

typedef struct {
    const Architecture *architecture;
    const Checkpoint *weights;
    const Modules *modules;
    Pooling pooling;
    size_t labels; // 0 for an embedder
    size_t max_tokens;
} Blueprint;

// For graph_build.
void network_build(Graph *graph, void *blueprint);
