// Reads a whole .safetensors file, or one made from "HEADER@DATA". Its tensors must lie apart and
// within it, and must read back from the file that gemmd writes for them.
#include <stdlib.h>

#include "proto/files/archive.h"
#include "tests/fuzz/support.h"

static void check_placement(const Safetensors *contents, const Source *file) {
    for (size_t i = 0; i < contents->entry_count; i++) {
        const Entry *entry = &contents->entries[i];
        size_t start = entry->array.offset, end = size_add(start, array_bytes(&entry->array));
        require(end <= file->size && safetensors_find(contents, entry->name) == entry);
        for (size_t j = 0; j < i; j++) {
            const Array *other = &contents->entries[j].array;
            require(size_max(start, other->offset) >=
                    size_min(end, other->offset + array_bytes(other)));
        }
    }
}

static Source write_file(const NamedTensor *tensors, size_t count, const Safetensors *origin) {
    ArchivePlan plan;
    require(archive_plan(tensors, count, origin->notes, origin->note_count, &plan, &(Error){0}));
    for (size_t i = 0; i < plan.tensor_count; i++)
        buffer_append(&plan.header, plan.tensors[i]->data, tensor_bytes(plan.tensors[i]));
    Source file = take_source(&plan.header);
    require(file.size == plan.file_size);
    archive_plan_clear(&plan);
    return file;
}

static void check_round_trip(const NamedTensor *tensors, size_t count, const Safetensors *origin) {
    Source file = write_file(tensors, count, origin);
    Archive archive;
    require(archive_read(&file, &archive, &(Error){0}) && archive.item_count == count);
    for (size_t i = 0; i < count; i++) {
        Tensor *copy = archive_load(&archive.items[i], &file, &(Error){0});
        require(strcmp(archive.items[i].name, tensors[i].name) == 0);
        require(same_tensor(copy, tensors[i].tensor));
        tensor_release(copy);
    }
    archive_clear(&archive);
    free_source(file);
}

static void check_tensors(const Archive *archive, const Source *file) {
    NamedTensor *tensors = calloc(archive->item_count + 1, sizeof *tensors);
    require(tensors);
    size_t count = 0;
    for (size_t i = 0; i < archive->item_count; i++) {
        Error error = {0};
        const Item *item = &archive->items[i];
        tensors[count] = (NamedTensor){item->name, archive_load(item, file, &error)};
        count += accepted(tensors[count].tensor, &error);
    }
    check_round_trip(tensors, count, &archive->file);
    for (size_t i = 0; i < count; i++)
        tensor_release((Tensor *)tensors[i].tensor);
    free(tensors);
}

void fuzz_one(const Source *input) {
    Buffer out = {0};
    Source header, data;
    if (split_input(input, &header, &data))
        buffer_append(&out, &(uint64_t){header.size}, sizeof(uint64_t));
    buffer_append(&out, header.bytes, header.size);
    buffer_append(&out, data.bytes, data.size);
    Source file = take_source(&out);
    Archive archive;
    Error error = {0};
    if (accepted(archive_read(&file, &archive, &error), &error)) {
        check_placement(&archive.file, &file);
        check_tensors(&archive, &file);
    }
    archive_clear(&archive);
    free_source(file);
}
