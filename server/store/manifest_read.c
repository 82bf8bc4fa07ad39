// Reads the manifest. Its writer may be at work meanwhile, which at worst tears the last line.
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "server/store/failure.h"
#include "server/store/manifest.h"

const char *const NAME_SPACE_WORDS[NAME_SPACE_COUNT] = {"tensors", "models"};

// The text is not charged, so that a store that has filled its memory can be loaded again.
static bool read_text(int descriptor, Manifest *manifest, size_t *size, Error *error) {
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return fail_errno(error, "read " MANIFEST_FILE);
    if (!(manifest->text = malloc((size_t)status.st_size + 1)))
        return fail_out_of_memory(error);
    for (ssize_t count = 1; count > 0 && *size < (size_t)status.st_size; *size += (size_t)count)
        if ((count = read(descriptor, manifest->text + *size, (size_t)status.st_size - *size)) < 0)
            return fail_errno(error, "read " MANIFEST_FILE);
    manifest->text[*size] = '\0';
    return true;
}

static bool is_sound(const char *line, size_t length, Checksum *checksum) {
    Checksum given;
    if (length < HEX_DIGITS || !hex_read(line + length - HEX_DIGITS, &given) ||
        given != checksum_add(*checksum, line, length - HEX_DIGITS))
        return false;
    *checksum = given;
    return true;
}

// Finds the end of the lines that count. A loss of power may leave zeros in the one after them.
static ManifestState check_lines(const char *text, size_t size, ManifestEnd *end) {
    while (end->size < size) {
        const char *line = text + end->size, *stop = memchr(line, '\n', size - end->size);
        if (stop && is_sound(line, (size_t)(stop - line), &end->checksum)) {
            end->size += (size_t)(stop - line) + 1;
            continue;
        }
        size_t rest = size - end->size;
        bool is_torn = stop ? stop == text + size - 1 && (!*line || memmem(line, rest, "\0", 2))
                            : !is_sound(line, rest - 1, &(Checksum){end->checksum});
        return is_torn && end->size > 0 ? MANIFEST_TORN : MANIFEST_DAMAGED;
    }
    return size > 0 ? MANIFEST_WHOLE : MANIFEST_DAMAGED;
}

bool manifest_next_file(const char **files, StoredFile *file) {
    const char *name = *files + 1;
    size_t length = **files == ' ' ? strcspn(name, " ") : 0;
    *file = (StoredFile){0};
    if (length == 0 || length >= sizeof file->name.text || !name[length] ||
        !hex_read(name + length + 1, &file->checksum))
        return false;
    memcpy(file->name.text, name, length);
    FileRole role;
    if (!file_name_read(file->name.text, &role) || strchr(file->name.text, '/'))
        return false;
    file->last_append = role.last_append;
    *files = name + length + 1 + HEX_DIGITS;
    return true;
}

static bool read_record(char *text, ManifestRecord *record) {
    const char *space = strsep(&text, " ");
    *record = (ManifestRecord){.name = strsep(&text, " ")};
    while (record->space < NAME_SPACE_COUNT && strcmp(space, NAME_SPACE_WORDS[record->space]) != 0)
        record->space++;
    Error ignored;
    if (record->space == NAME_SPACE_COUNT || !text || !store_check_name(record->name, &ignored) ||
        !hex_read(text, &record->generation))
        return false;
    const char *files = record->files = text + HEX_DIGITS;
    for (StoredFile file; manifest_next_file(&files, &file);)
        record->file_count++;
    return !*files;
}

static int compare_names(const void *a, const void *b) {
    const ManifestRecord *first = a, *second = b;
    return first->space != second->space ? (int)first->space - (int)second->space
                                         : strcmp(first->name, second->name);
}

// Of two records of one name, the later lies further on in the text.
static int compare_records(const void *a, const void *b) {
    int order = compare_names(a, b);
    return order ? order
                 : (((const ManifestRecord *)a)->name > ((const ManifestRecord *)b)->name ? 1 : -1);
}

static void keep_the_last(Manifest *manifest) {
    ManifestRecord *records = manifest->records;
    size_t total = manifest->end.records;
    qsort(records, total, sizeof *records, compare_records);
    for (size_t i = 0; i < total; i++)
        if (records[i].file_count > 0 &&
            (i + 1 == total || compare_names(&records[i], &records[i + 1]) != 0))
            records[manifest->count++] = records[i];
}

static bool read_records(Manifest *manifest, Error *error) {
    size_t room = 1;
    manifest->text[manifest->end.size] = '\0';
    for (const char *at = manifest->text; (at = strchr(at, ';')); at++)
        room++;
    if (!(manifest->records = malloc(room * sizeof *manifest->records)))
        return fail_out_of_memory(error);
    for (char *rest = manifest->text; rest;) {
        char *line = strsep(&rest, "\n");
        for (char *text; (text = strsep(&line, ";")) && line;) {
            if (!read_record(text, &manifest->records[manifest->end.records++])) {
                manifest->state = MANIFEST_DAMAGED;
                return true;
            }
        }
    }
    keep_the_last(manifest);
    return true;
}

bool manifest_read(const Directory *directory, Manifest *manifest, Error *error) {
    *manifest = (Manifest){.state = MANIFEST_NOT_YET};
    if (!directory_read_version(directory, &manifest->version, error))
        return false;
    // A migration that was cut short leaves one, and an older gemmd may have gone on without it.
    if (manifest->version == 1)
        return true;
    int file = openat(directory->descriptor, MANIFEST_FILE, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0) {
        manifest->state = manifest->version ? MANIFEST_MISSING : MANIFEST_NOT_YET;
        return errno == ENOENT || fail_errno(error, "open " MANIFEST_FILE);
    }
    size_t size = 0;
    bool is_read = read_text(file, manifest, &size, error);
    close(file);
    if (!is_read)
        return false;
    manifest->state = check_lines(manifest->text, size, &manifest->end);
    return manifest->state == MANIFEST_DAMAGED || read_records(manifest, error);
}

void manifest_clear(Manifest *manifest) {
    free(manifest->records);
    free(manifest->text);
    *manifest = (Manifest){0};
}

const ManifestRecord *manifest_find(const Manifest *manifest, NameSpace space, const char *name) {
    return manifest->count ? bsearch(&(ManifestRecord){space, .name = name}, manifest->records,
                                     manifest->count, sizeof(ManifestRecord), compare_names)
                           : NULL;
}

bool manifest_record_matches(const ManifestRecord *record, const Holding *holding) {
    const char *files = record ? record->files : "";
    StoredFile listed;
    for (size_t i = 0; holding && i < holding->file_count; i++) {
        const StoredFile *file = &holding->files[i];
        if (file->checksum &&
            !(manifest_next_file(&files, &listed) && listed.checksum == file->checksum &&
              strcmp(listed.name.text, file->name.text) == 0))
            return false;
    }
    return !*files;
}
