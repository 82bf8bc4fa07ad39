// Reads an Accept header, to choose between JSON and one other media type.
#pragma once

#include <stdbool.h>

typedef struct {
    bool prefers_other; // it is named, and ranks above JSON or level with it and first
    bool takes_json;
} Acceptance;

// `header` may be NULL.
Acceptance accept_weigh(const char *header, const char *other_type);
