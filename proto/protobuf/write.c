// A field starts with its tag and a number: its value, or the length of what follows.
#include "proto/protobuf/write.h"

typedef struct {
    char bytes[16];
    size_t size;
} Head;

static void add_varint(Head *head, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        head->bytes[head->size++] = (char)(value | 0x80);
    head->bytes[head->size++] = (char)value;
}

static Head head_of(uint32_t number, WireType type, uint64_t value) {
    Head head = {0};
    add_varint(&head, number << 3 | type);
    add_varint(&head, value);
    return head;
}

void wire_put_number(Buffer *out, uint32_t number, uint64_t value) {
    Head head = head_of(number, WIRE_VARINT, value);
    buffer_append(out, head.bytes, head.size);
}

void wire_put_bytes(Buffer *out, uint32_t number, const void *bytes, size_t size) {
    Head head = head_of(number, WIRE_BYTES, size);
    buffer_append(out, head.bytes, head.size);
    buffer_append(out, bytes, size);
}

void wire_enclose(Buffer *out, uint32_t number, size_t start) {
    size_t size = out->size - start;
    Head head = head_of(number, WIRE_BYTES, size);
    if (!buffer_reserve(out, head.size))
        return;
    memmove(out->bytes + start + head.size, out->bytes + start, size);
    memcpy(out->bytes + start, head.bytes, head.size);
    out->size += head.size;
}
