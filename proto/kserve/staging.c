// A catalog that looks into the files first. Its tensors borrow from them, and die with the trial.
#include "proto/kserve/staging.h"

#include <string.h>

#include "compute/memory.h"
#include "proto/files/archive.h"
#include "proto/files/npy.h"
#include "proto/files/sniff.h"

// Either one tensor, NAME, or an archive of tensors, NAME/KEY.
typedef struct {
    const char *name;
    Source source;
    Tensor *tensor;
    Archive archive;
} Staged;

typedef struct {
    Staged *files;
    size_t count;
    const Catalog *stored;
    Error error; // of a tensor that is there but cannot be loaded
} Staging;

static void outlive(void *owner) {
    (void)owner;
}

static bool open_file(Staged *staged, const Catalog *stored, Error *error) {
    const Source *source = &staged->source;
    Format format;
    Array array;
    if (!sniff_format(source->bytes, source->size, &format, error))
        return false;
    if (format == FORMAT_SAFETENSORS)
        return archive_read(source, &staged->archive, error);
    if (format == FORMAT_JSON)
        staged->tensor = request_read_tensor((Body){.bytes = source->bytes, .size = source->size},
                                             stored, error);
    else if (npy_read(source, &array, error))
        staged->tensor = array_load(&array, source, error);
    return staged->tensor;
}

static bool stage(Staging *staging, const LoadFile *file, Error *error) {
    Staged *staged = &staging->files[staging->count++];
    staged->name = file->name;
    staged->source = (Source){file->contents.bytes, file->contents.size, outlive, outlive, NULL};
    return open_file(staged, staging->stored, error) || repository_blame(file, error);
}

static Tensor *find_in_archive(Staging *staging, const Staged *staged, const char *key) {
    for (size_t i = 0; i < staged->archive.item_count; i++)
        if (strcmp(staged->archive.items[i].name, key) == 0)
            return archive_load(&staged->archive.items[i], &staged->source, &staging->error);
    return NULL;
}

static Tensor *find_tensor(void *context, const char *name) {
    Staging *staging = context;
    size_t length = strcspn(name, "/");
    for (size_t i = 0; i < staging->count; i++) {
        const Staged *staged = &staging->files[i];
        if (strlen(staged->name) == length && memcmp(staged->name, name, length) == 0)
            return name[length] ? find_in_archive(staging, staged, name + length + 1)
                                : tensor_retain(staged->tensor);
    }
    return staging->stored->find_tensor(staging->stored->context, name);
}

static bool try_model(Staging *staging, const char *name, Body config, Error *error) {
    Catalog catalog = {.find_tensor = find_tensor, .context = staging};
    Model *model = model_read(name, config, &catalog, error);
    bool holds = model;
    model_release(model);
    if (!holds && staging->error.code)
        *error = staging->error;
    return holds;
}

bool staging_check(const char *model_name, const Load *load, const Catalog *stored, Error *error) {
    Staging staging = {memory_alloc_zeroed(load->file_count * sizeof(Staged)), .stored = stored};
    bool sound = staging.files || fail_out_of_memory(error);
    for (size_t i = 0; sound && i < load->file_count; i++)
        sound = stage(&staging, &load->files[i], error);
    sound = sound && try_model(&staging, model_name, load->config, error);
    for (size_t i = 0; i < staging.count; i++) {
        tensor_release(staging.files[i].tensor);
        archive_clear(&staging.files[i].archive);
    }
    memory_free(staging.files);
    return sound;
}
