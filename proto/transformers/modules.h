// What sentence-transformers does around a transformer: modules.json and the files that it names.
#pragma once

#include "proto/transformers/checkpoint.h"
#include "proto/transformers/families.h"

enum { MAX_LATER_MODULES = 8 };

extern const char *const POOLING_NAMES[POOLING_COUNT];

// Dense or Normalize, after the pooling.
typedef struct {
    bool is_dense, has_bias;
    uint32_t inputs, outputs;
    int activation;
    Checkpoint weights;
} LaterModule;

// Start from a zeroed one.
typedef struct {
    Pooling pooling; // POOLING_DEFAULT without a Pooling module
    bool skips_prompt, lowers_case;
    uint32_t max_tokens; // 0 if it is not set
    LaterModule later[MAX_LATER_MODULES];
    size_t later_count;
} Modules;

// A folder without modules.json has none. Call modules_clear whether or not this succeeds.
bool modules_read(const ModelFiles *files, Modules *modules, Error *error);
void modules_clear(Modules *modules);
