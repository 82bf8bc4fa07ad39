// Applies our notes to the entries of a safetensors file, and joins those that form one tensor.
#include <jansson.h>

#include "compute/base/memory.h"
#include "compute/tensor/quantisation.h"
#include "proto/files/archive_keys.h"
#include "proto/json/loader.h"

// The notes about one entry.
typedef struct {
    const char *values[NOTE_FOREIGN];
    bool is_part; // of another
} Remarks;

static bool refuse(const char *name, NoteKind kind, const char *problem, Error *error) {
    return fail(error, ERROR_INVALID_DATA, name,
                "\"%s%.120s\" in __metadata__ %s; restore the file, or store the tensor anew",
                NOTE_PREFIXES[kind], name, problem);
}

static bool parse_sizes(const char *text, Shape *sizes, bool *starved) {
    // The header's limit on values does not see into its strings.
    enum { LONGEST_LIST = 1024 };
    if (!text || strlen(text) > LONGEST_LIST)
        return false;
    json_error_t found;
    json_t *list = loader_parse(text, strlen(text), 0, &found);
    *starved = !list && loader_ran_short(&found);
    bool parsed = safetensors_read_sizes(list, sizes);
    json_decref(list);
    return parsed;
}

// Moves our notes to `remarks`. Those about a tensor that somebody has taken out are dropped.
static bool sort_notes(Safetensors *file, Remarks *remarks, Error *error) {
    const char *version = NULL;
    for (size_t i = 0; i < file->note_count; i++)
        if (note_kind(&file->notes[i]) == NOTE_VERSION)
            version = file->notes[i].value;
    if (!version)
        return true;
    if (strcmp(version, ARCHIVE_VERSION) != 0)
        return fail(error, ERROR_INVALID_DATA, NULL,
                    "the file has gemmd.version \"%.40s\", and this gemmd reads only "
                    "version " ARCHIVE_VERSION "; use a newer gemmd",
                    version);
    size_t kept = 0;
    for (size_t i = 0; i < file->note_count; i++) {
        Note note = file->notes[i];
        NoteKind kind = note_kind(&note);
        if (kind == NOTE_FOREIGN) {
            file->notes[kept++] = note;
            continue;
        }
        const Entry *entry = safetensors_find(file, note.key + strlen(NOTE_PREFIXES[kind]));
        if (entry)
            remarks[entry - file->entries].values[kind] = note.value;
    }
    file->note_count = kept;
    return true;
}

static bool restore_type(Entry *entry, const Remarks *remarks, Error *error) {
    const char *dtype = remarks->values[NOTE_DTYPE], *shape = remarks->values[NOTE_SHAPE];
    if (!dtype && !shape)
        return true;
    Array array = {.dtype = dtype ? dtype_parse(dtype) : DTYPE_NONE, .offset = entry->array.offset};
    if (!array.dtype || entry->array.dtype != DTYPE_UINT8)
        return refuse(entry->name, NOTE_DTYPE, "must name the dtype of a U8 tensor", error);
    bool starved = false;
    if (!parse_sizes(shape, &array.shape, &starved) || !shape_is_addressable(&array.shape) ||
        array_bytes(&array) != array_bytes(&entry->array))
        return starved
                   ? fail_out_of_memory(error)
                   : refuse(entry->name, NOTE_SHAPE, "must be a shape that fits the data", error);
    entry->array = array;
    return true;
}

static bool attach_part(const Safetensors *file, Remarks *all, size_t index, NoteKind kind,
                        Array *part, Error *error) {
    const char *name = all[index].values[kind];
    if (!name)
        return true;
    const Entry *entry = safetensors_find(file, name);
    Remarks *remarks = entry ? &all[entry - file->entries] : NULL;
    if (!remarks || remarks->is_part || remarks->values[NOTE_SCALE] ||
        remarks->values[NOTE_ZERO_POINT])
        return refuse(file->entries[index].name, kind,
                      "must name a plain tensor of the file that nothing else uses", error);
    remarks->is_part = true;
    *part = entry->array;
    return true;
}

static bool describe(const Safetensors *file, Remarks *all, size_t index, Item *item,
                     Error *error) {
    const Entry *entry = &file->entries[index];
    const char *block = all[index].values[NOTE_BLOCK];
    *item = (Item){.name = entry->name, .parts = {entry->array}, .blocked = block != NULL};
    bool starved = false;
    return attach_part(file, all, index, NOTE_SCALE, &item->parts[PART_SCALE], error) &&
           attach_part(file, all, index, NOTE_ZERO_POINT, &item->parts[PART_ZERO_POINT], error) &&
           (!block || parse_sizes(block, &item->block, &starved) ||
            (starved ? fail_out_of_memory(error)
                     : refuse(item->name, NOTE_BLOCK, "must be a list of sizes", error)));
}

static bool list_items(Archive *archive, Remarks *remarks, Error *error) {
    Safetensors *file = &archive->file;
    for (size_t i = 0; i < file->entry_count; i++)
        if (!restore_type(&file->entries[i], &remarks[i], error))
            return false;
    for (size_t i = 0; i < file->entry_count; i++)
        if (!describe(file, remarks, i, &archive->items[i], error))
            return false;
    for (size_t i = 0; i < file->entry_count; i++)
        if (!remarks[i].is_part)
            archive->items[archive->item_count++] = archive->items[i];
    return true;
}

bool archive_read(const Source *file, Archive *archive, Error *error) {
    *archive = (Archive){0};
    if (!safetensors_read(file, &archive->file, error))
        return false;
    Remarks *remarks = memory_alloc_zeroed(archive->file.entry_count * sizeof *remarks);
    archive->items = memory_alloc(archive->file.entry_count * sizeof(Item));
    bool done = remarks && archive->items ? sort_notes(&archive->file, remarks, error) &&
                                                list_items(archive, remarks, error)
                                          : fail_out_of_memory(error);
    memory_free(remarks);
    return done;
}

static bool load_part(const Array *part, const Source *file, Tensor **tensor, Error *error) {
    return !part->dtype || (*tensor = array_load(part, file, error));
}

Tensor *archive_load(const Item *item, const Source *file, Error *error) {
    Tensor *tensor = array_load(&item->parts[PART_DATA], file, error);
    QuantisationSpec spec = {.has_block = item->blocked, .block = item->block};
    bool done = tensor && load_part(&item->parts[PART_SCALE], file, &spec.scale, error) &&
                load_part(&item->parts[PART_ZERO_POINT], file, &spec.zero_point, error) &&
                quantisation_resolve(&spec, tensor->dtype, &tensor->shape, item->name,
                                     &tensor->quantisation, error);
    quantisation_spec_clear(&spec);
    if (done)
        return tensor;
    tensor_release(tensor);
    return NULL;
}

void archive_clear(Archive *archive) {
    memory_free(archive->items);
    safetensors_clear(&archive->file);
    *archive = (Archive){0};
}
