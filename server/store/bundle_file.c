// Bundles as files. What the store must remember goes into the metadata, beside the user's own.
#include <endian.h>
#include <stdio.h>
#include <string.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"
#include "proto/files/archive.h"
#include "proto/files/npy.h"
#include "server/store/bundle.h"

#define OUR_NOTES "gemmd-store."

// Below this a file is copied: a process may have only some 65,000 mappings.
enum { LEAST_MAPPED = 256 << 10 };

// The first ones follow CONVERSION_SETTINGS.
enum { NOTE_GENERATION = CONVERSION_SETTING_COUNT, NOTE_LONE, NOTE_COUNT };
static const char *const NOTE_KEYS[NOTE_COUNT] = {OUR_NOTES "to",         OUR_NOTES "quantize",
                                                  OUR_NOTES "block",      OUR_NOTES "normalize",
                                                  OUR_NOTES "generation", OUR_NOTES "lone"};

// What a lone tensor is called in its file.
static const char LONE_KEY[] = "tensor";

// Reading

static void mark_if_within(Tensor *tensor, const Source *file) {
    if (tensor && (uintptr_t)tensor->data - (uintptr_t)file->bytes < file->size)
        tensor->mapped = true;
}

static Tensor *mark_mapped(Tensor *tensor, const Source *file) {
    if (!tensor)
        return NULL;
    mark_if_within(tensor, file);
    mark_if_within(tensor->quantisation.scale, file);
    mark_if_within(tensor->quantisation.zero_point, file);
    return tensor;
}

static bool read_notes(Bundle *bundle, const Safetensors *file, bool *lone, Error *error) {
    const char *values[NOTE_COUNT] = {0};
    for (const Note *note = file->notes; note < file->notes + file->note_count; note++) {
        size_t ours = 0;
        while (ours < NOTE_COUNT && strcmp(note->key, NOTE_KEYS[ours]) != 0)
            ours++;
        if (ours < NOTE_COUNT) {
            values[ours] = note->value;
        } else {
            buffer_append(&bundle->notes, note->key, strlen(note->key) + 1);
            buffer_append(&bundle->notes, note->value, strlen(note->value) + 1);
        }
    }
    *lone = values[NOTE_LONE];
    // It becomes part of file names, so it must be nothing but digits.
    const char *generation = values[NOTE_GENERATION];
    if (generation && !generation[strspn(generation, "0123456789abcdef")])
        snprintf(bundle->generation.text, sizeof bundle->generation.text, "%s", generation);
    return conversion_read(values, &bundle->conversion, error) &&
           (!bundle->notes.failed || fail_out_of_memory(error));
}

static bool read_members(Bundle *bundle, const Archive *archive, const Source *file, Error *error) {
    bool lone;
    if (archive->item_count == 0)
        return fail(error, ERROR_INVALID_DATA, NULL, "this .safetensors file holds no tensors");
    if (!read_notes(bundle, &archive->file, &lone, error))
        return false;
    for (const Item *item = archive->items; item < archive->items + archive->item_count; item++) {
        Tensor *tensor = mark_mapped(archive_load(item, file, error), file);
        const char *key = lone && archive->item_count == 1 ? NULL : item->name;
        if (!tensor || !bundle_add(bundle, key, tensor, error))
            return false;
    }
    return true;
}

Bundle *bundle_read(const char *name, FileFormat format, const Source *file, Error *error) {
    Source source =
        file->size < LEAST_MAPPED ? (Source){.bytes = file->bytes, .size = file->size} : *file;
    if (format == FILE_NPY) {
        Array array;
        Tensor *tensor =
            npy_read(&source, &array, error) ? array_load(&array, &source, error) : NULL;
        return bundle_of(name, NULL, mark_mapped(tensor, &source), error);
    }
    Archive archive = {0};
    Bundle *bundle = archive_read(&source, &archive, error)
                         ? bundle_create(name, archive.item_count, error)
                         : NULL;
    if (bundle && !read_members(bundle, &archive, &source, error)) {
        bundle_destroy(bundle);
        bundle = NULL;
    }
    if (bundle)
        bundle->skipped = skipped_take(&archive.file.skipped);
    archive_clear(&archive);
    return bundle;
}

// Writing

static void add_note(Buffer *list, const char *key, const char *value) {
    buffer_append(list, &(Note){key, value}, sizeof(Note));
}

static bool plan_file(const Bundle *bundle, ArchivePlan *plan, Error *error) {
    Token generation;
    if (!token_make(&generation, error))
        return false;
    Buffer notes = {0}, tensors = {0};
    for (size_t at = 0; at < bundle->notes.size;) {
        const char *key = bundle->notes.bytes + at, *value = key + strlen(key) + 1;
        add_note(&notes, key, value);
        at += strlen(key) + strlen(value) + 2;
    }
    ConversionText conversion = conversion_text(&bundle->conversion);
    for (size_t i = 0; i < CONVERSION_SETTING_COUNT; i++)
        if (*conversion.values[i].text)
            add_note(&notes, NOTE_KEYS[i], conversion.values[i].text);
    add_note(&notes, NOTE_KEYS[NOTE_GENERATION], generation.text);
    if (!bundle->has_keys)
        add_note(&notes, NOTE_KEYS[NOTE_LONE], "true");
    for (size_t i = 0; i < bundle->count; i++) {
        const char *key = bundle_key(bundle, &bundle->members[i]);
        NamedTensor named = {key ? key : LONE_KEY, bundle->members[i].tensor};
        buffer_append(&tensors, &named, sizeof named);
    }
    bool planned = notes.failed || tensors.failed
                       ? fail_out_of_memory(error)
                       : archive_plan((NamedTensor *)tensors.bytes, bundle->count,
                                      (Note *)notes.bytes, notes.size / sizeof(Note), plan, error);
    buffer_clear(&notes);
    buffer_clear(&tensors);
    return planned;
}

// Where in the upload's draft the data starts, if it already lies as planned. Else 0.
static size_t find_data(const ArchivePlan *plan, const Draft *draft, const Source *upload) {
    size_t bytes = plan->file_size - plan->header.size;
    if (!draft->is_open || bytes > upload->size)
        return 0;
    const char *next = upload->bytes + upload->size - bytes;
    for (size_t i = 0; i < plan->tensor_count; i++) {
        if (plan->tensors[i]->data != next && tensor_bytes(plan->tensors[i]) > 0)
            return 0;
        next += tensor_bytes(plan->tensors[i]);
    }
    size_t start = draft->size - bytes;
    return start >= plan->header.size && start <= MAX_SAFETENSORS_HEADER ? start : 0;
}

// The format lets a header end in blanks, so it can be stretched to meet the data.
static bool write_header_up_to(size_t start, Buffer *header, Draft *draft, Error *error) {
    buffer_printf(header, "%*s", (int)(start - header->size), "");
    if (header->failed)
        return fail_out_of_memory(error);
    uint64_t length = htole64(start - sizeof length);
    memcpy(header->bytes, &length, sizeof length);
    size_t end = draft->size;
    draft->size = 0;
    bool written = draft_write(draft, header->bytes, header->size, error);
    draft->size = end;
    return written;
}

static bool write_whole(const ArchivePlan *plan, int directory, Draft *draft, Error *error) {
    draft_close(draft);
    bool written = draft_check_room(directory, plan->file_size, error) &&
                   draft_open(draft, directory, error) &&
                   draft_write(draft, plan->header.bytes, plan->header.size, error);
    for (size_t i = 0; written && i < plan->tensor_count; i++)
        written = draft_write(draft, plan->tensors[i]->data, tensor_bytes(plan->tensors[i]), error);
    return written;
}

Bundle *bundle_write(const Bundle *bundle, int directory, Draft *draft, const Source *upload,
                     Error *error) {
    ArchivePlan plan = {0};
    Source file = {0};
    Bundle *written = NULL;
    if (plan_file(bundle, &plan, error)) {
        size_t start = find_data(&plan, draft, upload);
        if ((start ? write_header_up_to(start, &plan.header, draft, error)
                   : write_whole(&plan, directory, draft, error)) &&
            draft_finish(draft, error) && draft_map(draft, &file, error))
            written = bundle_read(bundle->name, FILE_SAFETENSORS, &file, error);
    }
    mapping_close(&file);
    archive_plan_clear(&plan);
    return written;
}
