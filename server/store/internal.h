// What the files of store/ share.
#pragma once

#include <pthread.h>

#include "server/store/change.h"
#include "server/store/manifest.h"

struct Store {
    StoreOptions options;
    StoreObserver *observer;
    void *observer_context;
    Directory directory;

    // These change only with both locks held, so either is enough to read them.
    pthread_mutex_t readers; // held for moments
    pthread_mutex_t writers; // held across disk writes, so never on the loop
    Snapshot *now;
    Snapshot *refused;      // the names that failed the last reload, or NULL
    bool reload_failed;     // for another cause than those names
    bool may_be_incomplete; // what is served was loaded without a sound manifest or listing

    // These need `writers`.
    ManifestWriter manifest;
    bool was_marked; // what is served came from a directory that a gemmd has written to

    atomic_flag merging;
};

// store.c. Both need the writers' lock.

// Serves the snapshot. The caller should hold the one before, and release it without the lock.
void store_publish(Store *store, Snapshot *snapshot);

// Takes over `refused`, which may be NULL.
void store_set_refused(Store *store, Snapshot *refused, bool reload_failed);

// change.c

typedef struct Edit Edit;
struct Edit {
    NameSpace space;
    char name[MAX_NAME_LENGTH + 1];
    Holding *next; // what the name will hold; NULL if nothing
    Draft draft;   // if open, the one new file of `next`
    size_t file;   // which one that is

    // With the lock held, checks the edit against what the name holds now, which may be nothing.
    // It sets `next`, unless that was known before.
    bool (*apply)(Store *store, Edit *edit, const Holding *old, Error *error);
    Bundle *bundle;  // the rows to append, or the base that a merge wrote
    Holding *merged; // what the name held when the merge began
};

// Takes over the edit, even on failure.
bool change_add(Change *change, Edit *edit, Error *error);

void edit_clear(Edit *edit);

// What is stored now, with all that the change puts. NULL on failure.
Snapshot *change_preview(const Change *change, Error *error);

// edits.c

Edit edit_of(NameSpace space, const char *name);

// Makes the finished draft the last file of `next`, at that index.
void edit_set_file(Edit *edit, size_t index, FileName name, size_t last_append);

// commit.c

// Makes the edits last. `before` is what they were applied to. Needs the writers' lock.
bool commit_to_disk(Store *store, const Snapshot *before, Edit *edits, size_t count, Error *error);

// Finishes or undoes the commit that a crash broke off, and removes dead drafts.
void commit_recover(Directory *directory, const Manifest *manifest, const char *file);

// follow.c

// Builds a holding's model from its bundle, against the snapshot's tensors.
bool follow_build(const Store *store, Holding *holding, Snapshot *snapshot, Error *error);

// What to do about a model that its tensors no longer fit.
typedef enum { MISFIT_REFUSE, MISFIT_DAMAGE } Misfit;

// Binds the snapshot's models to its tensors: one of them, or all if `only` is NULL.
bool follow_tensors(const Store *store, Snapshot *snapshot, const char *only, Misfit misfit,
                    Error *error);

// Fails if a model but `name` would answer otherwise than before.
bool follow_check_others(const Snapshot *before, const Snapshot *after, const char *name,
                         Error *error);

// merge.c

// Leaves each name with one file. False if it merged nothing.
bool merge_all(Store *store);
