// Named tensors in memory. Thread-safe, because large requests are decoded off the loop.
#pragma once

#include "compute/tensor.h"

typedef struct Store Store;

typedef struct {
    size_t tensors, bytes; // bytes include scales and zero points
} StoreUsage;

Store *store_create(Error *error);
void store_destroy(Store *store);

bool store_check_name(const char *name, Error *error);

// Retains a tensor that no other thread has seen yet, in place of any with that name. Whoever
// holds the old one keeps it.
bool store_put(Store *store, const char *name, Tensor *tensor, Error *error);

// A new reference, or NULL.
Tensor *store_find(Store *store, const char *name);

// False if nothing has that name.
bool store_remove(Store *store, const char *name);

// In order of name. `visit` must not call the store.
void store_each(Store *store, void (*visit)(void *context, const char *name, const Tensor *),
                void *context);

StoreUsage store_usage(Store *store);
