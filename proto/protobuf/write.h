// Appends the fields of a Protocol Buffers message to a buffer.
#pragma once

#include "proto/buffer.h"
#include "proto/protobuf/wire.h"

void wire_put_number(Buffer *out, uint32_t number, uint64_t value);
void wire_put_bytes(Buffer *out, uint32_t number, const void *bytes, size_t size);

static inline void wire_put_text(Buffer *out, uint32_t number, const char *text) {
    wire_put_bytes(out, number, text, strlen(text));
}

// Makes all that was written from `start` on the content of one field, such as a nested message.
void wire_enclose(Buffer *out, uint32_t number, size_t start);
