// A model's JSON, kept as text and parsed. All versions of a model share one.
#pragma once

#include <stdatomic.h>

#include "proto/binary.h"
#include "proto/json/document.h"

enum { MODEL_FORMAT_VERSION = 1 };

typedef struct Definition {
    Buffer text; // strict JSON: no BOM, NaN and Infinity in quotes, and a format version
    Document document;
    atomic_size_t references;
} Definition;

// A saved definition starts with a checksum of the rest, in 16 digits between these two.
#define SAVED_CHECKSUM_START "{\"checksum\":\""
#define SAVED_CHECKSUM_END "\","
enum {
    SAVED_CHECKSUM_AT = sizeof SAVED_CHECKSUM_START - 1,
    SAVED_MEMBERS_AT = SAVED_CHECKSUM_AT + 16 + sizeof SAVED_CHECKSUM_END - 1
};
bool definition_is_saved(Body body);

// Checks the syntax alone, and drops a saved one's checksum. NULL on failure.
Definition *definition_parse(Body body, Error *error);

// Both accept NULL.
Definition *definition_retain(Definition *definition);
void definition_release(Definition *definition);
