// Fills the store from the data directory: tensors with their appended rows, then documents.
#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#include "compute/base/clock.h"
#include "compute/base/memory.h"
#include "compute/tensor/append.h"
#include "server/store/failure.h"
#include "server/store/internal.h"

typedef struct {
    Store *store;
    const Log *log;
    struct dirent **files; // sorted as strcmp does
    size_t count, skipped;
} Loader;

static int compare_files(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

// Whether the file is NAME followed by the suffix.
static bool split(const char *file, const char *suffix, FileName *name) {
    size_t length = strlen(file) - strlen(suffix);
    if (*file == '.' || strlen(file) <= strlen(suffix) || strcmp(file + length, suffix) != 0)
        return false;
    snprintf(name->text, sizeof name->text, "%.*s", (int)length, file);
    return true;
}

static bool is_segment(const char *file) {
    int length = 0;
    sscanf(file, "%*[^@]@%*16[0-9a-f]@%*12[0-9]%n", &length);
    return length > 0 && strcmp(file + length, TENSORS_SUFFIX) == 0;
}

// The number of files that start with `prefix`, and the first of them.
static size_t find_files(const Loader *loader, const char *prefix, size_t *first) {
    size_t low = 0, high = loader->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(loader->files[middle]->d_name, prefix) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    while (high < loader->count && starts_with(loader->files[high]->d_name, prefix))
        high++;
    *first = low;
    return high - low;
}

static void skip(Loader *loader, const char *file, const char *reason) {
    loader->skipped++;
    LOG(loader->log, LOG_ERROR, "skipped", {"file", .text = file}, {"error", .text = reason});
}

// The content decides the format, so that a Git LFS pointer, say, is named for what it is.
static Bundle *read_file(const Loader *loader, const char *name, const char *file, Error *error) {
    Source source;
    FileFormat format;
    Bundle *bundle = NULL;
    if (directory_map(&loader->store->directory, file, &source, error) &&
        sniff_format(source.bytes, source.size, &format, error)) {
        if (format == FILE_JSON || format == FILE_NPZ)
            error_set(error, ERROR_INVALID_DATA, NULL, "this is no .npy or .safetensors file");
        else
            bundle = bundle_read(name, format, &source, error);
    }
    mapping_close(&source);
    return bundle;
}

static bool add_segment(const Loader *loader, Bundle *bundle, const char *file, Error *error) {
    Bundle *segment = read_file(loader, bundle->name, file, error);
    BundleMember *member = segment ? bundle_find(bundle, segment->members[0].name) : NULL;
    if (segment && !member)
        error_set(error, ERROR_INVALID_DATA, NULL, "it holds rows of an unknown tensor");
    Tensor *grown =
        member ? tensor_append_rows(member->tensor, segment->members[0].tensor, error) : NULL;
    if (grown) {
        tensor_release(member->tensor);
        member->tensor = grown;
        bundle->segments++;
    }
    bundle_destroy(segment);
    return grown;
}

// With a segment damaged or missing, later rows would move to other indices. So all must load.
static bool add_segments(const Loader *loader, Bundle *bundle, Error *error) {
    FileName prefix = segment_name(bundle->name, &bundle->generation, 0);
    strrchr(prefix.text, '@')[1] = '\0';
    size_t first, count = find_files(loader, prefix.text, &first);
    for (size_t i = first; i < first + count; i++) {
        FileName file = segment_name(bundle->name, &bundle->generation, bundle->segments + 1);
        if (is_segment(loader->files[i]->d_name) && !add_segment(loader, bundle, file.text, error))
            return fail(error, error->code, NULL, "its appended rows in %s: %s", file.text,
                        error->message);
    }
    return true;
}

// Leaves one file: the segments are merged into the base, and those of older bases dropped.
static void compact(const Loader *loader, const Bundle *bundle) {
    Store *store = loader->store;
    FileName name = file_name(bundle->name, "");
    if (store->directory.refusal || !*bundle->generation.text)
        return;
    Error error;
    if (bundle->segments > 0 && !store_rewrite(store, bundle, &error)) {
        LOG(loader->log, LOG_WARNING, "not_compacted", {"name", .text = name.text},
            {"error", .text = error.message});
        return;
    }
    size_t first, count = find_files(loader, file_name(name.text, "@").text, &first);
    for (size_t i = first; i < first + count; i++)
        if (is_segment(loader->files[i]->d_name))
            directory_tidy(&store->directory, loader->files[i]->d_name);
}

static bool has_file(const Loader *loader, FileName file) {
    size_t first;
    return find_files(loader, file.text, &first) > 0 &&
           strcmp(loader->files[first]->d_name, file.text) == 0;
}

// A crash in a DELETE leaves such files, but so does moving a damaged base aside to mend it.
static bool check_base(const Loader *loader, const char *segment, Error *error) {
    FileName base;
    snprintf(base.text, sizeof base.text, "%.*s" TENSORS_SUFFIX, (int)strcspn(segment, "@"),
             segment);
    return has_file(loader, base) ||
           fail(error, ERROR_NOT_FOUND, NULL,
                "these rows belong to %s, which is gone; restore that, or remove this", base.text);
}

static bool load_tensors(const Loader *loader, const char *file, Error *error) {
    if (is_segment(file))
        return check_base(loader, file, error);
    FileName name;
    bool is_npy = split(file, NPY_SUFFIX, &name);
    if (!is_npy && !split(file, TENSORS_SUFFIX, &name))
        return true;
    if (!store_check_name(name.text, error))
        return false;
    if (is_npy && has_file(loader, file_name(name.text, TENSORS_SUFFIX)))
        return fail(error, ERROR_IN_USE, NULL,
                    "%s" TENSORS_SUFFIX " has that name too; rename or remove one of them",
                    name.text);
    Bundle *bundle = read_file(loader, name.text, file, error);
    if (!bundle || !add_segments(loader, bundle, error) || !index_reserve(loader->store, error)) {
        bundle_destroy(bundle);
        return false;
    }
    bundle->from_npy = is_npy;
    bundle_mark_stored(bundle);
    index_set(loader->store, name.text, bundle);
    LOG(loader->log, LOG_INFO, "loaded", {"file", .text = file},
        {"tensors", .number = (double)bundle->count},
        {"bytes", .number = (double)bundle_bytes(bundle)});
    compact(loader, bundle);
    return true;
}

static bool load_document(const Loader *loader, const char *file, Error *error) {
    const StoreObserver *observer = &loader->store->observer;
    FileName name;
    if (!observer->restore || !split(file, DOCUMENT_SUFFIX, &name))
        return true;
    Source source = {0};
    bool loaded = store_check_name(name.text, error) &&
                  directory_map(&loader->store->directory, file, &source, error) &&
                  observer->restore(observer->context, name.text,
                                    (Body){.bytes = source.bytes, .size = source.size}, error);
    mapping_close(&source);
    if (loaded)
        LOG(loader->log, LOG_INFO, "loaded", {"file", .text = file});
    return loaded;
}

static bool drop_draft(const Loader *loader, const char *file, Error *error) {
    (void)error;
    if (starts_with(file, DRAFT_PREFIX))
        directory_tidy(&loader->store->directory, file);
    return true;
}

static void visit_files(Loader *loader, bool (*visit)(const Loader *, const char *file, Error *),
                        const atomic_bool *stop) {
    for (size_t i = 0; i < loader->count && !*stop; i++) {
        Error error = {0};
        if (!visit(loader, loader->files[i]->d_name, &error))
            skip(loader, loader->files[i]->d_name, error.message);
    }
}

void store_load(Store *store, const Log *log, const atomic_bool *stop) {
    uint64_t start = clock_now();
    Loader loader = {.store = store, .log = log};
    int count = scandirat(store->directory.descriptor, ".", &loader.files, NULL, compare_files);
    if (count < 0) {
        Error error;
        report_errno(&error, "list the data directory");
        store->directory.refusal = "the data directory could not be listed; restart this server";
        skip(&loader, ".", error.message);
        return;
    }
    loader.count = (size_t)count;
    LOG(log, LOG_INFO, "loading", {"files", .number = count - 2}); // less "." and ".."
    if (store->directory.refusal)
        LOG(log, LOG_WARNING, "read_only", {"reason", .text = store->directory.refusal});
    store_lock(store);
    visit_files(&loader, drop_draft, stop);
    visit_files(&loader, load_tensors, stop);
    visit_files(&loader, load_document, stop);
    store_unlock(store);
    for (size_t i = 0; i < loader.count; i++)
        free(loader.files[i]);
    free((void *)loader.files);
    budget_trim();
    if (!*stop)
        LOG(log, LOG_INFO, "ready", {"tensors", .number = (double)store_usage(store).tensors},
            {"skipped", .number = (double)loader.skipped},
            {"seconds", .number = as_seconds(clock_now() - start)});
}
