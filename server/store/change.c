// Every change goes the same way: its edits make the next snapshot, the models follow, the disk
// takes it, and only then do readers see it.
#include "server/store/internal.h"

static Edit *edits_of(const Change *change) {
    return (Edit *)change->edits.bytes;
}

static size_t edit_count(const Change *change) {
    return change->edits.size / sizeof(Edit);
}

void edit_clear(Edit *edit) {
    holding_release(edit->next);
    holding_release(edit->merged);
    bundle_release(edit->bundle);
    draft_close(&edit->draft);
}

bool change_add(Change *change, Edit *edit, Error *error) {
    buffer_append(&change->edits, edit, sizeof *edit);
    if (!change->edits.failed)
        return true;
    edit_clear(edit);
    return fail_out_of_memory(error);
}

void change_clear(Change *change) {
    for (size_t i = 0; i < edit_count(change); i++)
        edit_clear(&edits_of(change)[i]);
    buffer_clear(&change->edits);
    mappings_clear(&change->sources);
    snapshot_release(change->before);
    snapshot_release(change->after);
    change->before = change->after = NULL;
}

Snapshot *change_preview(const Change *change, Error *error) {
    Snapshot *now = store_snapshot(change->store), *preview = snapshot_copy(now, error);
    snapshot_release(now);
    for (size_t i = 0; preview && i < edit_count(change); i++) {
        const Holding *next = edits_of(change)[i].next;
        if (next && !snapshot_put(preview, next, error)) {
            snapshot_release(preview);
            return NULL;
        }
    }
    return preview;
}

static bool apply(Store *store, Edit *edit, Snapshot *next, Error *error) {
    const Holding *old = snapshot_find(next, edit->space, edit->name);
    return (!edit->apply || edit->apply(store, edit, old, error)) &&
           (edit->next ? snapshot_put(next, edit->next, error)
                       : snapshot_remove(next, edit->space, edit->name, error));
}

static bool make_next(Change *change, Error *error) {
    Store *store = change->store;
    Snapshot *before = change->before, *next = change->after = snapshot_copy(before, error);
    if (!next || !precondition_check(&change->precondition, before, error))
        return false;
    const char *model = "";
    for (Edit *edit = edits_of(change); edit < edits_of(change) + edit_count(change); edit++) {
        if (!apply(store, edit, next, error))
            return false;
        if (edit->space == MODEL_NAMES && edit->next) {
            model = edit->name;
            // Its tensors may have changed since it was built.
            if (!follow_tensors(store, next, model, MISFIT_REFUSE, error))
                return false;
        }
    }
    return next->names[TENSOR_NAMES] == before->names[TENSOR_NAMES] ||
           (follow_tensors(store, next, NULL, MISFIT_REFUSE, error) &&
            (!change->spares_other_models || follow_check_others(before, next, model, error)));
}

// A name that failed to reload is mended by being written.
static void forgive(const Change *change) {
    Store *store = change->store;
    Error ignored;
    Snapshot *refused = store->refused ? snapshot_copy(store->refused, &ignored) : NULL;
    if (!refused)
        return;
    for (size_t i = 0; i < edit_count(change); i++)
        snapshot_remove(refused, edits_of(change)[i].space, edits_of(change)[i].name, &ignored);
    store_set_refused(store, refused, store->reload_failed);
}

bool change_commit(Change *change, Error *error) {
    Store *store = change->store;
    pthread_mutex_lock(&store->writers);
    change->before = snapshot_retain(store->now);
    bool done =
        store_check_writable(store, error) && make_next(change, error) &&
        mappings_check(&change->sources, error) &&
        (!directory_exists(&store->directory) ||
         commit_to_disk(store, change->before, edits_of(change), edit_count(change), error));
    if (done) {
        store_publish(store, change->after);
        forgive(change);
    }
    pthread_mutex_unlock(&store->writers);
    if (!done)
        error_blame_storage(error);
    return done;
}
