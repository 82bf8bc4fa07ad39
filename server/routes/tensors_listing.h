// The answer that describes stored tensors: all of them, those of a file, or a lone one.
#pragma once

#include "compute/tensor/tensor.h"
#include "proto/buffer.h"

// Start with the first two members set and the rest zeroed.
typedef struct {
    Buffer *out;
    const char *name; // NULL for the whole store
    size_t count;
    bool is_lone;
} Listing;

// `listing` is a Listing; the type fits store_each.
void listing_add(void *listing, const char *name, const Tensor *tensor);
void listing_end(Listing *listing);
