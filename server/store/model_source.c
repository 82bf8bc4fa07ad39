// A model's files are kept as a bundle of uint8 tensors, and so are written, mapped and summed
// alike.
#include "server/store/model_source.h"

#include <stdio.h>
#include <stdlib.h>

#include "compute/base/memory.h"
#include "proto/v1/definition.h"

static const char OPTIONS_KEY[] = "options";

static int compare_members(const void *a, const void *b) {
    return strcmp(((const BundleMember *)a)->name, ((const BundleMember *)b)->name);
}

Bundle *model_source_pack(const char *name, const ModelSource *source, Error *error) {
    Bundle *bundle = bundle_create(name, source->file_count, error);
    if (!bundle)
        return NULL;
    if (*source->options) {
        buffer_append(&bundle->notes, OPTIONS_KEY, sizeof OPTIONS_KEY);
        buffer_append(&bundle->notes, source->options, strlen(source->options) + 1);
    }
    for (size_t i = 0; i < source->file_count; i++)
        mappings_add(&bundle->mappings, &source->files[i].contents);
    bool done = !(bundle->notes.failed || bundle->mappings.failed) || fail_out_of_memory(error);
    for (size_t i = 0; done && i < source->file_count; i++) {
        const ModelFile *file = &source->files[i];
        Array array = {.dtype = DTYPE_UINT8, .shape = {1, {file->contents.size}}};
        Tensor *bytes = array_load(&array, &file->contents, error);
        if (bytes)
            bytes->mapped = file->mapped && bytes->data == file->contents.bytes;
        done = bytes && bundle_add(bundle, file->name, bytes, error);
    }
    if (!done) {
        bundle_release(bundle);
        return NULL;
    }
    qsort(bundle->members, bundle->count, sizeof(BundleMember), compare_members);
    return bundle;
}

static const char *options_of(const Bundle *bundle) {
    bool has_them = bundle->notes.size > 0 && strcmp(bundle->notes.bytes, OPTIONS_KEY) == 0;
    return has_them ? bundle->notes.bytes + sizeof OPTIONS_KEY : "";
}

Checksum model_source_revision(const Bundle *bundle) {
    return checksum_add_text(bundle->revision, options_of(bundle));
}

static void retain_bytes(void *tensor) {
    tensor_retain(tensor);
}

static void release_bytes(void *tensor) {
    tensor_release(tensor);
}

Model *model_source_build(const Holding *holding, BuildModel *build, const Catalog *catalog,
                          size_t max_value_bytes, Error *error) {
    const Bundle *bundle = holding->bundle;
    ModelFile *files = memory_alloc(bundle->count * sizeof *files);
    if (!files) {
        error_set_out_of_memory(error);
        return NULL;
    }
    for (size_t i = 0; i < bundle->count; i++) {
        Tensor *bytes = bundle->members[i].tensor;
        const char *key = bundle_key(bundle, &bundle->members[i]);
        files[i] =
            (ModelFile){key ? key : "",
                        {bytes->data, tensor_bytes(bytes), retain_bytes, release_bytes, bytes},
                        bytes->mapped};
    }
    ModelSource source = {holding->kind, options_of(bundle), files, bundle->count};
    Model *model = build(holding->name, &source, catalog, max_value_bytes, error);
    memory_free(files);
    if (mappings_check(&bundle->mappings, error))
        return model;
    model_release(model);
    return NULL;
}

bool steps_file_write(Body text, int directory, Draft *draft, Error *error) {
    if (!draft_open(draft, directory, error))
        return false;
    draft->checksum = checksum_add(0, text.bytes + 1, text.size - 1);
    char start[SAVED_MEMBERS_AT + 1];
    snprintf(start, sizeof start, SAVED_CHECKSUM_START "%s" SAVED_CHECKSUM_END,
             hex_text(draft->checksum).text);
    return draft_write(draft, start, SAVED_MEMBERS_AT, error) &&
           draft_write(draft, text.bytes + 1, text.size - 1, error) && draft_finish(draft, error);
}

Bundle *steps_file_read(const char *name, const Source *file, Checksum *checksum, Error *error) {
    bool is_saved = definition_is_saved((Body){.bytes = file->bytes, .size = file->size});
    size_t skipped = is_saved ? SAVED_MEMBERS_AT : 0;
    *checksum = checksum_add(0, file->bytes + skipped, file->size - skipped);
    if (is_saved &&
        memcmp(file->bytes + SAVED_CHECKSUM_AT, hex_text(*checksum).text, HEX_DIGITS) != 0) {
        error_set(error, ERROR_INVALID_DATA, NULL,
                  "it does not match its checksum (if you changed it, take \"checksum\" out)");
        return NULL;
    }
    // A copy of a long text might not fit beside its model. A short one is not worth a mapping.
    enum { LEAST_MAPPED = 4096 };
    ModelFile text = {STEPS_FILE,
                      .contents = file->size < LEAST_MAPPED
                                      ? (Source){.bytes = file->bytes, .size = file->size}
                                      : *file};
    Bundle *bundle = model_source_pack(name, &(ModelSource){MODEL_OF_STEPS, "", &text, 1}, error);
    if (bundle)
        bundle_finish(bundle);
    return bundle;
}
