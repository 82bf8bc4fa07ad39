// The API keys, and the check of a request's Authorization header against them.
#pragma once

#include <stddef.h>

#include "compute/base/error.h"

enum { MAX_KEYS = 256, DIGEST_SIZE = 32 };

typedef struct {
    size_t count;
    unsigned char digests[MAX_KEYS][DIGEST_SIZE];
} Keys;

// One key a line. A file without any is an error. On failure `keys` stay as they were.
bool keys_read(Keys *keys, const char *path, Error *error);

// `authorization` is NULL if the request has no such header.
bool keys_check(const Keys *keys, const char *authorization, Error *error);
