// The files of numpy.savez and numpy.savez_compressed: zip archives of .npy files.
// Any thread; no shared state.
#pragma once

#include "proto/array.h"
#include "proto/files/skipped.h"

typedef struct {
    char *key;
    Tensor *tensor;
} NpzArray;

typedef struct {
    NpzArray *arrays; // sorted by key, as strcmp does; there is at least one
    size_t count;
    Skipped skipped;
} Npz;

// Reads every array, and checks its checksum. Those that are compressed may inflate to
// `max_inflated` bytes together. Nothing in the result points into the file. Call npz_clear whether
// or not this succeeds.
bool npz_read(const Source *file, size_t max_inflated, Npz *npz, Error *error);

void npz_clear(Npz *npz);
