// Splits binary bodies, and joins binary replies.
#include "proto/binary.h"

#include <stdlib.h>
#include <string.h>

#include "compute/base/checked.h"

bool binary_split(const Source *whole, const char *json_length, Body *body, Error *error) {
    *body = (Body){.bytes = whole->bytes, .size = whole->size};
    if (!json_length)
        return true;
    const char *rest = json_length + strspn(json_length, "0123456789");
    size_t length = strtoull(json_length, NULL, 10);
    if (length == 0 || rest[strspn(rest, " \t")])
        return fail(error, ERROR_BAD_REQUEST, JSON_LENGTH_HEADER,
                    JSON_LENGTH_HEADER " is \"%.40s\", but must be the number of bytes of JSON "
                                       "that start the body",
                    json_length);
    if (length > whole->size)
        return fail(error, ERROR_BAD_REQUEST, JSON_LENGTH_HEADER,
                    JSON_LENGTH_HEADER " is %.40s, but the whole body has only %zu bytes",
                    json_length, whole->size);
    body->size = length;
    body->tail = *whole;
    body->tail.bytes += length;
    body->tail.size -= length;
    return true;
}

typedef struct {
    const Tensor *tensor;
    size_t offset;
} TailPart;

size_t tail_add(Tail *tail, const Tensor *tensor, size_t alignment) {
    size_t offset = round_up(tail->size, alignment);
    buffer_append(&tail->parts, &(TailPart){tensor, offset}, sizeof(TailPart));
    tail->size = size_add(offset, tensor_bytes(tensor));
    return offset;
}

void tail_write(const Tail *tail, Buffer *out) {
    size_t start = out->size;
    out->failed |= tail->parts.failed;
    if (!buffer_reserve(out, tail->size))
        return;
    const TailPart *parts = (const TailPart *)tail->parts.bytes;
    for (size_t i = 0; i < tail->parts.size / sizeof *parts; i++) {
        buffer_pad(out, 0, start + parts[i].offset);
        buffer_append(out, parts[i].tensor->data, tensor_bytes(parts[i].tensor));
    }
}
