// A .safetensors file is the length of its header in 8 bytes, that header in JSON, and the data.
#include "proto/files/safetensors.h"

#include <jansson.h>
#include <stdlib.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"
#include "proto/files/length.h"
#include "proto/json/loader.h"
#include "proto/json/scan.h"

#define METADATA "__metadata__"

enum { LENGTH_BYTES = 8, DATA_ALIGNMENT = 64 };

// Each value ends at a comma or at a bracket that closes something not empty. The syntax is left to
// jansson, which stops where this count could go wrong.
static size_t count_values(const char *text, size_t size) {
    Scanner scanner = {.at = text, .end = text + size};
    size_t count = 0;
    for (char previous = 0, next; scanner.at < scanner.end; previous = next) {
        next = scan_peek(&scanner);
        count +=
            next == ',' || (next == ']' && previous != '[') || (next == '}' && previous != '{');
        if (next != '"')
            scanner.at += scanner.at < scanner.end;
        else if (!scan_scalar(&scanner))
            break;
    }
    return count;
}

static bool check_limit(size_t count, const char *unit, size_t limit, Error *error) {
    return count <= limit ||
           fail(error, ERROR_TOO_LARGE, NULL,
                "the safetensors header has %zu %s, and the most is %zu; split the tensors among "
                "several files, or shorten the metadata",
                count, unit, limit);
}

static bool check_entry_count(const json_t *header, Error *error) {
    size_t count = json_object_size(header) - (json_object_get(header, METADATA) != NULL);
    return check_limit(count, "tensors", MAX_SAFETENSORS_ENTRIES, error);
}

static json_t *parse_header(const char *text, size_t size, Error *error) {
    if (!check_limit(size, "bytes", MAX_SAFETENSORS_HEADER, error) ||
        !check_limit(count_values(text, size), "JSON values", MAX_SAFETENSORS_VALUES, error))
        return NULL;
    while (size > 0 && text[size - 1] == '\0') // some writers pad with these
        size--;
    json_error_t found;
    json_t *header = loader_parse(text, size, JSON_REJECT_DUPLICATES, &found);
    if (json_is_object(header))
        return header;
    if (!header && loader_ran_short(&found))
        error_set_out_of_memory(error);
    else
        error_set(error, ERROR_INVALID_DATA, NULL,
                  "the safetensors header is not valid: %s; save the file anew",
                  header ? "it is no JSON object" : found.text);
    json_decref(header);
    return NULL;
}

bool safetensors_read_sizes(const json_t *list, Shape *sizes) {
    if (!json_is_array(list) || json_array_size(list) > MAX_RANK)
        return false;
    *sizes = (Shape){.rank = (int)json_array_size(list)};
    for (int axis = 0; axis < sizes->rank; axis++) {
        const json_t *size = json_array_get(list, axis);
        if (!json_is_integer(size) || json_integer_value(size) < 0)
            return false;
        sizes->dims[axis] = json_integer_value(size);
    }
    return true;
}

#define fail_entry(error, name, format, ...)                                                       \
    fail(error, ERROR_INVALID_DATA, name, "the tensor \"%.120s\" " format, name, __VA_ARGS__)

static DType find_dtype(const char *text) {
    for (DType dtype = DTYPE_NONE + 1; dtype < DTYPE_COUNT; dtype++)
        if (DTYPES[dtype].safetensors && strcmp(text, DTYPES[dtype].safetensors) == 0)
            return dtype;
    return DTYPE_NONE;
}

// Whether gemmd can hold a tensor of this dtype and rank.
static bool check_kind(const char *name, const char *dtype, const json_t *shape, Error *reason) {
    if (!find_dtype(dtype))
        return fail_entry(reason, name,
                          "has the dtype \"%.40s\", which gemmd lacks; convert it, as to F32",
                          dtype);
    return json_array_size(shape) <= MAX_RANK ||
           fail_entry(reason, name, "has more than %d dimensions; reshape it", MAX_RANK);
}

// Its bytes still count when the file's layout is checked.
static bool skip_entry(const json_t *object, size_t data_start, Entry *entry, Error *error) {
    Shape range;
    if (!safetensors_read_sizes(json_object_get(object, "data_offsets"), &range) ||
        range.rank != 2 || range.dims[1] < range.dims[0] || range.dims[1] > INT64_MAX / 8)
        return fail_entry(error, entry->name, "%s",
                          "needs a start and an end as its data_offsets; save the file anew");
    entry->is_skipped = true;
    entry->array = (Array){
        DTYPE_UINT8, {1, {range.dims[1] - range.dims[0]}}, .offset = data_start + range.dims[0]};
    return true;
}

static bool read_entry(const json_t *object, size_t data_start, Entry *entry, Skipped *skipped,
                       Error *error) {
    Array *array = &entry->array;
    const char *dtype = json_string_value(json_object_get(object, "dtype"));
    if (!dtype)
        return fail_entry(error, entry->name, "%s", "has no dtype; save the file anew");
    Error reason;
    if (!check_kind(entry->name, dtype, json_object_get(object, "shape"), &reason))
        return skip_entry(object, data_start, entry, error) &&
               skipped_add(skipped, entry->name, &reason, error);
    array->dtype = find_dtype(dtype);
    if (!safetensors_read_sizes(json_object_get(object, "shape"), &array->shape) ||
        !shape_is_addressable(&array->shape))
        return fail_entry(error, entry->name, "needs a shape of at most %d sizes that fits memory",
                          MAX_RANK);
    Shape range;
    if (!safetensors_read_sizes(json_object_get(object, "data_offsets"), &range) ||
        range.rank != 2 || range.dims[1] != range.dims[0] + array_bytes(array))
        return fail_entry(error, entry->name,
                          "is %s of shape %s, so its data_offsets must be a start and an end %zu "
                          "bytes apart; save the file anew",
                          dtype_name(array->dtype), shape_text(&array->shape).text,
                          array_bytes(array));
    array->offset = data_start + range.dims[0];
    return true;
}

static bool read_notes(json_t *metadata, Safetensors *contents, Error *error) {
    if (metadata && !json_is_null(metadata) && !json_is_object(metadata))
        return fail(error, ERROR_INVALID_DATA, METADATA, METADATA " must be an object of strings");
    contents->notes = memory_alloc(json_object_size(metadata) * sizeof(Note));
    if (!contents->notes)
        return fail_out_of_memory(error);
    for (void *pair = json_object_iter(metadata); pair;
         pair = json_object_iter_next(metadata, pair)) {
        Note note = {json_object_iter_key(pair), json_string_value(json_object_iter_value(pair))};
        if (!note.value)
            return fail(error, ERROR_INVALID_DATA, METADATA,
                        "\"%.120s\" in " METADATA " must be a string", note.key);
        contents->notes[contents->note_count++] = note;
    }
    return true;
}

static bool read_entries(size_t data_start, Safetensors *contents, Error *error) {
    json_t *header = contents->header;
    contents->entries = memory_alloc_zeroed(json_object_size(header) * sizeof(Entry));
    if (!contents->entries)
        return fail_out_of_memory(error);
    for (void *pair = json_object_iter(header); pair; pair = json_object_iter_next(header, pair)) {
        if (strcmp(json_object_iter_key(pair), METADATA) == 0)
            continue;
        Entry *entry = &contents->entries[contents->entry_count++];
        entry->name = json_object_iter_key(pair);
        if (!read_entry(json_object_iter_value(pair), data_start, entry, &contents->skipped, error))
            return false;
    }
    return true;
}

static int by_offset(const void *a, const void *b) {
    size_t left = ((const Entry *)a)->array.offset, right = ((const Entry *)b)->array.offset;
    return (left > right) - (left < right);
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const Entry *)a)->name, ((const Entry *)b)->name);
}

// Gaps between tensors do no harm, and are let pass.
static bool check_placement(const Source *file, size_t data_start, Safetensors *contents,
                            Error *error) {
    qsort(contents->entries, contents->entry_count, sizeof(Entry), by_offset);
    size_t end = data_start;
    const char *previous = "";
    for (size_t i = 0; i < contents->entry_count; i++) {
        const Entry *entry = &contents->entries[i];
        size_t bytes = array_bytes(&entry->array);
        if (bytes > 0 && entry->array.offset < end)
            return fail_entry(error, entry->name, "overlaps \"%.120s\"; save the file anew",
                              previous);
        previous = bytes > 0 ? entry->name : previous;
        end = size_max(end, entry->array.offset + bytes);
    }
    qsort(contents->entries, contents->entry_count, sizeof(Entry), by_name);
    return length_equals(file, end, error);
}

// A file of nothing else is refused.
static bool drop_skipped(Safetensors *contents, Error *error) {
    size_t kept = 0;
    for (size_t i = 0; i < contents->entry_count; i++)
        if (!contents->entries[i].is_skipped)
            contents->entries[kept++] = contents->entries[i];
    contents->entry_count = kept;
    if (kept > 0 || !contents->skipped.first.code)
        return true;
    *error = contents->skipped.first;
    return false;
}

bool safetensors_read(const Source *file, Safetensors *contents, Error *error) {
    *contents = (Safetensors){0};
    if (!length_reaches(file, LENGTH_BYTES, "a safetensors header", error))
        return false;
    size_t length = length_read(file, 0, LENGTH_BYTES), data_start = size_add(LENGTH_BYTES, length);
    return length_reaches(file, data_start, "its header alone", error) &&
           (contents->header = parse_header(file->bytes + LENGTH_BYTES, length, error)) &&
           check_entry_count(contents->header, error) &&
           read_notes(json_object_get(contents->header, METADATA), contents, error) &&
           read_entries(data_start, contents, error) &&
           check_placement(file, data_start, contents, error) && drop_skipped(contents, error);
}

const Entry *safetensors_find(const Safetensors *contents, const char *name) {
    return bsearch(&(Entry){.name = name}, contents->entries, contents->entry_count, sizeof(Entry),
                   by_name);
}

void safetensors_clear(Safetensors *contents) {
    memory_free(contents->entries);
    memory_free(contents->notes);
    buffer_clear(&contents->skipped.json);
    json_decref(contents->header);
    *contents = (Safetensors){0};
}

static void write_notes(Buffer *out, const Note *notes, size_t count) {
    buffer_append_text(out, "\"" METADATA "\":{");
    for (size_t i = 0; i < count; i++) {
        buffer_append(out, ",", i > 0);
        buffer_append_json_string(out, notes[i].key);
        buffer_append_text(out, ":");
        buffer_append_json_string(out, notes[i].value);
    }
    buffer_append_text(out, "}");
}

static bool write_entries(Buffer *out, const Entry *entries, size_t count, Error *error) {
    for (size_t i = 0, offset = 0; i < count; i++) {
        const Array *array = &entries[i].array;
        const char *dtype = DTYPES[array->dtype].safetensors;
        if (!dtype)
            return fail_entry(error, entries[i].name, "is %s, which safetensors lacks",
                              dtype_name(array->dtype));
        buffer_append_text(out, ",");
        buffer_append_json_string(out, entries[i].name);
        buffer_printf(out, ":{\"dtype\":\"%s\",\"shape\":%s,\"data_offsets\":[%zu,%zu]}", dtype,
                      shape_text(&array->shape).text, offset, offset + array_bytes(array));
        offset += array_bytes(array);
    }
    return true;
}

bool safetensors_write_header(Buffer *out, const Entry *entries, size_t entry_count,
                              const Note *notes, size_t note_count, Error *error) {
    size_t start = out->size;
    buffer_pad(out, 0, start + LENGTH_BYTES);
    buffer_append_text(out, "{");
    write_notes(out, notes, note_count);
    if (!write_entries(out, entries, entry_count, error))
        return false;
    buffer_append_text(out, "}");
    buffer_pad(out, ' ', start + round_up(out->size - start, DATA_ALIGNMENT));
    if (out->failed)
        return fail_out_of_memory(error);
    uint64_t length = out->size - start - LENGTH_BYTES;
    memcpy(out->bytes + start, &length, LENGTH_BYTES);
    // What could not be read back must never be written.
    json_t *header = parse_header(out->bytes + start + LENGTH_BYTES, length, error);
    bool readable = header && check_entry_count(header, error);
    json_decref(header);
    return readable;
}
