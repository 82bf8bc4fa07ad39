// Opens the files of weights and reads their headers.
#include "proto/transformers/checkpoint.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "compute/base/memory.h"

enum { FILE_NAME_SIZE = 256 };

struct Shard {
    char name[FILE_NAME_SIZE];
    OpenFile file;
    Safetensors contents;
};

static bool read_header(Shard *shard, Error *error) {
    size_t size = shard->file.size;
    const char *bytes =
        size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, shard->file.descriptor, 0) : "";
    if (bytes == MAP_FAILED)
        return fail(error, ERROR_INVALID_DATA, NULL, "cannot read %s: %s", shard->name,
                    strerror(errno));
    static const char POINTER[] = "version https://git-lfs";
    bool is_pointer = size >= strlen(POINTER) && memcmp(bytes, POINTER, strlen(POINTER)) == 0;
    Error cause;
    bool done = safetensors_read(&(Source){.bytes = bytes, .size = size}, &shard->contents, &cause);
    if (size)
        munmap((void *)bytes, size);
    if (is_pointer)
        return fail(error, ERROR_INVALID_DATA, NULL,
                    "%s is a Git LFS pointer, not the weights; run `git lfs pull` in its folder",
                    shard->name);
    return done || fail(error, cause.code, NULL, "%s is damaged: %s", shard->name, cause.message);
}

static bool add_shard(Checkpoint *checkpoint, const char *directory, const char *name,
                      Error *error) {
    Shard *shard = &checkpoint->shards[checkpoint->shard_count];
    snprintf(shard->name, sizeof shard->name, "%s%s", directory, name);
    for (const Shard *earlier = checkpoint->shards; earlier < shard; earlier++)
        if (strcmp(earlier->name, shard->name) == 0)
            return true;
    checkpoint->shard_count++;
    if (!files_open(checkpoint->files, shard->name, &shard->file, error))
        return false;
    return shard->file.descriptor >= 0
               ? read_header(shard, error)
               : fail(error, ERROR_INVALID_DATA, NULL, "%s is missing", shard->name);
}

static bool reserve_shards(Checkpoint *checkpoint, size_t most, Error *error) {
    checkpoint->shards = memory_alloc_zeroed(most * sizeof(Shard));
    return checkpoint->shards || fail_out_of_memory(error);
}

static bool add_indexed_shards(Checkpoint *checkpoint, const char *directory,
                               const Setting *index) {
    Setting map = setting_member(index, "weight_map");
    if (json_object_size(map.json) == 0)
        return setting_fail(&map, "must name the file of each weight");
    if (!reserve_shards(checkpoint, json_object_size(map.json), index->error))
        return false;
    const char *weight;
    json_t *value;
    json_object_foreach(map.json, weight, value) {
        Setting file = setting_member(&map, weight);
        Source name;
        if (!setting_read_text(&file, &name) ||
            !add_shard(checkpoint, directory, name.bytes, index->error))
            return false;
    }
    return true;
}

// Leaves the file's whole name in `path`.
static bool has_file(const ModelFiles *files, const char *directory, const char *name,
                     char path[FILE_NAME_SIZE]) {
    snprintf(path, FILE_NAME_SIZE, "%s%s", directory, name);
    return files_has(files, path);
}

bool checkpoint_open(Checkpoint *checkpoint, const ModelFiles *files, const char *directory,
                     Error *error) {
    static const char WHOLE[] = "model.safetensors";
    checkpoint->files = files;
    char path[FILE_NAME_SIZE];
    bool is_whole = has_file(files, directory, WHOLE, path);
    if (!is_whole && has_file(files, directory, "model.safetensors.index.json", path)) {
        Setting index;
        bool done = files_load_settings(files, path, &index, error) &&
                    add_indexed_shards(checkpoint, directory, &index);
        json_decref(index.json);
        return done;
    }
    if (!is_whole && (has_file(files, directory, "pytorch_model.bin", path) ||
                      has_file(files, directory, "pytorch_model.bin.index.json", path)))
        return fail(error, ERROR_INVALID_DATA, NULL,
                    "the weights exist only as a pickle (%s), which can run code and is never "
                    "read; in Python, SentenceTransformer(MODEL).save(FOLDER) or "
                    "save_pretrained(FOLDER) writes them as safetensors",
                    path);
    return reserve_shards(checkpoint, 1, error) && add_shard(checkpoint, directory, WHOLE, error);
}

void checkpoint_find_prefix(Checkpoint *checkpoint, const char *name) {
    for (size_t i = 0; i < checkpoint->shard_count; i++) {
        const Safetensors *contents = &checkpoint->shards[i].contents;
        for (size_t j = 0; j < contents->entry_count; j++) {
            const char *whole = contents->entries[j].name, *found = strstr(whole, name);
            if (found && (found == whole || found[-1] == '.')) {
                snprintf(checkpoint->prefix, sizeof checkpoint->prefix, "%.*s",
                         (int)(found - whole), whole);
                return;
            }
        }
    }
}

static Weight find_exactly(const Checkpoint *checkpoint, const char *prefix, const char *module,
                           const char *parameter) {
    char name[FILE_NAME_SIZE];
    snprintf(name, sizeof name, "%s%s.%s", prefix, module, parameter);
    Weight weight = {0};
    for (size_t i = 0; !weight.entry && i < checkpoint->shard_count; i++) {
        const Shard *shard = &checkpoint->shards[i];
        weight = (Weight){&shard->file, safetensors_find(&shard->contents, name)};
    }
    return weight;
}

Weight checkpoint_find(const Checkpoint *checkpoint, const char *module, const char *parameter) {
    // Checkpoints that came from TensorFlow have other names for the parameters of a norm.
    const char *spellings[] = {parameter, strcmp(parameter, "bias") == 0 ? "beta" : "gamma"};
    Weight weight = {0};
    for (size_t i = 0; !weight.entry && i < 4; i++)
        weight =
            find_exactly(checkpoint, i % 2 ? "" : checkpoint->prefix, module, spellings[i / 2]);
    return weight;
}

void checkpoint_close(Checkpoint *checkpoint) {
    for (size_t i = 0; i < checkpoint->shard_count; i++) {
        files_close(&checkpoint->shards[i].file);
        safetensors_clear(&checkpoint->shards[i].contents);
    }
    memory_free(checkpoint->shards);
    *checkpoint = (Checkpoint){0};
}
