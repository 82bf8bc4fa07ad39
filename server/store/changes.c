// Every change goes the same way: the observer agrees, the disk takes it, then lookups see it.
//
// On disk each change is one rename or one unlink. Whatever else it removes had ceased to count.
#include <string.h>

#include "compute/base/budget.h"
#include "compute/tensor/append.h"
#include "server/store/internal.h"

// Without a data directory, less than this stays on the heap.
enum { LEAST_FILE_BYTES = 1 << 20 };

typedef struct {
    Store *store;
    const char *name;
    const Bundle *bundle;       // what the name will hold; NULL if nothing
    const BundleMember *member; // of that bundle, if it is to become `grown`
    Tensor *grown;
} Change;

static Tensor *find_after(void *context, const char *name) {
    const Change *change = context;
    size_t length = strcspn(name, "/");
    if (strncmp(name, change->name, length) != 0 || change->name[length])
        return store_find(change->store, name);
    const BundleMember *member = bundle_find(change->bundle, name);
    return member ? tensor_retain(member == change->member ? change->grown : member->tensor) : NULL;
}

static bool propose(Change change, Error *error) {
    const StoreObserver *observer = &change.store->observer;
    Catalog after = {.find_tensor = find_after, .context = &change};
    return !observer->propose || observer->propose(observer->context, change.name, &after, error);
}

static bool settle(const Store *store, bool committed) {
    if (store->observer.settle)
        store->observer.settle(store->observer.context, committed);
    return committed;
}

// Destroys a bundle that has left the index, with the files that only it needed.
static void retire(const Store *store, Bundle *old) {
    for (size_t number = old ? old->segments : 0; number > 0; number--)
        directory_tidy(&store->directory, segment_name(old->name, &old->generation, number).text);
    bundle_destroy(old);
}

// Leaves in `bundle` what is now to be retired: the old one, or on failure the new one.
static bool replace(Store *store, Bundle **bundle, Draft *draft, Error *error) {
    Directory *directory = &store->directory;
    const char *name = (*bundle)->name;
    bundle_mark_stored(*bundle);
    if (!index_reserve(store, error) || !propose((Change){store, name, .bundle = *bundle}, error))
        return false;
    if (directory_exists(directory) &&
        !directory_publish(directory, draft, file_name(name, TENSORS_SUFFIX), error))
        return settle(store, false);
    *bundle = index_set(store, name, *bundle);
    if (*bundle && (*bundle)->from_npy)
        directory_tidy(directory, file_name(name, NPY_SUFFIX).text);
    return settle(store, true);
}

bool store_check_room(Error *error) {
    return budget_check_room(0, USE_STORAGE) || fail_out_of_memory(error);
}

Bundle *store_prepare(Store *store, Bundle *bundle, Draft *draft, const Source *upload,
                      Error *error) {
    Bundle *prepared = NULL;
    if (store_check_name(bundle->name, error) && store_check_writable(store, error) &&
        store_check_room(error)) {
        if (!directory_exists(&store->directory) && !draft->is_open &&
            bundle_bytes(bundle) < LEAST_FILE_BYTES)
            return bundle;
        prepared = bundle_write(bundle, store->directory.descriptor, draft, upload, error);
    }
    bundle_destroy(bundle);
    return prepared;
}

bool store_put(Store *store, Bundle *bundle, Draft *draft, const Source *upload, Error *error) {
    Bundle *prepared = store_prepare(store, bundle, draft, upload, error);
    return prepared && store_commit(store, prepared, draft, error);
}

bool store_commit(Store *store, Bundle *bundle, Draft *draft, Error *error) {
    store_lock(store);
    bool replaced = replace(store, &bundle, draft, error);
    store_unlock(store);
    retire(store, bundle);
    return replaced;
}

bool store_rewrite(Store *store, const Bundle *bundle, Error *error) {
    Draft draft = {0};
    Bundle *written = bundle_write(bundle, store->directory.descriptor, &draft, NULL, error);
    bool replaced = written && replace(store, &written, &draft, error);
    retire(store, written);
    draft_close(&draft);
    return replaced;
}

static bool write_segment(Store *store, Bundle *bundle, const BundleMember *member, Tensor *rows,
                          Error *error) {
    Directory *directory = &store->directory;
    if (!directory_exists(directory) || rows->shape.dims[0] == 0)
        return true;
    Draft draft = {0};
    Bundle *given = bundle_of(bundle->name, bundle_key(bundle, member), tensor_retain(rows), error);
    Bundle *written =
        given ? bundle_write(given, directory->descriptor, &draft, NULL, error) : NULL;
    FileName file = segment_name(bundle->name, &bundle->generation, bundle->segments + 1);
    bool published = written && directory_publish(directory, &draft, file, error);
    bundle->segments += published;
    bundle_destroy(written);
    bundle_destroy(given);
    draft_close(&draft);
    return published;
}

static bool append(Store *store, const char *name, Tensor *rows, AppendTarget *target,
                   Error *error) {
    Bundle *bundle = index_find(store, name);
    BundleMember *member = bundle_find(bundle, name);
    if (!member || !conversion_equal(&bundle->conversion, &target->conversion))
        return fail(error, ERROR_IN_USE, "name",
                    "\"%.140s\" was replaced or deleted while the rows were on their way; check "
                    "it, and send them again",
                    name);
    Tensor *grown = tensor_append_rows(member->tensor, rows, error);
    // Segments need a generation to belong to, which a file placed by hand lacks.
    if (grown && directory_exists(&store->directory) && !*bundle->generation.text) {
        tensor_release(grown);
        if (!store_rewrite(store, bundle, error))
            return false;
        bundle = index_find(store, name);
        member = bundle_find(bundle, name);
        grown = tensor_append_rows(member->tensor, rows, error);
    }
    if (!grown || !propose((Change){store, bundle->name, bundle, member, grown}, error)) {
        tensor_release(grown);
        return false;
    }
    bool written = write_segment(store, bundle, member, rows, error);
    if (written)
        index_set_member(store, bundle, member, tensor_retain(grown));
    tensor_release(target->tensor);
    target->tensor = grown;
    return settle(store, written);
}

bool store_append(Store *store, const char *name, Tensor *rows, AppendTarget *target,
                  Error *error) {
    store_lock(store);
    bool appended = append(store, name, rows, target, error);
    store_unlock(store);
    return appended;
}

static bool remove_bundle(Store *store, const char *name, Bundle **old, Error *error) {
    Directory *directory = &store->directory;
    const Bundle *bundle = index_find(store, name);
    if (bundle && bundle_find(bundle, name) && bundle->has_keys)
        return fail(error, ERROR_INVALID_VALUE, "name",
                    "\"%.140s\" is part of a file; delete or replace all of \"%s\"", name,
                    bundle->name);
    if (!bundle || strchr(name, '/')) {
        store_report_unknown(name, error);
        return false;
    }
    if (!propose((Change){store, name, .bundle = NULL}, error))
        return false;
    // The .npy goes first, or it would take the name back after a crash.
    if (directory_exists(directory) &&
        !(directory_remove(directory, file_name(name, NPY_SUFFIX), error) &&
          directory_remove(directory, file_name(name, TENSORS_SUFFIX), error)))
        return settle(store, false);
    *old = index_set(store, name, NULL);
    return settle(store, true);
}

bool store_remove(Store *store, const char *name, Error *error) {
    Bundle *old = NULL;
    store_lock(store);
    bool removed = remove_bundle(store, name, &old, error);
    store_unlock(store);
    retire(store, old);
    return removed;
}

bool store_save_document(Store *store, const char *name, Body text, Error *error) {
    Directory *directory = &store->directory;
    if (!directory_exists(directory))
        return true;
    Draft draft = {0};
    bool saved = store_check_name(name, error) && directory_check_writable(directory, error) &&
                 draft_open(&draft, directory->descriptor, error) &&
                 draft_write(&draft, text.bytes, text.size, error) && draft_finish(&draft, error) &&
                 directory_publish(directory, &draft, file_name(name, DOCUMENT_SUFFIX), error);
    draft_close(&draft);
    return saved;
}

bool store_remove_document(Store *store, const char *name, Error *error) {
    return !directory_exists(&store->directory) ||
           (store_check_name(name, error) &&
            directory_remove(&store->directory, file_name(name, DOCUMENT_SUFFIX), error));
}
