// Has libzip walk an archive that lies in memory, and hands each member to the .npy reader.
#include "proto/files/npz.h"

#include <stdio.h>
#include <stdlib.h>
#include <zip.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"
#include "compute/base/pace.h"
#include "proto/files/npy.h"
#include "proto/files/safetensors.h"

enum { STEP_BYTES = 256 << 10, DEFLATE_MOST_GROWTH = 1032 };

static const char SUFFIX[] = ".npy";

typedef struct {
    const Source *file;
    size_t at;        // where libzip reads
    size_t allowance; // how much more it may read
    zip_t *zip;
    size_t unclaimed; // members may not share bytes, or a small file could be read without end
    size_t max_inflated, inflated;
    Npz *npz;
    Error *error;
} Unpacker;

// libzip's own source for a buffer would do, but for the allowance.
static zip_int64_t serve_file(void *context, void *data, zip_uint64_t size,
                              zip_source_cmd_t command) {
    Unpacker *unpacker = context;
    const Source *file = unpacker->file;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    case ZIP_SOURCE_STAT:
        *(zip_stat_t *)data = (zip_stat_t){.valid = ZIP_STAT_SIZE, .size = file->size};
        return sizeof(zip_stat_t);
    case ZIP_SOURCE_TELL: return (zip_int64_t)unpacker->at;
    case ZIP_SOURCE_SEEK: {
        zip_int64_t at = zip_source_seek_compute_offset(unpacker->at, file->size, data, size, NULL);
        unpacker->at = at < 0 ? file->size : (size_t)at;
        return 0;
    }
    case ZIP_SOURCE_READ:
        size = size_min(size_min(size, file->size - unpacker->at), unpacker->allowance);
        memcpy(data, file->bytes + unpacker->at, size);
        unpacker->at += size;
        unpacker->allowance -= size;
        return (zip_int64_t)size;
    default: return 0;
    }
}

static bool refuse_damage(const char *problem, Error *error) {
    return fail(
        error, ERROR_INVALID_DATA, NULL,
        "the .npz file is damaged or truncated (%s); download or copy it again, and send it "
        "as it is, as `curl -T FILE` does",
        problem);
}

static bool refuse_as_libzip_does(zip_error_t *found, Error *error) {
    return zip_error_code_zip(found) == ZIP_ER_MEMORY
               ? fail_out_of_memory(error)
               : refuse_damage(zip_error_strerror(found), error);
}

#define fail_member(error, key, format, ...)                                                       \
    fail(error, ERROR_INVALID_DATA, key, "the member \"%.120s\" " format, key, __VA_ARGS__)

// One member

// Sizes are believed only as far as the file could hold them, as they decide what is allocated.
static bool check_bounds(Unpacker *unpacker, const zip_stat_t *member) {
    bool stored = member->comp_method == ZIP_CM_STORE;
    if (member->encryption_method || (!stored && member->comp_method != ZIP_CM_DEFLATE))
        return fail_member(unpacker->error, member->name, "is %s; write the file with numpy.savez",
                           member->encryption_method ? "encrypted"
                                                     : "compressed, but not with deflate");
    if (member->comp_size > unpacker->unclaimed ||
        member->size > size_mul(member->comp_size, stored ? 1 : DEFLATE_MOST_GROWTH))
        return refuse_damage("its members claim more bytes than it has", unpacker->error);
    unpacker->unclaimed -= member->comp_size;
    unpacker->inflated += stored ? 0 : member->size;
    return unpacker->inflated <= unpacker->max_inflated ||
           fail(unpacker->error, ERROR_TOO_LARGE, NULL,
                "the .npz file inflates to over the limit of %zu bytes; write it with numpy.savez, "
                "which does not compress, or raise --max-body",
                unpacker->max_inflated);
}

// libzip compares the checksum only when a read finds the end.
static bool extract(const Unpacker *unpacker, const zip_stat_t *member, char *bytes) {
    zip_file_t *stream = zip_fopen_index(unpacker->zip, member->index, 0);
    if (!stream)
        return refuse_as_libzip_does(zip_get_error(unpacker->zip), unpacker->error);
    size_t done = 0;
    zip_int64_t got = 1;
    while (done < member->size && got > 0 && pace()) {
        got = zip_fread(stream, bytes + done, size_min(member->size - done, STEP_BYTES));
        done += got > 0 ? got : 0;
    }
    if (got > 0)
        got = zip_fread(stream, &(char){0}, 1);
    bool whole = got < 0
                     ? refuse_as_libzip_does(zip_file_get_error(stream), unpacker->error)
                     : (got == 0 && done == member->size) ||
                           refuse_damage("a member has another size than listed", unpacker->error);
    zip_fclose(stream);
    return whole;
}

static void retain_bytes(void *tensor) {
    tensor_retain(tensor);
}

static void release_bytes(void *tensor) {
    tensor_release(tensor);
}

// The checksum was right, so what is wrong with a member was written that way, as strings are.
static bool load_array(Npz *npz, const char *key, Tensor *bytes, Tensor **tensor, Error *error) {
    Source source = {bytes->data, tensor_bytes(bytes), retain_bytes, release_bytes, bytes};
    Array array;
    Error reason = {0};
    if (npy_read(&source, &array, &reason))
        return (*tensor = array_load(&array, &source, error));
    (void)fail_member(&reason, key, "cannot be read: %s", reason.message);
    return skipped_add(&npz->skipped, key, &reason, error);
}

static char *copy_key(const char *name, Error *error) {
    size_t length = strlen(name), suffix = strlen(SUFFIX);
    if (length >= suffix && strcmp(name + length - suffix, SUFFIX) == 0)
        length -= suffix;
    char *key = memory_alloc(length + 1);
    if (key)
        snprintf(key, length + 1, "%s", name);
    else
        error_set_out_of_memory(error);
    return key;
}

static bool read_member(Unpacker *unpacker, size_t index) {
    Error *error = unpacker->error;
    zip_stat_t member;
    if (zip_stat_index(unpacker->zip, index, 0, &member) != 0)
        return refuse_as_libzip_does(zip_get_error(unpacker->zip), error);
    if (!check_bounds(unpacker, &member))
        return false;
    NpzArray array = {copy_key(member.name, error), NULL};
    Tensor *bytes =
        array.key ? tensor_create(DTYPE_UINT8, &(Shape){1, {member.size}}, error) : NULL;
    bool done = bytes && extract(unpacker, &member, bytes->data) &&
                load_array(unpacker->npz, array.key, bytes, &array.tensor, error);
    tensor_release(bytes);
    if (array.tensor)
        unpacker->npz->arrays[unpacker->npz->count++] = array;
    else
        memory_free(array.key);
    return done;
}

// The archive

static bool refuse_list(Error *error) {
    return fail(error, ERROR_TOO_LARGE, NULL,
                "a .npz file may list %d members in %d bytes; split them among several files",
                MAX_SAFETENSORS_ENTRIES, MAX_SAFETENSORS_HEADER);
}

// libzip keeps the list of members in memory that is not counted, so it may read only so much of
// it.
static bool open_archive(Unpacker *unpacker) {
    zip_error_t found;
    zip_error_init(&found);
    unpacker->allowance = MAX_SAFETENSORS_HEADER;
    zip_source_t *source = zip_source_function_create(serve_file, unpacker, &found);
    unpacker->zip = source ? zip_open_from_source(source, ZIP_RDONLY, &found) : NULL;
    if (!unpacker->zip)
        zip_source_free(source);
    bool opened =
        unpacker->zip || (unpacker->allowance ? refuse_as_libzip_does(&found, unpacker->error)
                                              : refuse_list(unpacker->error));
    zip_error_fini(&found);
    unpacker->allowance = SIZE_MAX;
    return opened;
}

static bool read_members(Unpacker *unpacker) {
    size_t count = zip_get_num_entries(unpacker->zip, 0);
    if (count > MAX_SAFETENSORS_ENTRIES)
        return refuse_list(unpacker->error);
    unpacker->npz->arrays = memory_alloc(count * sizeof(NpzArray));
    if (!unpacker->npz->arrays)
        return fail_out_of_memory(unpacker->error);
    for (size_t i = 0; i < count; i++)
        if (!read_member(unpacker, i))
            return false;
    return true;
}

static int by_key(const void *a, const void *b) {
    return strcmp(((const NpzArray *)a)->key, ((const NpzArray *)b)->key);
}

static bool sort_arrays(Npz *npz, Error *error) {
    if (npz->count == 0 && npz->skipped.first.code) {
        *error = npz->skipped.first;
        return false;
    }
    if (npz->count == 0)
        return fail(error, ERROR_INVALID_DATA, NULL, "this .npz file holds no arrays");
    qsort(npz->arrays, npz->count, sizeof(NpzArray), by_key);
    for (const NpzArray *array = npz->arrays + 1; array < npz->arrays + npz->count; array++)
        if (by_key(array - 1, array) == 0)
            return fail_member(error, array->key, "%s",
                               "stands twice in the .npz file; save it anew");
    return true;
}

bool npz_read(const Source *file, size_t max_inflated, Npz *npz, Error *error) {
    *npz = (Npz){0};
    Unpacker unpacker = {.file = file,
                         .unclaimed = file->size,
                         .max_inflated = max_inflated,
                         .npz = npz,
                         .error = error};
    if (!open_archive(&unpacker))
        return false;
    bool done = read_members(&unpacker);
    zip_discard(unpacker.zip);
    return done && sort_arrays(npz, error);
}

void npz_clear(Npz *npz) {
    for (size_t i = 0; i < npz->count; i++) {
        memory_free(npz->arrays[i].key);
        tensor_release(npz->arrays[i].tensor);
    }
    memory_free(npz->arrays);
    buffer_clear(&npz->skipped.json);
    *npz = (Npz){0};
}
