// Files are copied, not mapped, so that saving a new model over them cannot touch a running one.
#include "proto/transformers/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "compute/base/memory.h"

// A link that leads nowhere counts, as it is a damaged file and not an absent one.
static bool locate(const ModelFiles *files, const char *name, char path[PATH_MAX]) {
    snprintf(path, PATH_MAX, "%s/%s", files->path, name);
    struct stat status;
    return lstat(path, &status) == 0 || errno != ENOENT;
}

bool files_has(const ModelFiles *files, const char *name) {
    char path[PATH_MAX];
    return locate(files, name, path) || files->lists(files->context, name);
}

static bool refuse_file(const char *name, const char *cause, Error *error) {
    return fail(error, ERROR_INVALID_DATA, NULL, "cannot read %s: %s", name, cause);
}

bool files_open(const ModelFiles *files, const char *name, OpenFile *file, Error *error) {
    *file = (OpenFile){.descriptor = -1, .name = name};
    if (*name == '/' || strncmp(name, "../", 3) == 0 || strstr(name, "/../"))
        return refuse_file(name, "it lies outside the model's folder", error);
    if (!files->fetch(files->context, name, error))
        return false;
    char path[PATH_MAX];
    if (!locate(files, name, path))
        return true;
    struct stat status;
    file->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file->descriptor < 0 || fstat(file->descriptor, &status) != 0)
        return refuse_file(name, strerror(errno), error);
    file->size = (size_t)status.st_size;
    return S_ISREG(status.st_mode) || refuse_file(name, "it is not a regular file", error);
}

bool files_read(const ModelFiles *files, const OpenFile *file, size_t offset, void *bytes,
                size_t size, Error *error) {
    for (size_t done = 0; done < size;) {
        ssize_t count =
            pread(file->descriptor, (char *)bytes + done, size - done, (off_t)(offset + done));
        if (count <= 0)
            return refuse_file(file->name, count ? strerror(errno) : "it has been cut short",
                               error);
        done += (size_t)count;
    }
    files->on_read(files->context, bytes, size);
    return true;
}

void files_close(OpenFile *file) {
    if (file->descriptor >= 0)
        close(file->descriptor);
    file->descriptor = -1;
}

bool files_load(const ModelFiles *files, const char *name, Source *contents, Error *error) {
    *contents = (Source){0};
    OpenFile file;
    bool done = files_open(files, name, &file, error);
    if (done && file.descriptor >= 0) {
        char *bytes = memory_alloc(file.size);
        *contents = (Source){.bytes = bytes, .size = file.size};
        done = bytes ? files_read(files, &file, 0, bytes, file.size, error)
                     : fail_out_of_memory(error);
    }
    files_close(&file);
    return done;
}

bool files_load_settings(const ModelFiles *files, const char *name, Setting *root, Error *error) {
    Source text;
    *root = (Setting){0};
    bool done = files_load(files, name, &text, error) && setting_parse(name, text, root, error);
    memory_free((void *)text.bytes);
    return done;
}
