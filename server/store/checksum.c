// A tensor is summed by XXH3 in chunks, each seeded with the sum of those before.
#include "server/store/checksum.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { CHUNK_BYTES = 64 << 10 };

Checksum checksum_add(Checksum before, const void *bytes, size_t size) {
    return XXH3_64bits_withSeed(bytes ? bytes : "", bytes ? size : 0, before);
}

Checksum checksum_add_text(Checksum before, const char *text) {
    return checksum_add(before, text, strlen(text));
}

Checksum checksum_add_number(Checksum before, uint64_t number) {
    return checksum_add(before, &number, sizeof number);
}

HexText hex_text(uint64_t number) {
    HexText hex = {0};
    for (int i = HEX_DIGITS - 1; i >= 0; i--, number >>= 4)
        hex.text[i] = "0123456789abcdef"[number & 15];
    return hex;
}

bool hex_read(const char *text, uint64_t *number) {
    *number = 0;
    for (int i = 0; i < HEX_DIGITS; i++) {
        bool is_letter = text[i] >= 'a' && text[i] <= 'f';
        if (!is_letter && (text[i] < '0' || text[i] > '9'))
            return false;
        *number = *number << 4 | (uint64_t)(is_letter ? text[i] - 'a' + 10 : text[i] - '0');
    }
    return true;
}

uint8_t tensor_last_byte(const Tensor *tensor) {
    size_t used = shape_count(&tensor->shape) * dtype_bits(tensor->dtype) % 8;
    uint8_t byte = ((const uint8_t *)tensor->data)[tensor_bytes(tensor) - 1];
    return used ? byte & ((1U << used) - 1) : byte;
}

static Checksum add_array(Checksum before, PartialSum *partial, const Tensor *array) {
    if (!array)
        return checksum_add_number(before, 0);
    const uint8_t *data = array->data;
    size_t bytes = tensor_bytes(array);
    for (; partial->bytes + CHUNK_BYTES < bytes; partial->bytes += CHUNK_BYTES)
        partial->sum = checksum_add(partial->sum, data + partial->bytes, CHUNK_BYTES);
    Checksum sum = checksum_add_number(before, partial->sum);
    if (bytes > 0) {
        sum = checksum_add(sum, data + partial->bytes, bytes - 1 - partial->bytes);
        sum = checksum_add_number(sum, tensor_last_byte(array));
    }
    sum = checksum_add_text(sum, dtype_name(array->dtype));
    return checksum_add(sum, array->shape.dims, array->shape.rank * sizeof(size_t));
}

void digest_update(Digest *digest, const Tensor *tensor) {
    const Quantisation *quantisation = &tensor->quantisation;
    Checksum sum = add_array(0, &digest->data, tensor);
    sum = add_array(sum, &digest->scale, quantisation->scale);
    sum = add_array(sum, &digest->zero_point, quantisation->zero_point);
    digest->revision = checksum_add(sum, quantisation->block, tensor->shape.rank * sizeof(size_t));
}
