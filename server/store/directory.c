// Only the process that holds the marker's lock writes here. So the drafts it finds at start are
// dead, and nobody else's changes can cross its own.
#include "server/store/directory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/store/failure.h"

#define MARKER "gemmd.json"

// A directory of hand-placed files has no marker, and one is empty until it is first written.
bool directory_read_version(const Directory *directory, int *version, Error *error) {
    char text[64] = "", digits[16];
    int marker = openat(directory->descriptor, MARKER, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    bool is_read = marker < 0 ? errno == ENOENT : read(marker, text, sizeof text - 1) >= 0;
    if (!is_read)
        report_errno(error, "read " MARKER);
    if (marker >= 0)
        close(marker);
    *version = 0;
    if (!is_read || !*text)
        return is_read;
    if (sscanf(text, " { \"version\" : %15[0-9]", digits) == 1 && !digits[1])
        *version = *digits - '0';
    return (*version >= 1 && *version <= DIRECTORY_VERSION) ||
           fail(error, ERROR_INVALID_DATA, "--data-dir",
                MARKER " in the data directory gives no format version from 1 to %d; use the "
                       "release of gemmd that wrote it",
                DIRECTORY_VERSION);
}

// In place, as the lock is on this very file. The text lies within one sector.
bool directory_write_version(Directory *directory, Error *error) {
    char text[32];
    int size = snprintf(text, sizeof text, "{\"version\": %d}\n", DIRECTORY_VERSION);
    return (pwrite(directory->marker, text, size, 0) == size &&
            ftruncate(directory->marker, size) == 0 && fsync(directory->marker) == 0) ||
           fail_errno(error, "write " MARKER);
}

static void claim(Directory *directory, bool read_only) {
    if (!read_only && faccessat(directory->descriptor, ".", W_OK, 0) == 0)
        directory->marker =
            openat(directory->descriptor, MARKER, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (directory->marker < 0) {
        directory->refusal = "the data directory is read-only; change its files where they are "
                             "written, then send this server SIGHUP";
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
    return directory_read_version(directory, &(int){0}, error);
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

void directory_give_up(Directory *directory) {
    directory->refusal = "the data directory is read-only since its disk failed to take a change; "
                         "check the disk, then restart this server";
}

bool directory_flush(Directory *directory, Error *error) {
    if (fsync(directory->descriptor) == 0)
        return true;
    directory_give_up(directory);
    return fail_errno(error, "flush the data directory");
}

bool directory_rename(const Directory *directory, const char *from, const char *to, Error *error) {
    return renameat(directory->descriptor, from, directory->descriptor, to) == 0 ||
           fail_errno(error, "rename a file");
}

void directory_remove(const Directory *directory, const char *file) {
    unlinkat(directory->descriptor, file, 0);
}

size_t directory_count_files(const Directory *directory) {
    int descriptor = openat(directory->descriptor, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = descriptor < 0 ? NULL : fdopendir(descriptor);
    size_t count = 0;
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        count += strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
    if (listing)
        closedir(listing);
    else if (descriptor >= 0)
        close(descriptor);
    return count;
}

bool directory_stamp(const Directory *directory, const char *file, Stamp *stamp) {
    struct stat status;
    // A link that leads nowhere is still a file that somebody meant to be there.
    bool found = fstatat(directory->descriptor, file, &status, 0) == 0 ||
                 fstatat(directory->descriptor, file, &status, AT_SYMLINK_NOFOLLOW) == 0;
    *stamp = found ? stamp_of(&status) : (Stamp){0};
    return found || errno != ENOENT;
}

bool directory_has(const Directory *directory, const char *file, Stamp stamp) {
    Stamp found;
    return directory_stamp(directory, file, &found) && stamp_equal(found, stamp);
}

bool directory_map(const Directory *directory, const char *file, Source *source, Stamp *stamp,
                   Error *error) {
    *source = (Source){0};
    // Without O_NONBLOCK, a pipe of that name would hold up the start for ever.
    int descriptor = openat(directory->descriptor, file, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0)
        return errno == ENOENT ? fail(error, ERROR_NOT_FOUND, NULL, "the file is missing")
                               : fail_errno(error, "open the file");
    bool mapped = mapping_open(descriptor, NULL, source, stamp, error);
    mapping_watch(source, descriptor, *stamp);
    return mapped;
}
