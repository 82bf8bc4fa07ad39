// Reads the headers in which a client says what forms of answer it takes.
#pragma once

#include "proto/compression.h"

typedef struct {
    bool prefers_other; // it is named, and ranks above JSON or level with it and first
    bool takes_json;
} Acceptance;

// Chooses between JSON and one other media type. `header` is Accept, and may be NULL.
Acceptance accept_weigh(const char *header, const char *other_type);

// A coding only if Accept-Encoding, which may be NULL, ranks it above the others. HTTP libraries
// list all that they can read unasked, and zlib is slower than a local network.
Coding accept_choose_coding(const char *header);

// Whether Accept-Encoding is a bare "gzip", which Go's client sends unasked.
bool accept_is_bare_gzip(const char *header);
