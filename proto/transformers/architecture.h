// What config.json says about the body of a transformer.
#pragma once

#include "proto/tokeniser/setting.h"
#include "proto/transformers/families.h"
#include "proto/transformers/rotary.h"

enum { MAX_LAYERS = 256 };

typedef enum { REACH_GLOBAL, REACH_LOCAL, REACH_COUNT } Reach;

typedef struct {
    const TransformerFamily *family;
    uint32_t width, inner_width, layers, heads, shared_heads, head_size;
    uint32_t words, positions, types; // the rows of each table
    int64_t padding_id;               // -1 if it has none
    uint32_t longest;                 // the most tokens that its positions allow
    double epsilon;
    int activation, head_activation;
    Pooling head_pooling;
    unsigned biases;
    Reach reaches[MAX_LAYERS];
    uint32_t window; // how far a local layer sees
    Rotary rotaries[REACH_COUNT];
} Architecture;

// Refuses, by name, any setting that would make transformers compute something else than we do.
bool architecture_read(const Setting *config, Architecture *architecture);
