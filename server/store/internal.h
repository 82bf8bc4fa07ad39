// What the files of store/ share.
#pragma once

#include <pthread.h>

#include "server/store/directory.h"
#include "server/store/store.h"

// Bundles change only with both mutexes held, so either is enough to read them.
struct Store {
    pthread_mutex_t mutex, changes;
    Bundle **bundles; // sorted by name
    size_t count, capacity;
    StoreUsage usage;
    StoreObserver observer;
    Directory directory;
};

// store.c. All of these need the lock on changes.

// The bundle of NAME, given NAME or NAME/KEY. NULL if there is none.
Bundle *index_find(const Store *store, const char *name);

// Makes sure that the next index_set cannot fail.
bool index_reserve(Store *store, Error *error);

// Takes over `bundle`, or removes the name if that is NULL. Returns what had the name before.
Bundle *index_set(Store *store, const char *name, Bundle *bundle);

// Takes over `tensor` in place of the member's own.
void index_set_member(Store *store, Bundle *bundle, BundleMember *member, Tensor *tensor);

// changes.c

// Writes a stored bundle again as one file of a new generation. Needs the lock on changes.
bool store_rewrite(Store *store, const Bundle *bundle, Error *error);
