// Walks the inside of a JSON string where it lies, without copying it.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

// Plain bytes stand for themselves: ASCII from the space on, except '"' and '\'.
enum { ESCAPE_BLOCK = 16 };

// The index of the first byte of a block that is not plain, or ESCAPE_BLOCK.
static inline size_t escape_search_block(const char *text) {
    typedef int8_t Bytes __attribute__((vector_size(ESCAPE_BLOCK)));
    Bytes bytes;
    memcpy(&bytes, text, sizeof bytes);
    // Flipping a bit swaps the quote with the space, so one signed comparison finds quotes, control
    // characters and bytes outside ASCII.
    Bytes special = ((bytes ^ ('"' ^ ' ')) < '!') | (bytes == '\\');
#ifdef __SSE2__
    unsigned mask = _mm_movemask_epi8((__m128i)special);
    return mask ? (size_t)__builtin_ctz(mask) : ESCAPE_BLOCK;
#else
    uint64_t halves[2];
    memcpy(halves, &special, sizeof halves);
    if (halves[0])
        return __builtin_ctzll(halves[0]) / 8;
    return halves[1] ? __builtin_ctzll(halves[1]) / 8 + 8 : ESCAPE_BLOCK;
#endif
}

// Counts the leading plain bytes, and copies them unless `copy` is NULL. It needs room for `size`.
static inline size_t escape_take_plain(const char *text, size_t size, char *copy) {
    size_t at = 0;
#pragma GCC unroll 4
    for (size_t whole = size - size % ESCAPE_BLOCK; at < whole; at += ESCAPE_BLOCK) {
        size_t plain = escape_search_block(text + at);
        if (copy)
            memcpy(copy + at, text + at, ESCAPE_BLOCK);
        if (__builtin_expect(plain < ESCAPE_BLOCK, 0))
            return at + plain;
    }
    for (; at < size && (int8_t)text[at] >= ' ' && text[at] != '"' && text[at] != '\\'; at++)
        if (copy)
            copy[at] = text[at];
    return at;
}

// escape_read without its shortcut.
size_t escape_read_any(const char *text, size_t size, uint32_t *character);

// Reads one character, escaped or not, from a non-empty text. Returns the bytes it takes, or 0
// for what no string may hold: a raw control character, a bad escape, bad UTF-8 or U+0000.
static inline size_t escape_read(const char *text, size_t size, uint32_t *character) {
    // Wrapped base64 has one of these in every line.
    if (size < 2 || text[0] != '\\' || text[1] != 'n')
        return escape_read_any(text, size, character);
    *character = '\n';
    return 2;
}
