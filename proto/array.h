// Arrays that lie as raw bytes in a file or a body, and the way from there to a tensor.
#pragma once

#include "compute/tensor/tensor.h"

// Read-only bytes. With `retain` and `release`, tensors may go on pointing into them: each such
// tensor calls `retain(owner)` once, and `release(owner)` when it dies, on any thread.
typedef struct {
    const char *bytes;
    size_t size;
    void (*retain)(void *owner), (*release)(void *owner);
    void *owner;
} Source;

typedef struct {
    DType dtype;
    Shape shape; // addressable
    size_t offset;
    bool big_endian, column_major; // neither goes with 4- or 2-bit values
} Array;

// What stands between an array and its use in place.
typedef enum {
    NEEDS_SWAPPING = 1,
    NEEDS_TRANSPOSING = 2,
    NEEDS_ALIGNING = 4,
    NEEDS_MASKING = 8, // the spare bits of its last byte are not 0
} Need;

size_t array_bytes(const Array *array);

// A set of Need, for an array that lies within `source`. 0 if it can be used in place.
unsigned array_needs(const Array *array, const Source *source);

// Borrows the bytes if the array needs nothing and the source lends them, and else copies them.
// NULL when memory is short.
Tensor *array_load(const Array *array, const Source *source, Error *error);

// Zeroes the bits of the last byte that hold no value, as a tensor must have them.
void array_mask_spare_bits(Tensor *tensor);
