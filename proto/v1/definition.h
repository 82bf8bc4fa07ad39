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

// Checks the syntax alone. NULL on failure.
Definition *definition_parse(Body body, Error *error);

// Both accept NULL.
Definition *definition_retain(Definition *definition);
void definition_release(Definition *definition);
