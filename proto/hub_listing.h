// The Hugging Face hub's answer about one revision of a model.
#pragma once

#include "compute/base/error.h"
#include "proto/buffer.h"

enum { COMMIT_LENGTH = 40 };

static inline bool is_hex_digest(const char *text, size_t length) {
    return strlen(text) == length && strspn(text, "0123456789abcdef") == length;
}

// Appends each file's name to `names`, with its terminator.
bool hub_listing_read(const Buffer *answer, char commit[COMMIT_LENGTH + 1], Buffer *names,
                      Error *error);
