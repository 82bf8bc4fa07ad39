// Named tensors and models, in memory and in the data directory if there is one. Thread-safe.
//
// A tensor's name is NAME for a lone one, or NAME/KEY for one of a file's. Readers take a snapshot,
// and never wait for a writer. Writers make a change: see change.h.
#pragma once

#include "server/observe/log.h"
#include "server/store/model_source.h"
#include "server/store/snapshot.h"

typedef struct Store Store;

typedef struct {
    const char *path; // of the data directory, or NULL
    bool read_only;
    const Log *log;
    BuildModel *build_model;
    const atomic_bool *stop; // once it is set, loading ends early
    size_t max_value_bytes;  // for build_model
} StoreOptions;

// The store is empty until store_load. NULL on failure.
Store *store_create(const StoreOptions *options, Error *error);
void store_destroy(Store *store);

// Is told of each new snapshot, off the loop and in order. Call this before the loop runs.
typedef void StoreObserver(void *context, const Snapshot *before, const Snapshot *after);
void store_observe(Store *store, StoreObserver *observer, void *context);

// A new reference to what is stored now.
Snapshot *store_snapshot(Store *store);

// `damaged` includes the names that failed the last reload, and what is wrong with the directory.
StoreUsage store_usage(Store *store);

// Fails if a name answers that it is damaged, or may be missing unnoticed.
bool store_check_whole(Store *store, Error *error);

bool store_check_writable(const Store *store, Error *error);

// Fails if what has been read for storing would take the memory that is kept for jobs.
bool store_check_room(Error *error);

// Where uploads are to be drafted: see draft_open.
int store_draft_directory(const Store *store);

// The rest waits for the disk and for other writers, so it belongs off the loop.

// Serves a model that is not stored, and that no change can replace. It hides a stored one.
bool store_pin_model(Store *store, Model *model, Checksum revision, Error *error);

// Loads the data directory. A name that fails is logged, and stays as damaged.
void store_load(Store *store);

// Follows the data directory in one step. If any name newly fails, all stays as it is.
void store_reload(Store *store);

// Makes the names damaged whose mapped files were written into, unless those are as they were.
void store_withdraw_spoilt(Store *store);

// The same as store_reload for one model and the tensors that it uses. It never changes another
// model's answers.
bool store_reload_model(Store *store, const char *name, Error *error);

// Merges files of the name's appended rows, if that is due and takes writing at most `max_bytes`.
void store_merge(Store *store, const char *name, size_t max_bytes);

// Reads the whole data directory, changes nothing, and logs all that is wrong with it.
bool store_verify(Store *store);
