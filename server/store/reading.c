// The manifest decides which files a name has, unless another base has been placed there by hand.
// That one is adopted, with the rows of its generation, if all carry a right checksum or none.
#include "server/store/reading.h"

#include "compute/base/checked.h"
#include "server/store/model_source.h"

// So many files of rows are opened before the base is read, as a writer may merge them meanwhile.
enum { OPENED_AHEAD = 64 };

static bool blame(const StoredFile *file, Error *error) {
    return fail(error, error->code, error->field, "%s: %s", file->name.text, error->message);
}

// A writer may move a listed file to its transit name, or from it, between two tries.
static bool open_file(const Directory *directory, StoredFile *file, Source *source, Error *error) {
    TransitName transit = transit_name(file);
    const char *tries[] = {transit.text, file->name.text, transit.text};
    Error cause = {0};
    for (size_t i = !file->checksum; i < COUNT_OF(tries); i++) {
        if (directory_map(directory, tries[i], source, &file->stamp, &cause))
            return true;
        if (cause.code != ERROR_NOT_FOUND)
            break;
    }
    *error = cause;
    return blame(file, error);
}

// Rows

static bool check_rows(const StoredFile *file, const Bundle *rows, Checksum checksum,
                       size_t append_before, Error *error) {
    if (file->checksum && file->checksum != checksum)
        return fail(error, ERROR_INVALID_DATA, NULL, "it is not the file that the manifest lists");
    size_t first = rows->lineage.first_append ? rows->lineage.first_append : file->last_append;
    // With rows missing, the later ones would move to other indices.
    return file->checksum || first == append_before + 1 ||
           fail(error, ERROR_INVALID_DATA, NULL, "the rows of append %zu are missing before it",
                append_before + 1);
}

// Closes the source, and opens it first if it is not open.
static bool add_rows(const Directory *directory, const char *name, StoredFile *file, Source *source,
                     size_t append_before, const Growth *growth, Bundle **bundle, Error *error) {
    if (!source->bytes && !open_file(directory, file, source, error))
        return false;
    Checksum checksum = 0;
    Bundle *rows = bundle_read_checked(name, source, &checksum, error), *grown = NULL;
    if (rows && check_rows(file, rows, checksum, append_before, error))
        grown = *bundle ? bundle_join(*bundle, rows, growth, error) : bundle_retain(rows);
    bundle_release(rows);
    bool is_sound = mapping_check(source, error);
    mapping_close(source);
    if (!grown || !is_sound) {
        bundle_release(grown);
        return blame(file, error);
    }
    file->checksum = checksum;
    bundle_release(*bundle);
    *bundle = grown;
    return true;
}

bool read_rows(const Directory *directory, const char *name, const StoredFile *files, size_t count,
               Bundle **bundle, Error *error) {
    Growth growth = {.use = USE_WORK};
    for (size_t i = 0; i < count; i++)
        growth.expected_bytes += files[i].stamp.bytes;
    for (size_t i = 0; i < count; i++) {
        StoredFile file = files[i];
        if (!add_rows(directory, name, &file, &(Source){0}, 0, &growth, bundle, error))
            return false;
    }
    return true;
}

// One name

typedef struct {
    const Clues *clues;
    Holding *holding; // its files are those to read, with a checksum where the manifest gives one
    Source opened[OPENED_AHEAD];
    Error *error;
} Reading;

static void list_recorded(const Clues *clues, Holding *holding) {
    const char *files = clues->record ? clues->record->files : "";
    holding->generation = clues->record ? clues->record->generation : 0;
    holding->file_count = 0;
    for (StoredFile file; manifest_next_file(&files, &file);)
        holding->files[holding->file_count++] = file;
}

// False if it has gone since the listing.
static bool list_found(const Clues *clues, const FileRole *found, Holding *holding) {
    StoredFile file = {.last_append = found->last_append};
    memcpy(file.name.text, found->file, strlen(found->file) + 1);
    if (!directory_stamp(clues->directory, found->file, &file.stamp))
        return false;
    holding->files[holding->file_count++] = file;
    return true;
}

// Those of a base that is adopted, or those that a manifest which was cut short has lost.
static void list_later_rows(const Clues *clues, Holding *holding) {
    for (const FileRole *found = clues->found; found < clues->found + clues->found_count; found++)
        if (found->kind == APPENDED_ROWS && found->generation == holding->generation &&
            found->last_append > holding->files[holding->file_count - 1].last_append)
            list_found(clues, found, holding);
}

// Generations are random, so two that share most of their digits were once the same.
static bool resemble(uint64_t a, uint64_t b) {
    int differing = 0;
    for (uint64_t rest = a ^ b; rest; rest >>= 4)
        differing += (rest & 15) != 0;
    return a && b && differing <= HEX_DIGITS / 4;
}

// Files of version 1 carry no checksum, but their generation tells damage from a replacement.
static bool check_adoptable(const Clues *clues, const Bundle *base, Error *error) {
    uint64_t generation = base->lineage.generation;
    if (*base->own_checksum.text)
        return true;
    if (clues->record && resemble(generation, clues->record->generation))
        return fail(error, ERROR_INVALID_DATA, NULL,
                    "it does not match its checksum in the manifest (if you changed it, take the "
                    "\"gemmd-store.\" keys out of its __metadata__)");
    for (const FileRole *found = clues->found; found < clues->found + clues->found_count; found++)
        if (found->generation != generation && resemble(generation, found->generation))
            return fail(error, ERROR_INVALID_DATA, NULL, "its generation is not that of %s",
                        found->file);
    return true;
}

// The file and its external data count as one, so a change of either is a change of both.
static bool read_onnx(Reading *reading) {
    const Clues *clues = reading->clues;
    Holding *holding = reading->holding;
    ModelFile files[] = {{ONNX_FILE, .contents = reading->opened[0]}, {0}};
    holding->file_count = 1;
    for (const FileRole *found = clues->found; found < clues->found + clues->found_count; found++) {
        if (found->kind != ONNX_DATA || !list_found(clues, found, holding))
            continue;
        if (!open_file(clues->directory, &holding->files[1], &reading->opened[1], reading->error))
            return false;
        files[1] = (ModelFile){found->file, .contents = reading->opened[1]};
    }
    ModelSource source = {MODEL_OF_FILES, "", files, holding->file_count};
    Bundle *bundle = model_source_pack(holding->name, &source, reading->error);
    if (!bundle)
        return blame(holding->files, reading->error);
    bundle_finish(bundle);
    holding_set_bundle(holding, bundle);
    holding->generation = 0;
    for (size_t i = 0; i < holding->file_count; i++)
        holding->files[i].checksum = bundle->revision;
    return true;
}

static void close_all(Reading *reading) {
    for (size_t i = 0; i < OPENED_AHEAD; i++)
        mapping_close(&reading->opened[i]);
}

static void open_ahead(Reading *reading, size_t first) {
    Holding *holding = reading->holding;
    Error ignored;
    for (size_t i = first; i < size_min(holding->file_count, OPENED_AHEAD); i++)
        open_file(reading->clues->directory, &holding->files[i], &reading->opened[i], &ignored);
}

// The one that the manifest lists, or else the first that is there.
static bool open_base(Reading *reading) {
    const Clues *clues = reading->clues;
    Holding *holding = reading->holding;
    Error *error = reading->error;
    if (clues->record && open_file(clues->directory, holding->files, reading->opened, error))
        return true;
    if (clues->record && error->code != ERROR_NOT_FOUND)
        return false;
    for (const FileRole *found = clues->found; found < clues->found + clues->found_count; found++) {
        holding->file_count = 0;
        if (found->kind == ONNX_DATA || !list_found(clues, found, holding))
            continue;
        if (found->kind != APPENDED_ROWS) {
            *error = (Error){0};
            return open_file(clues->directory, holding->files, reading->opened, error);
        }
        return fail(error, ERROR_NOT_FOUND, NULL, "%s is missing, though %s holds rows of it",
                    base_file_name(clues->name, BASE_TENSORS).text, found->file);
    }
    return false;
}

static bool read_base(Reading *reading) {
    Holding *holding = reading->holding;
    StoredFile *file = holding->files;
    Error *error = reading->error;
    FileRole role;
    if (!open_base(reading) || !file_name_read(file->name.text, &role))
        return false;
    holding->kind = role.kind == BASE_STEPS ? MODEL_OF_STEPS : MODEL_OF_FILES;
    if (role.kind == BASE_ONNX)
        return read_onnx(reading);
    open_ahead(reading, 1);
    Checksum checksum = 0;
    Bundle *base = (role.kind == BASE_STEPS ? steps_file_read : bundle_read_checked)(
        holding->name, reading->opened, &checksum, error);
    if (!base)
        return blame(file, error);
    holding_set_bundle(holding, base);
    if (base->mappings.count == 0 && !mapping_check(reading->opened, error)) // it was copied
        return blame(file, error);
    holding->generation = base->lineage.generation;
    file->last_append = base->lineage.last_append;
    if (checksum == file->checksum)
        return true;
    close_all(reading);
    file->checksum = checksum;
    holding->file_count = 1;
    return check_adoptable(reading->clues, base, error) || blame(file, error);
}

static bool read_rows_from(Reading *reading, size_t first) {
    Holding *holding = reading->holding;
    const Directory *directory = reading->clues->directory;
    size_t members = holding->bundle->count;
    // What was acknowledged as storage must fit again, so it may use the room of work meanwhile.
    const Holding *known = reading->clues->known;
    Growth growth = {.use = USE_WORK, .is_unused = !known || known->bundle != holding->bundle};
    for (size_t i = first; i < holding->file_count; i++) {
        Stamp stamp = holding->files[i].stamp;
        if (!stamp.bytes)
            directory_stamp(directory, holding->files[i].name.text, &stamp);
        growth.expected_bytes += stamp.bytes;
    }
    for (size_t i = first; i < holding->file_count; i++) {
        StoredFile *file = &holding->files[i];
        Source later = {0}, *source = i < OPENED_AHEAD ? &reading->opened[i] : &later;
        if (!add_rows(directory, holding->name, file, source, file[-1].last_append, &growth,
                      &holding->bundle, reading->error))
            return false;
        if (holding->bundle->count > members)
            return fail(reading->error, ERROR_INVALID_DATA, NULL,
                        "%s holds rows of an unknown tensor", file->name.text);
    }
    holding->revision = holding->bundle->revision;
    return true;
}

// Whether the files of what is served are still there, as the first ones of the name.
static bool can_build_on_known(const Reading *reading) {
    const Clues *clues = reading->clues;
    const Holding *known = clues->known, *listed = reading->holding;
    if (!known || !(known->bundle || known->model) || known->file_count == 0 ||
        (clues->record && known->file_count > listed->file_count) || holding_is_spoilt(known))
        return false;
    for (size_t i = 0; i < known->file_count; i++)
        if ((clues->record && known->files[i].checksum != listed->files[i].checksum) ||
            !directory_has(clues->directory, known->files[i].name.text, known->files[i].stamp))
            return false;
    return true;
}

static bool read_files(Reading *reading) {
    const Holding *known = reading->clues->known;
    Holding *holding = reading->holding;
    if (!can_build_on_known(reading)) {
        if (!read_base(reading))
            return false;
        if (holding->space == MODEL_NAMES)
            return true;
        list_later_rows(reading->clues, holding);
        return read_rows_from(reading, 1);
    }
    memcpy(holding->files, known->files, known->file_count * sizeof(StoredFile));
    holding->file_count = size_max(holding->file_count, known->file_count);
    holding->generation = known->generation;
    list_later_rows(reading->clues, holding);
    if (holding->file_count == known->file_count || !known->bundle) {
        holding_release(holding);
        reading->holding = holding_retain(known);
        return true;
    }
    holding->bundle = bundle_retain(known->bundle);
    open_ahead(reading, known->file_count);
    return read_rows_from(reading, known->file_count);
}

// It keeps the manifest's record. No file has a stamp, so a write sets all of them aside.
static bool mark_damaged(const Clues *clues, Holding *holding, Error *error) {
    bundle_release(holding->bundle);
    holding->bundle = NULL;
    list_recorded(clues, holding);
    for (size_t i = 0; i < clues->found_count; i++)
        if ((!clues->record || !holding_find_file(holding, clues->found[i].file)) &&
            list_found(clues, &clues->found[i], holding))
            holding->files[holding->file_count - 1].stamp = (Stamp){0};
    return holding_set_damage(holding, error);
}

// Most of the files that were found are those of the record.
static size_t count_file_room(const Clues *clues) {
    size_t room = clues->record ? clues->record->file_count : 0;
    for (size_t i = 0; i < clues->found_count; i++) {
        const char *file = clues->found[i].file;
        const char *listed = clues->record ? strstr(clues->record->files, file) : NULL;
        room += !listed || listed[-1] != ' ' || listed[strlen(file)] != ' ';
    }
    return size_max(room, clues->known ? clues->known->file_count + clues->found_count : 0);
}

bool read_holding(const Clues *clues, Holding **holding, Error *error) {
    Error cause = {0};
    Reading reading = {clues, .error = &cause};
    reading.holding = holding_create(clues->space, clues->name, count_file_room(clues), error);
    *holding = NULL;
    if (!reading.holding)
        return false;
    list_recorded(clues, reading.holding);
    bool is_read = read_files(&reading);
    close_all(&reading);
    if (is_read || (cause.code && mark_damaged(clues, reading.holding, &cause)))
        *holding = reading.holding;
    else
        holding_release(reading.holding);
    return !cause.code || fail_out_of_memory(error);
}
