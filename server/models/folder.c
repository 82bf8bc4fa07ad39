// Hides whether a model's files are on disk already.
#include "server/models/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "server/store/mapping.h"

typedef struct {
    char text[PATH_MAX];
} Path;

// Empty if it is too long.
static Path path_of(const Folder *folder, const char *name) {
    Path path;
    if (snprintf(path.text, sizeof path.text, "%s/%s", folder->path, name) >= PATH_MAX)
        *path.text = '\0';
    return path;
}

bool folder_has(const Folder *folder, const char *name) {
    return folder->hub ? hub_has(folder->hub, name) : access(path_of(folder, name).text, F_OK) == 0;
}

bool name_ends_in(const char *name, const char *ending) {
    size_t length = strlen(name), tail = strlen(ending);
    return length > tail && strcmp(name + length - tail, ending) == 0;
}

static bool take_if_ending(const char *name, const char *ending, char found[PATH_MAX]) {
    return name_ends_in(name, ending) && snprintf(found, PATH_MAX, "%s", name) > 0;
}

bool folder_find(const Folder *folder, const char *ending, char name[PATH_MAX]) {
    bool found = false;
    for (size_t i = 0; folder->hub && !found && i < hub_file_count(folder->hub); i++)
        found = take_if_ending(hub_file_name(folder->hub, i), ending, name);
    DIR *directory = folder->hub ? NULL : opendir(folder->path);
    if (!directory)
        return found;
    for (const struct dirent *entry; !found && (entry = readdir(directory));)
        found = take_if_ending(entry->d_name, ending, name);
    closedir(directory);
    return found;
}

static bool fail_to_open(const char *path, Error *error) {
    char text[128];
    return fail(error, ERROR_INVALID_DATA, NULL, "cannot open %.240s: %s", path,
                strerror_r(errno, text, sizeof text));
}

bool folder_fetch(Folder *folder, const char *name, Error *error) {
    return folder->hub
               ? hub_fetch(folder->hub, name, HUB_REQUIRED, error)
               : folder_has(folder, name) || fail_to_open(path_of(folder, name).text, error);
}

static bool lies_in(const char *path, const char *directory) {
    size_t length = strcmp(directory, "/") == 0 ? 0 : strlen(directory);
    return strncmp(path, directory, length) == 0 && path[length] == '/';
}

static bool resolve(Folder *folder, const char *name, Path *real, Error *error) {
    Path path = path_of(folder, name), root;
    if (!realpath(path.text, real->text) || !realpath(folder->path, root.text))
        return fail_to_open(path.text, error);
    if (folder->mappings.size == 0)
        memcpy(folder->home, real->text, strrchr(real->text, '/') - real->text);
    return lies_in(real->text, root.text) || lies_in(real->text, folder->home) ||
           fail(error, ERROR_INVALID_DATA, NULL,
                "%.120s is a link to %.160s, outside the model's folder; copy it there", name,
                real->text);
}

bool folder_map(Folder *folder, const char *name, Source *file, Error *error) {
    Path real;
    if (!folder_fetch(folder, name, error) || !resolve(folder, name, &real, error))
        return false;
    // A pipe is to be refused, not waited for.
    int descriptor = open(real.text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return fail_to_open(real.text, error);
    Stamp stamp = {0};
    bool mapped = mapping_open(descriptor, NULL, file, &stamp, error);
    mapping_watch(file, descriptor, stamp);
    if (!mapped)
        return fail(error, error->code, NULL, "%.120s: %s", name, error->message);
    buffer_append(&folder->mappings, file, sizeof *file);
    if (folder->mappings.failed) {
        mapping_close(file);
        return fail_out_of_memory(error);
    }
    folder->revision = checksum_add(folder->revision, file->bytes, file->size);
    return true;
}

bool folder_check(const Folder *folder, Error *error) {
    const Source *mappings = (const Source *)folder->mappings.bytes;
    for (size_t i = 0; i < folder->mappings.size / sizeof *mappings; i++)
        if (!mapping_check(&mappings[i], error))
            return false;
    return true;
}

void folder_close(Folder *folder) {
    Source *mappings = (Source *)folder->mappings.bytes;
    for (size_t i = 0; i < folder->mappings.size / sizeof *mappings; i++)
        mapping_close(&mappings[i]);
    buffer_clear(&folder->mappings);
    if (folder->hub)
        hub_close(folder->hub);
    folder->hub = NULL;
}
