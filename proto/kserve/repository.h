// Reads the requests of Triton's model repository extension. Any thread; no shared state.
#pragma once

#include "compute/base/pool.h"
#include "proto/binary.h"
#include "proto/json/document.h"

typedef struct {
    const char *name; // NAME, of "file:1/NAME"
    Buffer contents;
} LoadFile;

// Start from a zeroed one, and end with repository_load_clear.
typedef struct {
    Body config; // a model's definition, or Triton's beside an ONNX file; its bytes are NULL if the
                 // request has none
    LoadFile *files;
    size_t file_count;
    const LoadFile *onnx; // the one of them that is model.onnx, or NULL

    // Private.
    Document document;
    Pool names;
    json_t *config_string, *triton;
} Load;

// The body may be empty, for both.
bool repository_read_index(Body body, bool *ready_only, Error *error);
bool repository_read_load(Body body, Load *load, Error *error);

// From a RepositoryModelLoadRequest. The config points into the body.
bool repository_read_load_protobuf(Body body, Load *load, Error *error);

// The text of an entry of "parameters" in the config of an ONNX model, or NULL.
const char *repository_parameter(const Load *load, const char *name);

// Makes the error name the file that it is about, and returns false.
bool repository_blame(const LoadFile *file, Error *error);

void repository_load_clear(Load *load);
