// Only the process that holds the marker's lock writes here. So the drafts it finds at start are
// dead, and nobody else's appends or compaction can cross its own.
#include "server/store/directory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/store/failure.h"

#define MARKER "gemmd.json"

static const char VERSION_TEXT[] = "{\"version\": 1}\n";

// A directory of hand-placed files has no marker, and one is empty until it is first written.
static bool check_version(const Directory *directory, Error *error) {
    char text[64] = "", version[16];
    if (directory->marker < 0 || pread(directory->marker, text, sizeof text - 1, 0) <= 0) {
        if (!directory->refusal && write(directory->marker, VERSION_TEXT, strlen(VERSION_TEXT)) > 0)
            fsync(directory->marker);
        return true;
    }
    return (sscanf(text, " { \"version\" : %15[0-9]", version) == 1 && strcmp(version, "1") == 0) ||
           fail(error, ERROR_INVALID_DATA, "--data-dir",
                MARKER " in the data directory does not give format version 1; use the release of "
                       "gemmd that wrote it");
}

static void claim(Directory *directory, bool read_only) {
    if (!read_only && faccessat(directory->descriptor, ".", W_OK, 0) == 0)
        directory->marker =
            openat(directory->descriptor, MARKER, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (directory->marker < 0) {
        directory->refusal = "the data directory is read-only; change its files where they are "
                             "written, then restart this server";
        directory->marker = openat(directory->descriptor, MARKER, O_RDONLY | O_CLOEXEC);
    } else if (flock(directory->marker, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        directory->refusal = "another gemmd had the data directory when this one started, so it is "
                             "read-only here; send changes to that one, or restart this one";
    }
}

// A new directory lasts only once its parent is on disk.
static void flush_parent(int descriptor) {
    int parent = openat(descriptor, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (parent < 0)
        return;
    fsync(parent);
    close(parent);
}

bool directory_open(Directory *directory, const char *path, bool read_only, Error *error) {
    *directory = (Directory){.descriptor = IN_MEMORY, .marker = -1};
    if (!path)
        return true;
    bool created = !read_only && mkdir(path, 0777) == 0;
    int descriptor = read_only || created || errno == EEXIST
                         ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)
                         : -1;
    if (descriptor < 0) {
        char action[MESSAGE_SIZE / 2];
        snprintf(action, sizeof action, "use %.160s as --data-dir", path);
        return fail_errno(error, action);
    }
    if (created)
        flush_parent(descriptor);
    directory->descriptor = descriptor;
    claim(directory, read_only);
    return check_version(directory, error);
}

void directory_close(Directory *directory) {
    if (directory->marker >= 0)
        close(directory->marker);
    if (directory_exists(directory))
        close(directory->descriptor);
}

bool directory_check_writable(const Directory *directory, Error *error) {
    const char *refusal = directory->refusal;
    return !refusal || fail(error, ERROR_READ_ONLY, NULL, "%s", refusal);
}

FileName file_name(const char *name, const char *suffix) {
    FileName file;
    snprintf(file.text, sizeof file.text, "%s%s", name, suffix);
    return file;
}

FileName segment_name(const char *name, const Token *generation, size_t number) {
    FileName file;
    snprintf(file.text, sizeof file.text, "%s@%s@%012zu" TENSORS_SUFFIX, name, generation->text,
             number);
    return file;
}

// After a failure the disk may hold the change or not, so no later one could build on it.
static bool flush(Directory *directory, Error *error) {
    if (fsync(directory->descriptor) == 0)
        return true;
    directory->refusal = "the data directory is read-only since its disk failed to take a change; "
                         "check the disk, then restart this server";
    return fail_errno(error, "flush the data directory");
}

bool directory_publish(Directory *directory, Draft *draft, FileName file, Error *error) {
    if (!directory_check_writable(directory, error))
        return false;
    if (renameat(directory->descriptor, draft->name, directory->descriptor, file.text) != 0)
        return fail_errno(error, "name the file");
    *draft->name = '\0';
    return flush(directory, error);
}

bool directory_remove(Directory *directory, FileName file, Error *error) {
    if (!directory_check_writable(directory, error))
        return false;
    if (unlinkat(directory->descriptor, file.text, 0) != 0)
        return errno == ENOENT || fail_errno(error, "remove the file");
    return flush(directory, error);
}

void directory_tidy(const Directory *directory, const char *file) {
    if (!directory->refusal)
        unlinkat(directory->descriptor, file, 0);
}

bool directory_map(const Directory *directory, const char *file, Source *source, Error *error) {
    *source = (Source){0};
    // Without O_NONBLOCK, a pipe of that name would hold up the start for ever.
    int descriptor = openat(directory->descriptor, file, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0)
        return fail_errno(error, "open the file");
    bool mapped = mapping_open(descriptor, NULL, source, error);
    close(descriptor);
    return mapped;
}
