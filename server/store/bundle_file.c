// Bundles as files. What the store must remember goes into the metadata, beside the user's own.
#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"
#include "proto/files/archive.h"
#include "proto/files/npy.h"
#include "server/store/bundle.h"

#define OUR_NOTES "gemmd-store."

// The first ones follow CONVERSION_SETTINGS.
enum {
    NOTE_GENERATION = CONVERSION_SETTING_COUNT,
    NOTE_FIRST_APPEND,
    NOTE_LAST_APPEND,
    NOTE_LONE,
    NOTE_CHECKSUM,
    NOTE_COUNT
};
static const char *const NOTE_KEYS[NOTE_COUNT] = {
    OUR_NOTES "to",          OUR_NOTES "quantize",   OUR_NOTES "block",
    OUR_NOTES "normalize",   OUR_NOTES "generation", OUR_NOTES "first_append",
    OUR_NOTES "last_append", OUR_NOTES "lone",       OUR_NOTES "checksum"};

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

static bool read_hex(const char *const *values, int note, uint64_t *number, Error *error) {
    const char *text = values[note];
    return !text || (hex_read(text, number) && !text[HEX_DIGITS]) ||
           fail(error, ERROR_INVALID_DATA, NULL,
                "\"%s\" in __metadata__ must be %d hexadecimal digits; restore the file",
                NOTE_KEYS[note], HEX_DIGITS);
}

static size_t read_count(const char *text) {
    return text ? strtoull(text, NULL, 10) : 0;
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
    bundle->lineage.first_append = read_count(values[NOTE_FIRST_APPEND]);
    bundle->lineage.last_append = read_count(values[NOTE_LAST_APPEND]);
    Checksum checksum = 0;
    if (!read_hex(values, NOTE_GENERATION, &bundle->lineage.generation, error) ||
        !read_hex(values, NOTE_CHECKSUM, &checksum, error))
        return false;
    if (values[NOTE_CHECKSUM])
        bundle->own_checksum = hex_text(checksum);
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

static Bundle *read_tensors(const char *name, FileFormat format, const Source *file, Error *error) {
    Source source =
        file->size < LEAST_MAPPED_FILE ? (Source){.bytes = file->bytes, .size = file->size} : *file;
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
        bundle_release(bundle);
        bundle = NULL;
    }
    if (bundle)
        bundle->skipped = skipped_take(&archive.file.skipped);
    archive_clear(&archive);
    return bundle;
}

Bundle *bundle_read(const char *name, FileFormat format, const Source *file, Error *error) {
    Bundle *bundle = read_tensors(name, format, file, error);
    if (bundle && bundle_borrows(bundle))
        mappings_add(&bundle->mappings, file);
    if (!bundle || !bundle->mappings.failed)
        return bundle;
    bundle_release(bundle);
    error_set_out_of_memory(error);
    return NULL;
}

// A .safetensors file's checksum covers its tensors by way of their revisions, so that one reading
// gives both, and all of its header but the checksum itself. That lies at `digits`, or else at 0.
static Checksum sum_file(const Bundle *bundle, const Source *file, size_t *digits) {
    uint64_t length;
    memcpy(&length, file->bytes, sizeof length);
    size_t end = size_min(size_add(sizeof length, le64toh(length)), file->size); // may have changed
    const char *own = bundle->own_checksum.text;
    const char *found = *own ? memmem(file->bytes, end, own, HEX_DIGITS) : NULL;
    *digits = found ? (size_t)(found - file->bytes) : 0;
    size_t rest = found ? *digits + HEX_DIGITS : 0;
    return checksum_add(checksum_add(bundle->revision, file->bytes, *digits), file->bytes + rest,
                        end - rest);
}

// The content decides the format, so that a Git LFS pointer, say, is named for what it is.
Bundle *bundle_read_checked(const char *name, const Source *file, Checksum *checksum,
                            Error *error) {
    FileFormat format;
    if (!sniff_format(file->bytes, file->size, &format, error))
        return NULL;
    Bundle *bundle = NULL;
    if (format == FILE_NPZ) // no client sent it, so only memory bounds what it inflates to
        bundle = bundle_read_npz(name, file, SIZE_MAX, error);
    else if (format == FILE_NPY || format == FILE_SAFETENSORS)
        bundle = bundle_read(name, format, file, error);
    else
        error_set(error, ERROR_INVALID_DATA, NULL, "this is no .npy, .npz or .safetensors file");
    if (!bundle)
        return NULL;
    bundle_finish(bundle);
    *checksum =
        format == FILE_SAFETENSORS ? sum_file(bundle, file, &(size_t){0}) : bundle->revision;
    const char *own = bundle->own_checksum.text;
    if (!*own || strcmp(own, hex_text(*checksum).text) == 0)
        return bundle;
    error_set(error, ERROR_INVALID_DATA, NULL,
              "it does not match its checksum (if you changed it, take the \"" OUR_NOTES
              "\" keys out of its __metadata__)");
    bundle_release(bundle);
    return NULL;
}

// Writing

static void add_note(Buffer *list, const char *key, const char *value) {
    buffer_append(list, &(Note){key, value}, sizeof(Note));
}

static bool plan_file(const Bundle *bundle, Lineage lineage, ArchivePlan *plan, Error *error) {
    // It holds the checksum's place, and is random so that it stands nowhere else in the header.
    uint64_t stand_in;
    if (!random_number(&stand_in, error))
        return false;
    HexText checksum = hex_text(stand_in), generation = hex_text(lineage.generation);
    char first[24], last[24];
    snprintf(first, sizeof first, "%zu", lineage.first_append);
    snprintf(last, sizeof last, "%zu", lineage.last_append);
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
    add_note(&notes, NOTE_KEYS[NOTE_CHECKSUM], checksum.text);
    if (lineage.last_append) {
        add_note(&notes, NOTE_KEYS[NOTE_FIRST_APPEND], first);
        add_note(&notes, NOTE_KEYS[NOTE_LAST_APPEND], last);
    }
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
    return draft_write_at(draft, 0, header->bytes, header->size, error);
}

static bool write_array(const Tensor *array, Draft *draft, Error *error) {
    size_t bytes = tensor_bytes(array);
    if (bytes == 0 || dtype_bits(array->dtype) >= 8)
        return draft_write(draft, array->data, bytes, error);
    return draft_write(draft, array->data, bytes - 1, error) &&
           draft_write(draft, &(uint8_t){tensor_last_byte(array)}, 1, error);
}

static bool write_whole(const ArchivePlan *plan, int directory, Draft *draft, Error *error) {
    draft_close(draft);
    bool written = draft_check_room(directory, plan->file_size, error) &&
                   draft_open(draft, directory, error) &&
                   draft_write(draft, plan->header.bytes, plan->header.size, error);
    for (size_t i = 0; written && i < plan->tensor_count; i++)
        written = write_array(plan->tensors[i], draft, error);
    return written;
}

// Sums what the file holds, as a later reader will.
static Bundle *seal(const char *name, Draft *draft, Error *error) {
    Source file = {0};
    Bundle *bundle =
        draft_map(draft, &file, error) ? bundle_read(name, FILE_SAFETENSORS, &file, error) : NULL;
    size_t digits = 0;
    if (bundle) {
        bundle_finish(bundle);
        draft->checksum = sum_file(bundle, &file, &digits);
    }
    bool sealed =
        bundle &&
        draft_write_at(draft, digits, hex_text(draft->checksum).text, HEX_DIGITS, error) &&
        (bundle->mappings.count ? draft_finish_mapped(draft, &file, error)
                                : draft_finish(draft, error));
    mapping_close(&file);
    if (sealed)
        return bundle;
    bundle_release(bundle);
    return NULL;
}

Bundle *bundle_write(const Bundle *bundle, Lineage lineage, int directory, Draft *draft,
                     const Source *upload, Error *error) {
    ArchivePlan plan = {0};
    bool written = plan_file(bundle, lineage, &plan, error);
    if (written) {
        size_t start = find_data(&plan, draft, upload);
        written = start ? write_header_up_to(start, &plan.header, draft, error)
                        : write_whole(&plan, directory, draft, error);
    }
    archive_plan_clear(&plan);
    bool is_sound = mappings_check(&bundle->mappings, error); // else that is why it failed
    return written && is_sound ? seal(bundle->name, draft, error) : NULL;
}
