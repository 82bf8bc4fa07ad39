// Reads a file of any format that gemmd takes from standard input, and writes it as an archive.
// A single tensor is called "x". An error goes to standard error, and the status is then 1.
#include <stdio.h>
#include <stdlib.h>

#include "proto/files/archive.h"
#include "proto/files/npy.h"
#include "proto/files/sniff.h"
#include "proto/v1/request.h"

// Releases the tensors, any of which is NULL if it failed to load.
static bool emit(const NamedTensor *tensors, size_t count, const Safetensors *file, Error *error) {
    ArchivePlan plan = {0};
    bool done = !error->code &&
                archive_plan(tensors, count, file->notes, file->note_count, &plan, error) &&
                fwrite(plan.header.bytes, plan.header.size, 1, stdout) == 1;
    for (size_t i = 0; done && i < plan.tensor_count; i++) {
        size_t bytes = tensor_bytes(plan.tensors[i]);
        done = fwrite(plan.tensors[i]->data, 1, bytes, stdout) == bytes;
    }
    archive_plan_clear(&plan);
    for (size_t i = 0; i < count; i++)
        tensor_release((Tensor *)tensors[i].tensor);
    return done;
}

static bool repack_archive(const Source *file, Error *error) {
    Archive archive;
    NamedTensor *tensors = archive_read(file, &archive, error)
                               ? calloc(archive.item_count + 1, sizeof *tensors)
                               : NULL;
    for (size_t i = 0; tensors && i < archive.item_count; i++)
        tensors[i] =
            (NamedTensor){archive.items[i].name, archive_load(&archive.items[i], file, error)};
    bool done = tensors && emit(tensors, archive.item_count, &archive.file, error);
    free(tensors);
    archive_clear(&archive);
    return done;
}

static bool repack(const Source *file, Error *error) {
    FileFormat format;
    if (!sniff_format(file->bytes, file->size, &format, error))
        return false;
    if (format == FILE_SAFETENSORS)
        return repack_archive(file, error);
    if (format == FILE_NPZ)
        return fail(error, ERROR_INVALID_DATA, NULL, "test_npz.py sends those to a server");
    Array array;
    Tensor *tensor = NULL;
    if (format == FILE_JSON)
        tensor = request_read_tensor((Body){.bytes = file->bytes, .size = file->size}, NULL, error);
    else if (npy_read(file, &array, error))
        tensor = array_load(&array, file, error);
    return emit(&(NamedTensor){"x", tensor}, 1, &(Safetensors){0}, error);
}

int main(void) {
    Buffer input = {0};
    while (!feof(stdin) && !ferror(stdin) && buffer_reserve(&input, BUFSIZ))
        input.size += fread(input.bytes + input.size, 1, BUFSIZ, stdin);
    Error error = {0};
    bool done = repack(&(Source){.bytes = input.bytes, .size = input.size}, &error);
    buffer_clear(&input);
    fputs(error.message, stderr);
    return !done;
}
