// All tensors and models at one moment. Once it is shared it never changes. Any thread.
#pragma once

#include "server/store/tree.h"

typedef struct {
    size_t tensors, bytes; // bytes include scales and zero points
    size_t names, damaged; // of tensors and of models
} StoreUsage;

typedef struct {
    Tree *names[NAME_SPACE_COUNT];
    StoreUsage usage;
    atomic_size_t references;
} Snapshot;

// One that may still be changed; empty if `snapshot` is NULL. NULL on failure.
Snapshot *snapshot_copy(const Snapshot *snapshot, Error *error);

// Both accept NULL.
Snapshot *snapshot_retain(Snapshot *snapshot);
void snapshot_release(Snapshot *snapshot);

// Each retains the holding. Any that had its name is released.
bool snapshot_put(Snapshot *snapshot, const Holding *holding, Error *error);
bool snapshot_remove(Snapshot *snapshot, NameSpace space, const char *name, Error *error);

// The holding of NAME, or of NAME/KEY. NULL if there is none, or no snapshot.
const Holding *snapshot_find(const Snapshot *snapshot, NameSpace space, const char *name);

// NULL if there is no such tensor, or it is damaged.
const BundleMember *snapshot_find_member(const Snapshot *snapshot, const char *name);

// The same, with a 404 or a 503 for `field`. The second takes the NAME of a file too.
const BundleMember *snapshot_require_member(const Snapshot *snapshot, const char *name,
                                            Error *error);
const Holding *snapshot_require(const Snapshot *snapshot, NameSpace space, const char *name,
                                const char *field, Error *error);

void store_report_unknown(NameSpace space, const char *name, const char *field, Error *error);

// Resolves references against a snapshot, and notes what they led to. Set only the first member.
typedef struct {
    Snapshot *snapshot;
    Buffer *names;          // if set, it gets each name that is found, once, terminated
    Mappings *mappings;     // if set, it gets theirs
    Checksum revision;      // of the one tensor found, or of all together; 0 if none was
    const Holding *damaged; // the last one that was asked for
} TensorLookup;
Catalog tensor_lookup_catalog(TensorLookup *lookup);

// Turns the 404 for a reference to a damaged name into its 503.
void tensor_lookup_explain(const TensorLookup *lookup, Error *error);
