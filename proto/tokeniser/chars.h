// Text on its way through a tokeniser: code points that remember where they came from.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Bytes of the caller's text.
typedef struct {
    uint32_t start, stop;
} ByteRange;

// Start from a zeroed one. A failed allocation sets `failed`, so writers check once.
typedef struct {
    uint32_t *codes;
    ByteRange *origins;
    size_t count;
    size_t capacity; // 0 in a slice, which owns nothing
    bool failed;
} Chars;

bool chars_grow(Chars *chars);
void chars_free(Chars *chars);

static inline void chars_push(Chars *chars, uint32_t code, ByteRange origin) {
    if (chars->count == chars->capacity && !chars_grow(chars))
        return;
    chars->codes[chars->count] = code;
    chars->origins[chars->count++] = origin;
}

static inline Chars chars_slice(const Chars *chars, size_t from, size_t to) {
    return (Chars){chars->codes + from, chars->origins + from, to - from, 0, false};
}

// From the first character's start to the last one's stop.
static inline ByteRange chars_origin(const Chars *chars, size_t from, size_t to) {
    return (ByteRange){chars->origins[from].start, chars->origins[to - 1].stop};
}

void chars_append(Chars *chars, const Chars *more);

// Appends all of `more` as if it came from one place.
void chars_insert(Chars *chars, const Chars *more, ByteRange origin);

// Appends the bytes `from` up to `to` of a text that is known to be UTF-8.
void chars_decode(Chars *chars, const char *text, size_t from, size_t to);

static inline size_t char_bytes(uint32_t code) {
    return 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
}

// The classes that `tokenizers` uses.
typedef bool CharClass(uint32_t code);
CharClass char_is_space, char_is_word, char_is_punctuation, char_is_numeric;

// A letter, number, punctuation mark or pictograph: no normaliser removes one, as it may a space,
// a control character or an accent.
CharClass char_is_solid;
