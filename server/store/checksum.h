// Checksums of bytes and of tensors. They are part of the data directory's format.
#pragma once

#include <stdint.h>

#include "compute/tensor/tensor.h"

typedef uint64_t Checksum;

// Each goes on from the checksum of what came before, or from 0.
Checksum checksum_add(Checksum before, const void *bytes, size_t size);
Checksum checksum_add_text(Checksum before, const char *text);
Checksum checksum_add_number(Checksum before, uint64_t number);

// How checksums, revisions and generations are spelled.
enum { HEX_DIGITS = 16 };
typedef struct {
    char text[HEX_DIGITS + 1];
} HexText;
HexText hex_text(uint64_t number);

// False unless the text starts with that many digits.
bool hex_read(const char *text, uint64_t *number);

// How far a tensor's data, scale or zero point has been summed.
typedef struct {
    Checksum sum;
    size_t bytes;
} PartialSum;

// Start from a zeroed one.
typedef struct {
    Checksum revision; // depends on the tensor alone, and not on how it grew
    PartialSum data, scale, zero_point;
} Digest;

// `tensor` may have grown since the last call; then little more than its new rows is read.
void digest_update(Digest *digest, const Tensor *tensor);

// Without the bits that hold no value, as a longer version of the tensor may use them.
uint8_t tensor_last_byte(const Tensor *tensor);
