// Walks the inside of a JSON string where it lies, without copying it.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

// How many leading bytes stand for themselves: ASCII from the space on, except '"' and '\'.
static inline size_t escape_plain_length(const char *text, size_t size) {
    typedef int8_t Bytes __attribute__((vector_size(16)));
    typedef uint64_t Halves __attribute__((vector_size(16)));
    size_t at = 0;
    for (; size - at >= sizeof(Bytes); at += sizeof(Bytes)) {
        Bytes bytes;
        memcpy(&bytes, text + at, sizeof bytes);
        // Signed, so that bytes outside ASCII are below the space too.
        Halves special = (Halves)((bytes < ' ') | (bytes == '"') | (bytes == '\\'));
        if (special[0] | special[1])
            return at + (special[0] ? __builtin_ctzll(special[0]) / 8
                                    : __builtin_ctzll(special[1]) / 8 + 8);
    }
    while (at < size && (int8_t)text[at] >= ' ' && text[at] != '"' && text[at] != '\\')
        at++;
    return at;
}

// Reads one character, escaped or not, from a non-empty text. Returns the bytes it takes, or 0
// for what no string may hold: a raw control character, a bad escape, bad UTF-8 or U+0000.
size_t escape_read(const char *text, size_t size, uint32_t *character);
