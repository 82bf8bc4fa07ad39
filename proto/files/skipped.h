// The tensors of a file that gemmd cannot hold, such as complex numbers. The rest of the file
// loads.
#pragma once

#include "compute/base/error.h"
#include "proto/buffer.h"

// Start from a zeroed one, and end with buffer_clear(&skipped->json).
typedef struct {
    Buffer json; // {"key", "reason"} for each, with commas between; empty if there are none
    Error first;
} Skipped;

// False only if memory is short.
bool skipped_add(Skipped *skipped, const char *key, const Error *reason, Error *error);

// Moves it, and leaves an empty one.
Skipped skipped_take(Skipped *skipped);

// Adds the member "skipped" to the JSON object, ended by a line break, that `out` holds.
void skipped_write(const Skipped *skipped, Buffer *out);
