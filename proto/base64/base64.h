// base64 as it stands between the quotes of a JSON string.
//
// We write the standard alphabet, padded. We read either alphabet, with or without padding, in
// lines of any length, and with any character written as a JSON escape.
#pragma once

#include "compute/base/checked.h"
#include "compute/base/error.h"

static inline size_t base64_length(size_t bytes) {
    return size_mul(ceil_div(bytes, 3), 4);
}

// The most bytes that so many characters can hold.
static inline size_t base64_capacity(size_t length) {
    return length - ceil_div(length, 4);
}

// Writes base64_length(size) characters and no terminator.
void base64_encode(const void *bytes, size_t size, char *text);

// False unless the text is base64 of exactly `size` bytes; base64_measure then tells why.
bool base64_decode(const char *text, size_t length, void *bytes, size_t size);

// Counts the bytes in the text, or names its first fault. Slow: meant for explaining a failure.
bool base64_measure(const char *text, size_t length, const char *field, size_t *size, Error *error);
