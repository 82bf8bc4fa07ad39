// Merges the last files of a name into one, so that it has few and its rows leave memory.
//
// A file is written again only once as much has come after it. So each row is written a number of
// times that grows with the logarithm of the appends. Other writers do not wait meanwhile.
#include "compute/base/budget.h"
#include "compute/base/checked.h"
#include "server/store/internal.h"
#include "server/store/reading.h"

enum { FILES_PER_MERGE = 16, NAMES_PER_CHANGE = 64 };

// Files of rows are joined in memory, so only this much of them.
static size_t most_joined_bytes(void) {
    enum { SHARE = 16, MOST = 16 << 20 };
    return size_min(budget_limit() / SHARE, MOST);
}

// The first of the files that are due, and their size; or the number of files if none are.
static size_t choose_first(const Holding *holding, size_t *bytes) {
    size_t count = holding->file_count, first = count, after = 0;
    for (size_t i = count - 1; i > 0; i--) {
        size_t own = holding->files[i].stamp.bytes;
        if (own <= after && own + after <= most_joined_bytes() && count - i >= FILES_PER_MERGE) {
            first = i;
            *bytes = own + after;
        }
        after += own;
    }
    // Appended rows take memory until they are part of the base, which is mapped.
    size_t base = holding->files[0].stamp.bytes;
    if (after < budget_limit() / 4 &&
        (after < base || (count < FILES_PER_MERGE && after < most_joined_bytes())))
        return first;
    *bytes = base + after;
    return 0;
}

static bool has_files(const Store *store, const Holding *holding) {
    for (size_t i = 0; i < holding->file_count; i++)
        if (!directory_has(&store->directory, holding->files[i].name.text, holding->files[i].stamp))
            return false;
    return true;
}

// Rows may have been appended since the merge began.
static bool apply_merge(Store *store, Edit *edit, const Holding *old, Error *error) {
    const Holding *merged = edit->merged;
    size_t count = merged->file_count, first = edit->file;
    if (!old || old->damage || old->file_count < count ||
        old->files[count - 1].checksum != merged->files[count - 1].checksum)
        return fail(error, ERROR_IN_USE, NULL, "it was replaced meanwhile");
    if (!has_files(store, merged) || snapshot_find(store->refused, TENSOR_NAMES, edit->name))
        return fail(error, ERROR_INVALID_DATA, NULL, "its files have changed; reload them");
    Holding *next = edit->next = holding_copy(old, 0, error);
    if (!next)
        return false;
    size_t last = old->files[count - 1].last_append, later = old->file_count - count;
    edit_set_file(
        edit, first,
        first == 0 ? base_file_name(edit->name, BASE_TENSORS) : old->files[count - 1].name, last);
    memcpy(next->files + first + 1, old->files + count, later * sizeof(StoredFile));
    next->file_count += later;
    if (first > 0)
        return true;
    if (!read_rows(&store->directory, edit->name, old->files + count, later, &edit->bundle, error))
        return false;
    holding_set_bundle(next, bundle_retain(edit->bundle));
    // A mapped file that was changed in place must not get a checksum that says it is whole.
    return next->revision == old->revision ||
           fail(error, ERROR_INVALID_DATA, NULL, "it no longer matches its checksum");
}

static bool add_merge(Change *change, const Holding *holding, size_t first, Error *error) {
    const Directory *directory = &change->store->directory;
    const StoredFile *files = holding->files;
    size_t count = holding->file_count;
    Edit edit = edit_of(TENSOR_NAMES, holding->name);
    edit.apply = apply_merge;
    edit.merged = holding_retain(holding);
    edit.file = first;
    Lineage lineage = {holding->generation, first == 0 ? 1 : files[first - 1].last_append + 1,
                       files[count - 1].last_append};
    Bundle *joined = first == 0 ? bundle_retain(holding->bundle) : NULL;
    if (joined || read_rows(directory, holding->name, files + first, count - first, &joined, error))
        edit.bundle =
            bundle_write(joined, lineage, directory->descriptor, &edit.draft, NULL, error);
    bundle_release(joined);
    if (edit.bundle)
        return change_add(change, &edit, error);
    edit_clear(&edit);
    return false;
}

static void report(const Store *store, const char *name, const Error *error) {
    if (error->code && error->code != ERROR_IN_USE)
        LOG(store->options.log, LOG_WARNING, "not_compacted", {"name", .text = name},
            {"error", .text = error->message});
}

void store_merge(Store *store, const char *name, size_t max_bytes) {
    Snapshot *now = store_snapshot(store);
    Holding *holding = holding_retain(snapshot_find(now, TENSOR_NAMES, name));
    snapshot_release(now);
    size_t bytes = 0;
    bool has_rows = holding && !holding->damage && holding->file_count > 1;
    size_t first = has_rows ? choose_first(holding, &bytes) : 0;
    if (bytes > 0 && bytes <= max_bytes && !store->directory.refusal && !*store->options.stop &&
        !atomic_flag_test_and_set(&store->merging)) {
        Change change = {.store = store};
        Error error = {0};
        if (add_merge(&change, holding, first, &error))
            change_commit(&change, &error);
        change_clear(&change);
        atomic_flag_clear(&store->merging);
        report(store, holding->name, &error);
    }
    holding_release(holding);
}

static bool note_if_appended(void *names, const Holding *holding) {
    if (!holding->damage && holding->file_count > 1)
        buffer_append(names, holding->name, strlen(holding->name) + 1);
    return true;
}

// It goes by names, as a snapshot would keep all rows in memory until the end.
bool merge_all(Store *store) {
    Buffer names = {0};
    tree_each(store->now->names[TENSOR_NAMES], NULL, note_if_appended, &names);
    Change change = {.store = store};
    size_t waiting = 0, bytes = 0;
    bool merged = false;
    for (size_t at = 0; at < names.size && !*store->options.stop;) {
        const char *name = names.bytes + at;
        at += strlen(name) + 1;
        const Holding *holding = snapshot_find(store->now, TENSOR_NAMES, name);
        Error error = {0};
        waiting += add_merge(&change, holding, 0, &error);
        bytes += holding->bundle->bytes;
        if (waiting > 0 &&
            (waiting == NAMES_PER_CHANGE || bytes > most_joined_bytes() || at == names.size)) {
            merged |= change_commit(&change, &error);
            change_clear(&change);
            waiting = bytes = 0;
        }
        report(store, name, &error);
    }
    change_clear(&change);
    buffer_clear(&names);
    return merged;
}
