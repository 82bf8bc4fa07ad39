// Tells well-formed UTF-8 from other bytes.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <unistr.h>

static inline bool utf8_is_continuation(char byte) {
    return (byte & 0xC0) == 0x80;
}

// Reads the character that starts a non-empty text. Returns its length, or 0 if it is malformed.
static inline size_t utf8_read(const char *text, size_t size, uint32_t *character) {
    int length = u8_mbtoucr(character, (const uint8_t *)text, size);
    return length > 0 ? (size_t)length : 0;
}
