// HTTP's gzip and deflate content codings. Any thread; no shared state.
#pragma once

#include "compute/base/error.h"
#include "proto/buffer.h"

typedef enum { CODING_IDENTITY, CODING_GZIP, CODING_DEFLATE, CODING_COUNT } Coding;

extern const char *const CODING_NAMES[CODING_COUNT];

// Reads a Content-Encoding header, which may be NULL.
bool compression_read_coding(const char *header, Coding *coding, Error *error);

// These replace the buffer's contents, and leave them as they were on failure.
bool compression_inflate(Buffer *body, Coding coding, size_t max_bytes, Error *error);
bool compression_deflate(Buffer *reply, Coding coding, Error *error);

// Valid gzip that is no smaller, for the price of a copy and a checksum.
bool compression_wrap_as_gzip(Buffer *reply, Error *error);
