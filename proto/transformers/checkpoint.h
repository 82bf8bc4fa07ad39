// A model's weights: model.safetensors, or the shards that model.safetensors.index.json names.
#pragma once

#include "proto/files/safetensors.h"
#include "proto/transformers/files.h"

typedef struct Shard Shard;

// Start from a zeroed one.
typedef struct {
    const ModelFiles *files;
    Shard *shards;
    size_t shard_count;
    char prefix[FIELD_SIZE]; // such as "bert.", which a model with a head puts before its body's
                             // names
} Checkpoint;

typedef struct {
    const OpenFile *file;
    const Entry *entry; // NULL if there is no such weight
} Weight;

// `directory` is empty, or ends with a slash. Call checkpoint_close whether or not this succeeds.
bool checkpoint_open(Checkpoint *checkpoint, const ModelFiles *files, const char *directory,
                     Error *error);

// Takes the prefix to be whatever stands before this name, which every model of the family has.
void checkpoint_find_prefix(Checkpoint *checkpoint, const char *name);

// "MODULE.PARAMETER", with or without the prefix.
Weight checkpoint_find(const Checkpoint *checkpoint, const char *module, const char *parameter);

void checkpoint_close(Checkpoint *checkpoint);
