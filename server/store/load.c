// Loads, reloads and verifies the data directory: each is a scan, and what is done about it.
#include "compute/base/budget.h"
#include "compute/base/clock.h"
#include "server/store/scan.h"

static const char MANIFEST_IS_DAMAGED[] =
    MANIFEST_FILE " is damaged; restore it, or remove it to accept the files as they are, then "
                  "restart this server";

static bool log_holding(void *context, const Holding *holding) {
    const Log *log = context;
    if (holding->pinned)
        return true;
    LogField file = {"file", .text = holding->files[0].name.text};
    HexText revision = hex_text(holding->revision);
    if (holding->bundle && holding->bundle->skipped.first.code)
        LOG(log, LOG_WARNING, "skipped", file,
            {"error", .text = holding->bundle->skipped.first.message});
    if (holding->damage)
        LOG(log, LOG_ERROR, "skipped", file, {"error", .text = holding->damage});
    else if (holding->model)
        LOG(log, LOG_INFO, "loaded", file, {"revision", .text = revision.text});
    else if (holding->bundle)
        LOG(log, LOG_INFO, "loaded", file, {"tensors", .number = (double)holding->bundle->count},
            {"bytes", .number = (double)holding->bundle->bytes},
            {"revision", .text = revision.text});
    return true;
}

static bool each_changed(const Snapshot *after, const Snapshot *before, VisitHolding *visit,
                         void *context) {
    for (NameSpace space = 0; space < NAME_SPACE_COUNT; space++)
        if (!tree_each(after->names[space], before ? before->names[space] : NULL, visit, context))
            return false;
    return true;
}

// Returns the number of files and names that were passed over.
static size_t report(const Store *store, const Scan *scan) {
    const Log *log = store->options.log;
    each_changed(scan->snapshot, NULL, log_holding, (void *)log);
    if (scan->manifest.state == MANIFEST_MISSING)
        LOG(log, LOG_WARNING, "skipped", {"file", .text = MANIFEST_FILE},
            {"error", .text = "it is missing, so the files are taken as they are"});
    if (scan->manifest.state == MANIFEST_DAMAGED)
        LOG(log, LOG_ERROR, "skipped", {"file", .text = MANIFEST_FILE},
            {"error", .text = MANIFEST_IS_DAMAGED});
    return scan->snapshot->usage.damaged + scan_report_strays(store, scan);
}

// Has the manifest list what was found. The version comes last, so that a migration that is cut
// short leaves a directory of the old one.
static bool record(Store *store, const Scan *scan, Error *error) {
    Directory *directory = &store->directory;
    if (directory->refusal)
        return true;
    manifest_close(&store->manifest);
    if (scan->manifest.state == MANIFEST_WHOLE && scan->is_as_recorded)
        manifest_resume(&store->manifest, directory, scan->manifest.end);
    else if (!manifest_rewrite(&store->manifest, directory, scan->snapshot, error))
        return false;
    return scan->manifest.version == DIRECTORY_VERSION || directory_write_version(directory, error);
}

static void serve(Store *store, const Scan *scan) {
    store_publish(store, scan->snapshot);
    store->was_marked = scan->manifest.version > 0 || !store->directory.refusal;
}

static void set_incomplete(Store *store, bool may_be_incomplete) {
    pthread_mutex_lock(&store->readers);
    store->may_be_incomplete = may_be_incomplete;
    pthread_mutex_unlock(&store->readers);
}

// Loading

static void take_over(Store *store, const Scan *scan) {
    Directory *directory = &store->directory;
    const Log *log = store->options.log;
    if (scan->manifest.state == MANIFEST_DAMAGED && !directory->refusal)
        directory->refusal = MANIFEST_IS_DAMAGED;
    for (size_t i = 0; i < scan->listing_count && !directory->refusal; i++)
        commit_recover(directory, &scan->manifest, scan->listing[i]->d_name);
    Error error;
    if (!record(store, scan, &error)) {
        LOG(log, LOG_ERROR, "not_recorded", {"error", .text = error.message});
        // Otherwise the first change tries again.
        if (scan->manifest.version != DIRECTORY_VERSION)
            directory_give_up(directory);
    } else if (scan->manifest.version == 1 && !directory->refusal) {
        LOG(log, LOG_INFO, "migrated", {"version", .number = DIRECTORY_VERSION});
    }
}

static bool seal_model(void *store, const Holding *holding) {
    if (!holding->model || holding->kind != MODEL_OF_STEPS)
        return true;
    const Body *text = &holding->model->text;
    ModelFile file = {STEPS_FILE, .contents = {.bytes = text->bytes, .size = text->size}};
    Change change = {.store = store};
    Error ignored;
    bool sealed = change_put_model(&change, holding->name,
                                   &(ModelSource){MODEL_OF_STEPS, "", &file, 1}, NULL, &ignored) &&
                  change_commit(&change, &ignored);
    change_clear(&change);
    return sealed;
}

// Nothing tells a damaged model of version 1 from one placed by hand, until it is written again.
static void seal_models(Store *store) {
    Snapshot *now = store_snapshot(store);
    tree_each(now->names[MODEL_NAMES], NULL, seal_model, store);
    snapshot_release(now);
}

void store_load(Store *store) {
    const Log *log = store->options.log;
    uint64_t start = clock_now();
    LOG(log, LOG_INFO, "loading",
        {"files", .number = (double)directory_count_files(&store->directory)});
    Scan scan;
    Error error = {0};
    size_t skipped = 1;
    pthread_mutex_lock(&store->writers);
    bool scanned = scan_directory(store, &scan, &error);
    if (scanned) {
        skipped = report(store, &scan);
        take_over(store, &scan);
        serve(store, &scan);
        // A writer has made a new one. A replica cannot tell what else may be missing.
        store_set_refused(store, NULL,
                          scan.manifest.state == MANIFEST_MISSING && store->directory.refusal);
    } else {
        store->directory.refusal = "the data directory could not be read; restart this server";
        if (error.code != ERROR_STOPPING)
            LOG(log, LOG_ERROR, "skipped", {"file", .text = "."}, {"error", .text = error.message});
    }
    set_incomplete(store, !scanned || scan.manifest.state == MANIFEST_DAMAGED);
    pthread_mutex_unlock(&store->writers);
    bool is_migrated = scan.manifest.version == 1;
    scan_clear(&scan);
    if (is_migrated && !store->directory.refusal)
        seal_models(store);
    if (store->directory.refusal)
        LOG(log, LOG_WARNING, "read_only", {"reason", .text = store->directory.refusal});
    // Merged rows leave memory, in which a name may then fit that did not.
    while (!store->directory.refusal && merge_all(store) && store_usage(store).damaged > 0)
        store_reload(store);
    budget_trim();
    if (!*store->options.stop)
        LOG(log, LOG_INFO, "ready", {"tensors", .number = (double)store_usage(store).tensors},
            {"skipped", .number = (double)skipped},
            {"seconds", .number = as_seconds(clock_now() - start)});
}

bool store_verify(Store *store) {
    const Log *log = store->options.log;
    Scan scan;
    Error error = {0};
    bool whole = scan_directory(store, &scan, &error);
    if (whole) {
        size_t skipped = report(store, &scan);
        StoreUsage usage = scan.snapshot->usage;
        whole = usage.damaged == 0 && scan.manifest.state < MANIFEST_MISSING;
        LOG(log, whole ? LOG_INFO : LOG_ERROR, whole ? "verified" : "not_verified",
            {"names", .number = (double)usage.names}, {"damaged", .number = (double)usage.damaged},
            {"skipped", .number = (double)skipped});
    } else {
        LOG(log, LOG_ERROR, "not_verified", {"error", .text = error.message});
    }
    scan_clear(&scan);
    return whole;
}

// Reloading

typedef struct {
    const Store *store;
    Snapshot *refused;
    size_t changed;
    Error *error;
} Review;

// A name that is served as damaged already holds nothing up.
static bool review(void *context, const Holding *holding) {
    Review *review = context;
    const Holding *old = snapshot_find(review->store->now, holding->space, holding->name);
    review->changed += !holding->damage;
    return !holding->damage || (old && old->damage) ||
           snapshot_put(review->refused, holding, review->error);
}

static bool log_if_sound(void *log, const Holding *holding) {
    return holding->damage || log_holding(log, holding);
}

// Without a manifest, names that are lost would look as if they had been deleted.
static bool scan_again(const Store *store, Scan *scan, Error *error) {
    if (!scan_directory(store, scan, error))
        return false;
    const Manifest *manifest = &scan->manifest;
    if (manifest->state >= MANIFEST_MISSING)
        return fail(error, ERROR_DAMAGED, NULL, MANIFEST_FILE " is %s; restore it",
                    manifest->state == MANIFEST_MISSING ? "missing" : "damaged");
    return !store->was_marked || manifest->version > 0 || scan->found_count > 0 ||
           fail(error, ERROR_DAMAGED, NULL,
                "the data directory has become empty; check its link or its mount");
}

typedef struct {
    const Log *log;
    const Snapshot *found; // on disk; may be NULL
    Snapshot *next;
} Withdrawal;

static bool has_same_files(const Holding *served, const Holding *found) {
    bool is_same = found && !found->damage && found->file_count == served->file_count;
    for (size_t i = 0; is_same && i < served->file_count; i++)
        is_same = found->files[i].checksum == served->files[i].checksum;
    return is_same;
}

static bool withdraw(void *context, const Holding *served) {
    const Withdrawal *withdrawal = context;
    if (!holding_is_spoilt(served))
        return true;
    Error error = {0};
    const Holding *found = snapshot_find(withdrawal->found, TENSOR_NAMES, served->name);
    if (has_same_files(served, found) && !holding_is_spoilt(found)) // as after `touch`
        return snapshot_put(withdrawal->next, found, &error);
    Holding *holding = holding_copy(served, 0, &error);
    if (!holding)
        return false;
    bundle_release(holding->bundle);
    holding->bundle = NULL;
    error_set(&error, ERROR_INVALID_DATA, NULL,
              "%s was written into, or its disk failed, while it was in use; replace files with mv",
              served->files[0].name.text);
    bool done = holding_set_damage(holding, &error) &&
                snapshot_put(withdrawal->next, holding, &error) &&
                log_holding((void *)withdrawal->log, holding);
    holding_release(holding);
    return done;
}

static bool is_unspoilt(void *context, const Holding *holding) {
    (void)context;
    return !holding_is_spoilt(holding);
}

static bool serves_spoilt(const Store *store) {
    return !tree_each(store->now->names[TENSOR_NAMES], NULL, is_unspoilt, NULL);
}

// New content is not adopted here, as it may be one part of a release that is still being copied.
static void withdraw_spoilt(Store *store, const Snapshot *found) {
    Error ignored;
    Withdrawal withdrawal = {store->options.log, found, snapshot_copy(store->now, &ignored)};
    if (withdrawal.next &&
        tree_each(store->now->names[TENSOR_NAMES], NULL, withdraw, &withdrawal) &&
        follow_tensors(store, withdrawal.next, NULL, MISFIT_DAMAGE, &ignored))
        store_publish(store, withdrawal.next);
    snapshot_release(withdrawal.next);
}

void store_withdraw_spoilt(Store *store) {
    Scan scan = {0};
    pthread_mutex_lock(&store->writers);
    if (serves_spoilt(store))
        withdraw_spoilt(store, scan_again(store, &scan, &(Error){0}) ? scan.snapshot : NULL);
    pthread_mutex_unlock(&store->writers);
    scan_clear(&scan);
}

void store_reload(Store *store) {
    const Log *log = store->options.log;
    if (!directory_exists(&store->directory))
        return;
    Scan scan;
    Error error = {0};
    pthread_mutex_lock(&store->writers);
    bool scanned = scan_again(store, &scan, &error);
    // A failed reload keeps what was served, but these no longer have it.
    if ((!scanned || scan.snapshot->usage.damaged > 0) && serves_spoilt(store))
        withdraw_spoilt(store, scanned ? scan.snapshot : NULL);
    Snapshot *before = snapshot_retain(store->now);
    Review found = {store, .error = &error};
    scanned = scanned && (found.refused = snapshot_copy(NULL, &error)) &&
              each_changed(scan.snapshot, before, review, &found);
    size_t refused = scanned ? found.refused->usage.damaged : 0;
    if (scanned && refused == 0 && record(store, &scan, &error)) {
        serve(store, &scan);
        set_incomplete(store, false);
        each_changed(scan.snapshot, before, log_if_sound, (void *)log);
        if (found.changed > 0 || scan.snapshot->usage.names != before->usage.names)
            LOG(log, LOG_INFO, "reloaded", {"changed", .number = (double)found.changed},
                {"names", .number = (double)scan.snapshot->usage.names});
    } else if (error.code != ERROR_STOPPING) {
        if (refused > 0)
            each_changed(found.refused, NULL, log_holding, (void *)log);
        LOG(log, LOG_ERROR, "not_reloaded", {"damaged", .number = (double)refused},
            {error.code ? "error" : NULL, .text = error.message});
        // What is on disk is in doubt, so the next change lists what is served anew.
        manifest_close(&store->manifest);
    }
    store_set_refused(store, found.refused, error.code);
    pthread_mutex_unlock(&store->writers);
    scan_clear(&scan);
    snapshot_release(before);
}

// Counts the model among the refused names, or no longer.
static void note_outcome(Store *store, const Holding *model) {
    const Holding *served = snapshot_find(store->now, MODEL_NAMES, model->name);
    Error ignored;
    Snapshot *refused = snapshot_copy(store->refused, &ignored);
    if (!refused)
        return;
    if (model->damage && !(served && served->damage))
        snapshot_put(refused, model, &ignored);
    else
        snapshot_remove(refused, MODEL_NAMES, model->name, &ignored);
    store_set_refused(store, refused, store->reload_failed);
}

static bool take_model(Store *store, const Scan *scan, const Holding *model, Error *error) {
    Snapshot *next = snapshot_copy(store->now, error);
    bool done = next && snapshot_put(next, model, error);
    const Buffer *uses = &model->uses;
    for (size_t at = 0; done && at < uses->size; at += strlen(uses->bytes + at) + 1)
        done = snapshot_put(next, snapshot_find(scan->snapshot, TENSOR_NAMES, uses->bytes + at),
                            error);
    done = done && follow_tensors(store, next, NULL, MISFIT_REFUSE, error) &&
           follow_check_others(store->now, next, model->name, error) &&
           (store->directory.refusal ||
            manifest_rewrite(&store->manifest, &store->directory, next, error));
    if (done)
        store_publish(store, next);
    snapshot_release(next);
    return done;
}

bool store_reload_model(Store *store, const char *name, Error *error) {
    if (!directory_exists(&store->directory))
        return true;
    Scan scan;
    pthread_mutex_lock(&store->writers);
    bool done = scan_again(store, &scan, error);
    const Holding *model = done ? snapshot_find(scan.snapshot, MODEL_NAMES, name) : NULL;
    if (model && model != snapshot_find(store->now, MODEL_NAMES, name))
        done = holding_check(model, "name", error) && take_model(store, &scan, model, error);
    if (model)
        note_outcome(store, model);
    pthread_mutex_unlock(&store->writers);
    scan_clear(&scan);
    return done;
}
