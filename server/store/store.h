// Named tensors, in memory and in the data directory if there is one. Thread-safe.
//
// A name is NAME for a lone tensor, or NAME/KEY for one of a file's. Calls that change the store
// wait for the disk, so they belong off the loop. When one fails, nothing has changed.
#pragma once

#include "proto/v1/request.h"
#include "server/observe/log.h"
#include "server/store/bundle.h"

typedef struct Store Store;

typedef struct {
    size_t tensors, bytes; // bytes include scales and zero points
} StoreUsage;

// `path` is the data directory, or NULL. The store is empty until store_load.
Store *store_create(const char *path, bool read_only, Error *error);
void store_destroy(Store *store);

// Loads the data directory, until done or `stop` is set. Files that fail are logged and skipped.
void store_load(Store *store, const Log *log, const atomic_bool *stop);

bool store_check_name(const char *name, Error *error);
bool store_check_writable(const Store *store, Error *error);

// Where uploads are to be drafted: see draft_open.
int store_draft_directory(const Store *store);

// Stores a bundle that no other thread has seen, in place of any with its name; whoever holds the
// old tensors keeps them. It takes over the bundle, even on failure. See bundle_write for the rest.
bool store_put(Store *store, Bundle *bundle, Draft *draft, const Source *upload, Error *error);

// The same in two steps, of which the first takes all the room. It takes over the bundle, and
// returns the one to commit or destroy. The second takes that over.
Bundle *store_prepare(Store *store, Bundle *bundle, Draft *draft, const Source *upload,
                      Error *error);
bool store_commit(Store *store, Bundle *bundle, Draft *draft, Error *error);

// Fails if what has been read for storing would take the memory that is kept for jobs.
bool store_check_room(Error *error);

// What an append builds on.
typedef struct {
    Tensor *tensor; // a new reference
    Conversion conversion;
} AppendTarget;
bool store_find_target(Store *store, const char *name, AppendTarget *target, Error *error);

// Adds rows that were converted for `target`, whose tensor becomes the grown one.
bool store_append(Store *store, const char *name, Tensor *rows, AppendTarget *target, Error *error);

bool store_remove(Store *store, const char *name, Error *error);

// A new reference, or NULL.
Tensor *store_find(Store *store, const char *name);

// Fills the error for a name that is not there.
void store_report_unknown(const char *name, Error *error);

// Visits the tensors under NAME, or all if `name` is NULL, and returns their number. They come in
// order of NAME, then KEY. `visit` must not call the store.
size_t store_each(Store *store, const char *name,
                  void (*visit)(void *context, const char *name, const Tensor *), void *context);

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
