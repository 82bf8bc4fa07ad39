// The store's current snapshot, and what is known to be wrong with it.
#include <stdlib.h>

#include "compute/base/budget.h"
#include "server/store/internal.h"

Store *store_create(const StoreOptions *options, Error *error) {
    Store *store = malloc(sizeof *store);
    if (!store) {
        error_set_out_of_memory(error);
        return NULL;
    }
    *store = (Store){.options = *options,
                     .readers = PTHREAD_MUTEX_INITIALIZER,
                     .writers = PTHREAD_MUTEX_INITIALIZER,
                     .manifest.descriptor = -1,
                     .merging = ATOMIC_FLAG_INIT};
    if (directory_open(&store->directory, options->path, options->read_only, error) &&
        (store->now = snapshot_copy(NULL, error)))
        return store;
    store_destroy(store);
    return NULL;
}

void store_destroy(Store *store) {
    if (!store)
        return;
    snapshot_release(store->now);
    snapshot_release(store->refused);
    manifest_close(&store->manifest);
    directory_close(&store->directory);
    free(store);
}

void store_observe(Store *store, StoreObserver *observer, void *context) {
    store->observer = observer;
    store->observer_context = context;
}

Snapshot *store_snapshot(Store *store) {
    pthread_mutex_lock(&store->readers);
    Snapshot *snapshot = snapshot_retain(store->now);
    pthread_mutex_unlock(&store->readers);
    return snapshot;
}

void store_publish(Store *store, Snapshot *snapshot) {
    Snapshot *before = store->now;
    pthread_mutex_lock(&store->readers);
    store->now = snapshot_retain(snapshot);
    pthread_mutex_unlock(&store->readers);
    if (store->observer)
        store->observer(store->observer_context, before, snapshot);
    snapshot_release(before);
}

void store_set_refused(Store *store, Snapshot *refused, bool reload_failed) {
    Snapshot *old = store->refused;
    pthread_mutex_lock(&store->readers);
    store->refused = refused;
    store->reload_failed = reload_failed;
    pthread_mutex_unlock(&store->readers);
    snapshot_release(old);
}

StoreUsage store_usage(Store *store) {
    pthread_mutex_lock(&store->readers);
    StoreUsage usage = store->now->usage;
    usage.damaged += (store->refused ? store->refused->usage.damaged : 0) +
                     (store->reload_failed || store->may_be_incomplete);
    pthread_mutex_unlock(&store->readers);
    return usage;
}

bool store_check_whole(Store *store, Error *error) {
    pthread_mutex_lock(&store->readers);
    size_t damaged = store->now->usage.damaged;
    bool may_be_incomplete = store->may_be_incomplete;
    pthread_mutex_unlock(&store->readers);
    if (may_be_incomplete)
        return fail(error, ERROR_DAMAGED, NULL,
                    "the data directory or its manifest could not be read; the log says why");
    return damaged == 0 ||
           fail(error, ERROR_DAMAGED, NULL,
                "%zu of the stored names could not be loaded; the log says which, and why",
                damaged);
}

bool store_check_writable(const Store *store, Error *error) {
    return directory_check_writable(&store->directory, error);
}

bool store_check_room(Error *error) {
    return budget_check_room(0, USE_STORAGE) || fail_out_of_memory(error);
}

int store_draft_directory(const Store *store) {
    return store->directory.descriptor;
}

bool store_pin_model(Store *store, Model *model, Checksum revision, Error *error) {
    Holding *holding = holding_create(MODEL_NAMES, model->name, 0, error);
    if (!holding)
        return false;
    holding->model = model_retain(model);
    holding->kind = MODEL_OF_FILES;
    holding->revision = holding->source_revision = revision;
    holding->pinned = true;
    pthread_mutex_lock(&store->writers);
    Snapshot *next = snapshot_copy(store->now, error);
    bool pinned = next && snapshot_put(next, holding, error);
    if (pinned)
        store_publish(store, next);
    pthread_mutex_unlock(&store->writers);
    snapshot_release(next);
    holding_release(holding);
    return pinned;
}
