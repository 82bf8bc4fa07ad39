// Readers take no lock. What matches the manifest is of one moment, however old that is by now.
// What does not is damaged or placed by hand only if the manifest still says the same of it
// afterwards; otherwise a writer came between, and the names that it changed are read again.
#include "server/store/scan.h"

#include <stdio.h>
#include <stdlib.h>

#include "compute/base/checked.h"
#include "server/store/failure.h"
#include "server/store/reading.h"

// The listing

static int compare_owners(const FileRole *a, const FileRole *b) {
    int order = (int)file_kind_space(a->kind) - (int)file_kind_space(b->kind);
    if (!order)
        order = strncmp(a->file, b->file, size_min(a->name_length, b->name_length));
    return order ? order : (int)a->name_length - (int)b->name_length;
}

static int compare_roles(const void *first, const void *second) {
    const FileRole *a = first, *b = second;
    int order = compare_owners(a, b);
    if (!order)
        order = (int)a->kind - (int)b->kind;
    return order ? order : strcmp(a->file, b->file);
}

static bool list_files(const Directory *directory, Scan *scan, Error *error) {
    int count = scandirat(directory->descriptor, ".", &scan->listing, NULL, NULL);
    if (count < 0)
        return fail_errno(error, "list the data directory");
    scan->listing_count = (size_t)count;
    if (!(scan->found = malloc((scan->listing_count + 1) * sizeof *scan->found)))
        return fail_out_of_memory(error);
    for (size_t i = 0; i < scan->listing_count; i++)
        scan->found_count +=
            file_name_read(scan->listing[i]->d_name, &scan->found[scan->found_count]);
    qsort(scan->found, scan->found_count, sizeof *scan->found, compare_roles);
    return true;
}

static bool read_owner(const FileRole *role, FileName *name, Error *error) {
    snprintf(name->text, sizeof name->text, "%.*s", (int)role->name_length, role->file);
    return store_check_name(name->text, error);
}

static void find_files(const Scan *scan, Clues *clues) {
    FileRole key = {clues->name, strlen(clues->name),
                    .kind = clues->space == MODEL_NAMES ? BASE_STEPS : BASE_TENSORS};
    size_t low = 0, high = scan->found_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (compare_owners(&scan->found[middle], &key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    while (high < scan->found_count && compare_owners(&scan->found[high], &key) == 0)
        high++;
    clues->found = scan->found + low;
    clues->found_count = high - low;
}

// The passes

typedef struct {
    const Store *store;
    const Directory *directory;
    Scan *scan;
    Snapshot *earlier;    // of the pass before, or NULL
    Snapshot *unexpected; // what this pass found to differ from the manifest
    Manifest later;       // read after it
    Error *error;
} Pass;

static bool visit_name(Pass *pass, NameSpace space, const char *name) {
    Scan *scan = pass->scan;
    if (*pass->store->options.stop)
        return fail(pass->error, ERROR_STOPPING, NULL, "the server is stopping");
    if (snapshot_find(scan->snapshot, space, name))
        return true;
    Clues clues = {pass->directory, space, name,
                   .record = manifest_find(&scan->manifest, space, name)};
    const Holding *earlier = snapshot_find(pass->earlier, space, name);
    if (earlier && !earlier->damage && manifest_record_matches(clues.record, earlier))
        return snapshot_put(scan->snapshot, earlier, pass->error);
    clues.known =
        earlier && !earlier->damage ? earlier : snapshot_find(pass->store->now, space, name);
    find_files(scan, &clues);
    Holding *holding;
    bool done = read_holding(&clues, &holding, pass->error);
    if (holding) {
        bool as_recorded = manifest_record_matches(clues.record, holding);
        scan->is_as_recorded &= as_recorded;
        done = snapshot_put(scan->snapshot, holding, pass->error) &&
               ((as_recorded && !holding->damage) ||
                snapshot_put(pass->unexpected, holding, pass->error));
    }
    holding_release(holding);
    return done;
}

static bool visit_again(void *pass, const Holding *holding) {
    return visit_name(pass, holding->space, holding->name);
}

static bool keep_if_pinned(void *context, const Holding *holding) {
    const Pass *pass = context;
    return !holding->pinned || snapshot_put(pass->scan->snapshot, holding, pass->error);
}

// The names that a writer got in the way of come first, before it can do so again.
static bool visit_all(Pass *pass, const Snapshot *contested) {
    const Scan *scan = pass->scan;
    bool done = tree_each(pass->store->now->names[MODEL_NAMES], NULL, keep_if_pinned, pass);
    for (NameSpace space = 0; done && contested && space < NAME_SPACE_COUNT; space++)
        done = tree_each(contested->names[space], NULL, visit_again, pass);
    for (size_t i = 0; done && i < scan->manifest.count; i++)
        done = visit_name(pass, scan->manifest.records[i].space, scan->manifest.records[i].name);
    for (size_t i = 0; done && i < scan->found_count; i++) {
        FileName name;
        Error ignored;
        if (read_owner(&scan->found[i], &name, &ignored))
            done = visit_name(pass, file_kind_space(scan->found[i].kind), name.text);
    }
    return done;
}

static bool is_settled(void *context, const Holding *holding) {
    const Pass *pass = context;
    const ManifestRecord *then =
        manifest_find(&pass->scan->manifest, holding->space, holding->name);
    const ManifestRecord *now = manifest_find(&pass->later, holding->space, holding->name);
    if (then && now ? strcmp(then->files, now->files) != 0 : then != now)
        return false;
    // A name may also have come and gone between the two.
    Stamp stamp;
    return then || holding->file_count == 0 ||
           (directory_stamp(pass->directory, holding->files[0].name.text, &stamp) &&
            (holding->damage || stamp_equal(stamp, holding->files[0].stamp)));
}

static bool run_pass(Pass *pass, bool *settled) {
    Scan *scan = pass->scan;
    Snapshot *contested = pass->unexpected;
    snapshot_release(pass->earlier);
    pass->earlier = scan->snapshot;
    scan->snapshot = snapshot_copy(NULL, pass->error);
    pass->unexpected = snapshot_copy(NULL, pass->error);
    scan->is_as_recorded = true;
    bool done = scan->snapshot && pass->unexpected && visit_all(pass, contested);
    snapshot_release(contested);
    *settled = done && pass->unexpected->usage.names == 0;
    if (!done || *settled)
        return done;
    manifest_clear(&pass->later);
    if (!manifest_read(pass->directory, &pass->later, pass->error))
        return false;
    *settled = tree_each(pass->unexpected->names[TENSOR_NAMES], NULL, is_settled, pass) &&
               tree_each(pass->unexpected->names[MODEL_NAMES], NULL, is_settled, pass);
    if (!*settled) {
        manifest_clear(&scan->manifest);
        scan->manifest = pass->later;
        pass->later = (Manifest){0};
    }
    return true;
}

static bool read_all(const Store *store, const Directory *directory, Scan *scan, Error *error) {
    Pass pass = {store, directory, scan, .error = error};
    bool done =
        list_files(directory, scan, error) && manifest_read(directory, &scan->manifest, error);
    for (bool settled = false; done && !settled;)
        done = run_pass(&pass, &settled);
    snapshot_release(pass.earlier);
    snapshot_release(pass.unexpected);
    manifest_clear(&pass.later);
    return done && follow_tensors(store, scan->snapshot, NULL, MISFIT_DAMAGE, error);
}

bool scan_directory(const Store *store, Scan *scan, Error *error) {
    *scan = (Scan){0};
    if (!store->directory.refusal)
        return read_all(store, &store->directory, scan, error);
    // A replica goes by the path, which may be a link that now leads to another release.
    Directory directory;
    bool done = directory_open(&directory, store->options.path, true, error) &&
                read_all(store, &directory, scan, error);
    directory_close(&directory);
    return done;
}

void scan_clear(Scan *scan) {
    snapshot_release(scan->snapshot);
    manifest_clear(&scan->manifest);
    for (size_t i = 0; i < scan->listing_count; i++)
        free(scan->listing[i]);
    free((void *)scan->listing);
    free(scan->found);
    *scan = (Scan){0};
}

// `next` is where the holding's files are expected to go on, as both lists are in order.
static bool check_part_of_store(const Scan *scan, const FileRole *role, size_t *next,
                                Error *error) {
    FileName name;
    if (!read_owner(role, &name, error))
        return false;
    const Holding *holding = snapshot_find(scan->snapshot, file_kind_space(role->kind), name.text);
    if (!holding || holding->damage)
        return true;
    if (holding->pinned)
        return fail(error, ERROR_IN_USE, NULL, "--model has that name too; rename one of them");
    const StoredFile *file =
        *next < holding->file_count && strcmp(holding->files[*next].name.text, role->file) == 0
            ? &holding->files[*next]
            : holding_find_file(holding, role->file);
    if (file)
        *next = (size_t)(file - holding->files) + 1;
    return file || fail(error, ERROR_IN_USE, NULL,
                        role->kind == APPENDED_ROWS
                            ? "these are not rows of %s; restore theirs, or remove this"
                            : "%s has that name too; rename or remove one of them",
                        holding->files[0].name.text);
}

size_t scan_report_strays(const Store *store, const Scan *scan) {
    size_t count = 0, next = 0;
    for (const FileRole *role = scan->found; role < scan->found + scan->found_count; role++) {
        Error error;
        if (check_part_of_store(scan, role, &next, &error) ||
            !directory_stamp(&store->directory, role->file, &(Stamp){0}))
            continue;
        LOG(store->options.log, LOG_ERROR, "skipped", {"file", .text = role->file},
            {"error", .text = error.message});
        count++;
    }
    return count;
}
