// Two trees and their totals.
#include "server/store/snapshot.h"

#include <stdlib.h>

Snapshot *snapshot_copy(const Snapshot *snapshot, Error *error) {
    Snapshot *copy = malloc(sizeof *copy);
    if (!copy) {
        error_set_out_of_memory(error);
        return NULL;
    }
    *copy = (Snapshot){.usage = snapshot ? snapshot->usage : (StoreUsage){0}, .references = 1};
    for (NameSpace space = 0; snapshot && space < NAME_SPACE_COUNT; space++)
        copy->names[space] = tree_retain(snapshot->names[space]);
    return copy;
}

Snapshot *snapshot_retain(Snapshot *snapshot) {
    if (snapshot)
        atomic_fetch_add_explicit(&snapshot->references, 1, memory_order_relaxed);
    return snapshot;
}

void snapshot_release(Snapshot *snapshot) {
    if (!snapshot || atomic_fetch_sub(&snapshot->references, 1) != 1)
        return;
    for (NameSpace space = 0; space < NAME_SPACE_COUNT; space++)
        tree_release(snapshot->names[space]);
    free(snapshot);
}

static StoreUsage usage_of(const Holding *holding) {
    if (holding && holding->damage)
        return (StoreUsage){.names = 1, .damaged = 1};
    if (holding && holding->space == TENSOR_NAMES)
        return (StoreUsage){holding->bundle->count, holding->bundle->bytes, .names = 1};
    return (StoreUsage){.names = holding != NULL};
}

static bool set(Snapshot *snapshot, NameSpace space, const char *name, const Holding *holding,
                Error *error) {
    StoreUsage old = usage_of(snapshot_find(snapshot, space, name)), now = usage_of(holding);
    if (!tree_set(&snapshot->names[space], name, holding, error))
        return false;
    snapshot->usage.tensors += now.tensors - old.tensors;
    snapshot->usage.bytes += now.bytes - old.bytes;
    snapshot->usage.damaged += now.damaged - old.damaged;
    snapshot->usage.names += now.names - old.names;
    return true;
}

bool snapshot_put(Snapshot *snapshot, const Holding *holding, Error *error) {
    return set(snapshot, holding->space, holding->name, holding, error);
}

bool snapshot_remove(Snapshot *snapshot, NameSpace space, const char *name, Error *error) {
    return set(snapshot, space, name, NULL, error);
}

const Holding *snapshot_find(const Snapshot *snapshot, NameSpace space, const char *name) {
    bool is_possible = snapshot && (space == TENSOR_NAMES || !strchr(name, '/'));
    return is_possible ? tree_find(snapshot->names[space], name) : NULL;
}

const BundleMember *snapshot_find_member(const Snapshot *snapshot, const char *name) {
    const Holding *holding = snapshot_find(snapshot, TENSOR_NAMES, name);
    return holding ? bundle_find(holding->bundle, name) : NULL;
}

void store_report_unknown(NameSpace space, const char *name, const char *field, Error *error) {
    error_set(error, ERROR_NOT_FOUND, field,
              "no %1$s is stored as \"%2$.140s\"; GET /v1/%1$ss lists those that are",
              space == MODEL_NAMES ? "model" : "tensor", name);
}

const Holding *snapshot_require(const Snapshot *snapshot, NameSpace space, const char *name,
                                const char *field, Error *error) {
    const Holding *holding = snapshot_find(snapshot, space, name);
    if (holding && !holding_check(holding, field, error))
        return NULL;
    if (holding && (!strchr(name, '/') || bundle_find(holding->bundle, name)))
        return holding;
    store_report_unknown(space, name, field, error);
    return NULL;
}

const BundleMember *snapshot_require_member(const Snapshot *snapshot, const char *name,
                                            Error *error) {
    const Holding *holding = snapshot_require(snapshot, TENSOR_NAMES, name, "name", error);
    const BundleMember *member = holding ? bundle_find(holding->bundle, name) : NULL;
    if (holding && !member)
        store_report_unknown(TENSOR_NAMES, name, "name", error);
    return member;
}

static void note_name(Buffer *names, const char *name) {
    for (size_t at = 0; at < names->size; at += strlen(names->bytes + at) + 1)
        if (strcmp(names->bytes + at, name) == 0)
            return;
    buffer_append(names, name, strlen(name) + 1);
}

static Tensor *find_tensor(void *context, const char *name) {
    TensorLookup *lookup = context;
    const Holding *holding = snapshot_find(lookup->snapshot, TENSOR_NAMES, name);
    const BundleMember *member = holding ? bundle_find(holding->bundle, name) : NULL;
    if (holding && holding->damage)
        lookup->damaged = holding;
    if (!member)
        return NULL;
    if (lookup->names)
        note_name(lookup->names, name);
    if (lookup->mappings)
        mappings_add_all(lookup->mappings, &holding->bundle->mappings);
    Checksum revision = member->digest.revision;
    bool is_alone = !lookup->revision || lookup->revision == revision;
    lookup->revision = is_alone ? revision : checksum_add_number(lookup->revision, revision);
    return tensor_retain(member->tensor);
}

Catalog tensor_lookup_catalog(TensorLookup *lookup) {
    return (Catalog){.find_tensor = find_tensor, .context = lookup};
}

void tensor_lookup_explain(const TensorLookup *lookup, Error *error) {
    if (lookup->damaged && error->code == ERROR_NOT_FOUND)
        holding_check(lookup->damaged, error->field, error);
}
