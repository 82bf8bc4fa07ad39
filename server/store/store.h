// Named tensors in memory. Thread-safe, because large requests are decoded off the loop.
#pragma once

#include "proto/request.h"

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

bool store_remove(Store *store, const char *name, Error *error);

// In order of name. `visit` must not call the store.
void store_each(Store *store, void (*visit)(void *context, const char *name, const Tensor *),
                void *context);

StoreUsage store_usage(Store *store);

// Resolves references against whatever is stored at the time of each lookup.
Catalog store_catalog(Store *store);

// One lock orders all changes, of tensors and of what depends on them. It is held across disk
// writes, so never take it on the loop. Lookups do not wait for it.
void store_lock(Store *store);
void store_unlock(Store *store);

// Whoever depends on stored tensors. Every call comes off the loop, with the lock held.
typedef struct {
    // NAME, and with it every NAME/KEY, is about to be stored, replaced, grown or deleted. `after`
    // shows the store as it would then be. False refuses the change, and nothing more is called.
    bool (*propose)(void *context, const char *name, const Catalog *after, Error *error);
    // Follows each accepted proposal: the change has been made, or it failed and nothing changed.
    void (*settle)(void *context, bool committed);
    // Gets each saved document at start, after the tensors. A failure is logged, and the file kept.
    bool (*restore)(void *context, const char *name, Body text, Error *error);
    void *context;
} StoreObserver;

// Call it before the loop runs.
void store_observe(Store *store, const StoreObserver *observer);

// A document is a model's JSON text. Both calls need the lock, and return once the change is on
// disk. Without a data directory they only succeed, as does removing what is not there.
bool store_save_document(Store *store, const char *name, Body text, Error *error);
bool store_remove_document(Store *store, const char *name, Error *error);
