// Grows buffers by doubling, and appends text to them.
#include "proto/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"
#include "proto/text/decimal.h"
#include "proto/text/escape.h"
#include "proto/text/utf8.h"

enum { FIRST_CAPACITY = 512 };

// Any error's reply fits, and must be sent when memory is short above all.
enum { NOTICE_BYTES = 4096 };

// An expected body gets this much on trust, and then this many times what has come.
enum { TRUSTED_BYTES = 32 << 10, TRUST_FACTOR = 8 };

static MemoryUse use_of(const Buffer *buffer, size_t capacity) {
    return capacity <= NOTICE_BYTES ? USE_NOTICE : buffer->is_report ? USE_REPORT : USE_WORK;
}

// Steps are counted down from the expected size, so that the last one copies little.
static size_t ample_capacity(const Buffer *buffer, size_t needed) {
    size_t capacity = buffer->expected;
    if (needed > capacity)
        return size_max(size_mul(buffer->capacity, 2), FIRST_CAPACITY);
    while (capacity > TRUSTED_BYTES && capacity / TRUST_FACTOR >= needed)
        capacity /= TRUST_FACTOR;
    return capacity;
}

char *buffer_grow(Buffer *buffer, size_t bytes) {
    if (buffer->failed)
        return NULL;
    size_t needed = size_add(buffer->size, bytes);
    size_t capacity = size_max(needed, ample_capacity(buffer, needed));
    // Near the limit, ask for less: what fits must not be refused for the room taken in advance.
    for (size_t step = buffer->capacity / 8;
         capacity > needed && !budget_has_room(capacity, use_of(buffer, capacity)); step /= 8)
        capacity = size_clamp(buffer->capacity + step, needed, capacity);
    char *grown = memory_resize_for(use_of(buffer, capacity), buffer->bytes, capacity);
    buffer->failed = !grown;
    if (!grown)
        return NULL;
    buffer->bytes = grown;
    buffer->capacity = capacity;
    return grown + buffer->size;
}

bool buffer_expect(Buffer *buffer, size_t size) {
    buffer->expected = size;
    return budget_check_possible(size) && buffer_reserve(buffer, 1);
}

void buffer_append_unsigned(Buffer *buffer, uint64_t value) {
    char *room = buffer_reserve(buffer, DECIMAL_SIZE);
    if (room)
        buffer->size += decimal_write_unsigned(room, value) - room;
}

void buffer_pad(Buffer *buffer, char byte, size_t size) {
    char *room = buffer_reserve(buffer, size - buffer->size);
    if (!room)
        return;
    memset(room, byte, size - buffer->size);
    buffer->size = size;
}

void buffer_printf(Buffer *buffer, const char *format, ...) {
    // The first try tells how much room a second one needs.
    for (size_t needed = 1; buffer_reserve(buffer, needed);) {
        size_t room = buffer->capacity - buffer->size;
        va_list arguments;
        va_start(arguments, format);
        int length = vsnprintf(buffer->bytes + buffer->size, room, format, arguments);
        va_end(arguments);
        buffer->failed = length < 0;
        needed = (size_t)length + 1;
        if (!buffer->failed && needed <= room) {
            buffer->size += length;
            return;
        }
    }
}

// Returns how many bytes of `text` it dealt with.
static size_t append_special(Buffer *buffer, const char *text, size_t size) {
    uint32_t character;
    size_t length = utf8_read(text, size, &character);
    if (length == 0)
        buffer_append_text(buffer, "\xEF\xBF\xBD");
    else if (character == '"' || character == '\\')
        buffer_append(buffer, (char[]){'\\', *text}, 2);
    else if (character < ' ')
        buffer_printf(buffer, "\\u%04x", character);
    else
        buffer_append(buffer, text, length);
    return size_max(length, 1);
}

void buffer_append_json_string(Buffer *buffer, const char *text) {
    buffer_append_json_bytes(buffer, text, strlen(text));
}

void buffer_append_json_bytes(Buffer *buffer, const char *text, size_t size) {
    const char *end = text + size;
    buffer_append_text(buffer, "\"");
    while (text < end) {
        size_t plain = escape_take_plain(text, end - text, NULL);
        buffer_append(buffer, text, plain);
        text += plain;
        if (text < end)
            text += append_special(buffer, text, end - text);
    }
    buffer_append_text(buffer, "\"");
}

void buffer_open_named(Buffer *buffer, const char *name) {
    buffer_append_text(buffer, "{\"name\":");
    buffer_append_json_string(buffer, name);
}

void buffer_clear(Buffer *buffer) {
    memory_free(buffer->bytes);
    *buffer = (Buffer){0};
}
