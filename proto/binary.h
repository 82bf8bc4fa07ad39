// The framing of KServe's binary extension: JSON, then a tail of raw tensor bytes, and an HTTP
// header that tells where one ends and the other begins.
#pragma once

#include "proto/array.h"
#include "proto/buffer.h"

#define JSON_LENGTH_HEADER "Inference-Header-Content-Length"
#define MISSING_JSON_LENGTH                                                                        \
    "binary data follows the JSON; give the length of the JSON alone in the "                      \
    "header " JSON_LENGTH_HEADER

typedef struct {
    const char *bytes; // the JSON: no terminator needed, and nothing past `size` is read
    size_t size;
    Source tail; // its bytes are NULL unless the body is binary
} Body;

// `json_length` is the header's value, or NULL for a body that is all JSON.
bool binary_split(const Source *whole, const char *json_length, Body *body, Error *error);

// The tensors that are to follow a reply's JSON. Start from a zeroed one, and end by clearing
// `parts`.
typedef struct {
    Buffer parts;
    size_t size;
} Tail;

// Returns the tensor's offset, a multiple of `alignment`. The tensor must outlive the tail.
size_t tail_add(Tail *tail, const Tensor *tensor, size_t alignment);

void tail_write(const Tail *tail, Buffer *out);
