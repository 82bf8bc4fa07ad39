// The edits that a change is made of: put, append and remove.
#include <stdio.h>

#include "server/store/internal.h"

// Without a data directory, less than this stays on the heap.
enum { LEAST_FILE_BYTES = 1 << 20 };

Edit edit_of(NameSpace space, const char *name) {
    Edit edit = {.space = space};
    snprintf(edit.name, sizeof edit.name, "%s", name);
    return edit;
}

void edit_set_file(Edit *edit, size_t index, FileName name, size_t last_append) {
    edit->file = index;
    edit->next->files[index] =
        (StoredFile){name, edit->draft.checksum, last_append, edit->draft.stamp};
    edit->next->file_count = index + 1;
}

// Putting

static bool is_small(const Bundle *bundle) {
    size_t bytes = 0;
    for (size_t i = 0; i < bundle->count; i++)
        bytes += tensor_whole_bytes(bundle->members[i].tensor);
    return bytes < LEAST_FILE_BYTES;
}

// Gives the edit's holding the bundle, as the base of a new generation.
static bool write_base(const Store *store, Edit *edit, Bundle *bundle, FileKind kind,
                       const Uploaded *uploaded, Error *error) {
    const Directory *directory = &store->directory;
    if (uploaded) {
        edit->draft = *uploaded->draft;
        *uploaded->draft = (Draft){0};
    }
    if (!directory_exists(directory) && !edit->draft.is_open && is_small(bundle)) {
        bundle_finish(bundle);
        holding_set_bundle(edit->next, bundle_retain(bundle));
        return true;
    }
    if (!random_number(&edit->next->generation, error))
        return false;
    Bundle *written =
        bundle_write(bundle, (Lineage){.generation = edit->next->generation}, directory->descriptor,
                     &edit->draft, uploaded ? uploaded->mapping : NULL, error);
    if (!written)
        return false;
    holding_set_bundle(edit->next, written);
    if (directory_exists(directory))
        edit_set_file(edit, 0, base_file_name(edit->name, kind), 0);
    return true;
}

static bool begin_put(const Store *store, Edit *edit, const char *name, Error *error) {
    return store_check_name(name, error) && store_check_writable(store, error) &&
           (edit->next = holding_create(edit->space, name, 1, error));
}

const Bundle *change_put_tensors(Change *change, Bundle *bundle, const Uploaded *uploaded,
                                 Error *error) {
    Edit edit = edit_of(TENSOR_NAMES, bundle->name);
    bool written = begin_put(change->store, &edit, bundle->name, error) &&
                   store_check_room(error) &&
                   write_base(change->store, &edit, bundle, BASE_TENSORS, uploaded, error);
    bundle_release(bundle);
    if (!written)
        edit_clear(&edit);
    return written && change_add(change, &edit, error) ? edit.next->bundle : NULL;
}

static bool check_unpinned(Store *store, Edit *edit, const Holding *old, Error *error) {
    (void)store, (void)edit;
    return !old || !old->pinned ||
           fail(error, ERROR_IN_USE, "name",
                "the model \"%s\" was named with --model, so no request can change it", old->name);
}

static bool write_model(const Store *store, Edit *edit, const ModelSource *source,
                        const Uploaded *uploaded, Snapshot *preview, Error *error) {
    Holding *holding = edit->next;
    holding->kind = source->kind;
    Bundle *files = holding->bundle = model_source_pack(edit->name, source, error);
    if (source->kind == MODEL_OF_FILES)
        return files && write_base(store, edit, files, BASE_MODEL_FILES, uploaded, error) &&
               follow_build(store, holding, preview, error) && store_check_room(error);
    if (!files || !follow_build(store, holding, preview, error) || !store_check_room(error))
        return false;
    if (!directory_exists(&store->directory))
        return true;
    if (!steps_file_write(holding->model->text, store->directory.descriptor, &edit->draft, error))
        return false;
    edit_set_file(edit, 0, base_file_name(edit->name, BASE_STEPS), 0);
    return true;
}

Model *change_put_model(Change *change, const char *name, const ModelSource *source,
                        const Uploaded *uploaded, Error *error) {
    Store *store = change->store;
    Edit edit = edit_of(MODEL_NAMES, name);
    edit.apply = check_unpinned;
    Snapshot *preview = change_preview(change, error);
    bool written = preview &&
                   check_unpinned(store, &edit, snapshot_find(preview, MODEL_NAMES, name), error) &&
                   begin_put(store, &edit, name, error) &&
                   write_model(store, &edit, source, uploaded, preview, error);
    snapshot_release(preview);
    if (!written)
        edit_clear(&edit);
    return written && change_add(change, &edit, error) ? edit.next->model : NULL;
}

// Appending

// Rows must not be acknowledged beside files with which they could never be loaded again.
static bool check_files(const Store *store, const Holding *old, Error *error) {
    const Holding *refused = snapshot_find(store->refused, TENSOR_NAMES, old->name);
    if (!holding_check(refused ? refused : old, "name", error))
        return false;
    if (old->file_count == 0)
        return true;
    const StoredFile *base = old->files;
    const Error *skipped = &old->bundle->skipped.first;
    if (skipped->code)
        return fail(
            error, ERROR_IN_USE, "name",
            "an append would write %s anew and lose a part of it, so PUT that file first: %s",
            base->name.text, skipped->message);
    return directory_has(&store->directory, base->name.text, base->stamp) ||
           fail(error, ERROR_IN_USE, "name",
                "%s has been changed or removed since it was loaded; send this server SIGHUP, and "
                "then the rows again",
                base->name.text);
}

static bool check_target(const Store *store, const Edit *edit, const Holding *old, Error *error) {
    const Bundle *rows = edit->bundle;
    if (old && !check_files(store, old, error))
        return false;
    bool fits = old && conversion_equal(&old->bundle->conversion, &rows->conversion);
    for (size_t i = 0; fits && i < rows->count; i++)
        fits = bundle_find(old->bundle, rows->members[i].name);
    return fits || fail(error, ERROR_IN_USE, "name",
                        "\"%s\" was replaced or deleted while the rows were on their way; check "
                        "it, and send them again",
                        edit->name);
}

static bool write_rows(const Store *store, Edit *edit, Error *error) {
    Holding *next = edit->next;
    size_t number = next->files[next->file_count - 1].last_append + 1;
    Bundle *written = bundle_write(edit->bundle, (Lineage){next->generation, number, number},
                                   store->directory.descriptor, &edit->draft, NULL, error);
    if (!written)
        return false;
    bundle_release(written);
    edit_set_file(edit, next->file_count, rows_file_name(edit->name, next->generation, number),
                  number);
    return true;
}

static bool apply_append(Store *store, Edit *edit, const Holding *old, Error *error) {
    if (!check_target(store, edit, old, error) || !(edit->next = holding_copy(old, 1, error)))
        return false;
    Bundle *grown = bundle_join(old->bundle, edit->bundle, &(Growth){.use = USE_STORAGE}, error);
    if (!grown)
        return false;
    holding_set_bundle(edit->next, grown);
    if (!directory_exists(&store->directory) || grown->revision == old->revision)
        return true;
    // Rows need a generation to belong to, which a file placed by hand lacks.
    return old->generation ? write_rows(store, edit, error)
                           : write_base(store, edit, grown, BASE_TENSORS, NULL, error);
}

bool change_append(Change *change, Bundle *rows, const Conversion *conversion, Error *error) {
    Edit edit = edit_of(TENSOR_NAMES, rows->name);
    edit.apply = apply_append;
    edit.bundle = rows;
    rows->conversion = *conversion;
    return change_add(change, &edit, error);
}

// Removing

static bool apply_removal(Store *store, Edit *edit, const Holding *old, Error *error) {
    if (old || snapshot_find(store->refused, edit->space, edit->name))
        return check_unpinned(store, edit, old, error);
    store_report_unknown(edit->space, edit->name, "name", error);
    return false;
}

bool change_remove(Change *change, NameSpace space, const char *name, Error *error) {
    Edit edit = edit_of(space, name);
    edit.apply = apply_removal;
    if (!strchr(name, '/') && strlen(name) <= MAX_NAME_LENGTH)
        return change_add(change, &edit, error);
    Snapshot *now = store_snapshot(change->store);
    const Holding *file = snapshot_require(now, space, name, "name", error);
    if (file)
        error_set(error, ERROR_INVALID_VALUE, "name",
                  "\"%.140s\" is part of a file; delete or replace all of \"%s\"", name,
                  file->name);
    snapshot_release(now);
    return false;
}
