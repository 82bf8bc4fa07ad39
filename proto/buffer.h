// A growing byte buffer for bodies and replies. Start from a zeroed one.
//
// A failed allocation sets `failed` and makes later appends do nothing, so writers check once.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    char *bytes; // from memory_alloc
    size_t size, capacity;
    size_t expected; // see buffer_expect
    bool failed;
    bool is_report; // may use the memory that work must leave free
} Buffer;

// The slow half of buffer_reserve.
char *buffer_grow(Buffer *buffer, size_t bytes);

// Room for `bytes` more after `size`, which the caller then advances. NULL once failed.
static inline char *buffer_reserve(Buffer *buffer, size_t bytes) {
    bool fits = !buffer->failed && buffer->bytes && bytes <= buffer->capacity - buffer->size;
    return fits ? buffer->bytes + buffer->size : buffer_grow(buffer, bytes);
}

// Readies a buffer for a body whose sender says it has `size` bytes. The room is taken as
// they come, so that a promise alone holds little. False if so much can never fit.
bool buffer_expect(Buffer *buffer, size_t size);

static inline void buffer_append(Buffer *buffer, const void *bytes, size_t size) {
    char *room = buffer_reserve(buffer, size);
    if (!room || size == 0)
        return;
    memcpy(room, bytes, size);
    buffer->size += size;
}

static inline void buffer_append_text(Buffer *buffer, const char *text) {
    buffer_append(buffer, text, strlen(text));
}

void buffer_append_unsigned(Buffer *buffer, uint64_t value);

// Appends `byte` until the buffer has `size` bytes, which is no less than it has.
void buffer_pad(Buffer *buffer, char byte, size_t size);

void buffer_printf(Buffer *buffer, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Any bytes as a quoted JSON string. What is not UTF-8 becomes U+FFFD.
void buffer_append_json_string(Buffer *buffer, const char *text);
void buffer_append_json_bytes(Buffer *buffer, const char *text, size_t size);

// Starts a JSON object with its first member, "name".
void buffer_open_named(Buffer *buffer, const char *name);

void buffer_clear(Buffer *buffer);
