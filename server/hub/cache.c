// Reads and changes the cache. Others may read it meanwhile, so each change is a rename.
#include "server/hub/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

Path path_of(const char *format, ...) {
    Path path;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path.text, sizeof path.text, format, arguments);
    va_end(arguments);
    return path;
}

bool cache_accepts_name(const char *name) {
    Path enclosed = path_of("/%s/", name);
    return strlen(name) <= LONGEST_HUB_NAME && !strstr(enclosed.text, "//") &&
           !strstr(enclosed.text, "/./") && !strstr(enclosed.text, "/../");
}

static bool read_revision(const HubCache *cache, const char *revision, char *commit) {
    _Static_assert(COMMIT_LENGTH == 40, "the format states the length");
    FILE *file = fopen(path_of("%s/refs/%s", cache->model.text, revision).text, "re");
    if (!file)
        return false;
    bool found = fscanf(file, "%40s", commit) == 1 && is_hex_digest(commit, COMMIT_LENGTH);
    fclose(file);
    return found;
}

bool cache_open(HubCache *cache, const char *root, const char *model, const char *revision) {
    int organisation = (int)strcspn(model, "/");
    Path folder = path_of("models--%.*s--%s", organisation, model, model + organisation + 1);
    cache->model = path_of("%s/%s", root, folder.text);
    cache->locks = path_of("%s/.locks/%s", root, folder.text);
    if (is_hex_digest(revision, COMMIT_LENGTH))
        memcpy(cache->commit, revision, sizeof cache->commit);
    else if (!read_revision(cache, revision, cache->commit))
        return false;
    return access(cache_snapshot(cache, "").text, F_OK) == 0;
}

Path cache_snapshot(const HubCache *cache, const char *name) {
    return path_of("%s/snapshots/%s%s%s", cache->model.text, cache->commit, *name ? "/" : "", name);
}

Path cache_blob(const HubCache *cache, const char *etag) {
    return path_of("%s/blobs/%s", cache->model.text, etag);
}

static void list_folder(const HubCache *cache, const char *folder, Buffer *names) {
    DIR *entries = opendir(cache_snapshot(cache, folder).text);
    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        Path name = path_of("%s%s%s", folder, *folder ? "/" : "", entry->d_name);
        struct stat status;
        if (!cache_accepts_name(name.text) || fstatat(dirfd(entries), entry->d_name, &status, 0))
            continue;
        if (!S_ISDIR(status.st_mode))
            buffer_append(names, name.text, strlen(name.text) + 1);
        else if (entry->d_type != DT_LNK)
            list_folder(cache, name.text, names);
    }
    closedir(entries);
}

void cache_list(const HubCache *cache, Buffer *names) {
    list_folder(cache, "", names);
}

static bool make_parents(const char *path) {
    Path parent = path_of("%s", path);
    for (char *slash = parent.text; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        if (mkdir(parent.text, 0777) != 0 && errno != EEXIST)
            return false;
    }
    return true;
}

int cache_open_file(const char *path, int flags) {
    return make_parents(path) ? open(path, flags | O_CREAT | O_CLOEXEC, 0666) : -1;
}

int cache_lock(const HubCache *cache, const char *etag, bool waits) {
    Path path = path_of("%s/%s.lock", cache->locks.text, etag);
    for (;;) {
        int lock = cache_open_file(path.text, O_RDWR);
        struct stat status;
        if (lock < 0)
            return -1;
        bool is_held = TEMP_FAILURE_RETRY(flock(lock, LOCK_EX | (waits ? 0 : LOCK_NB))) == 0 &&
                       fstat(lock, &status) == 0;
        // Python may remove the file as it lets go, and a lock on that one excludes nobody.
        if (is_held && status.st_nlink)
            return lock;
        int cause = errno;
        close(lock);
        errno = cause;
        if (!is_held)
            return -1;
    }
}

// Process ids repeat among containers that share a volume, so the name is random.
static Path draft_in(const HubCache *cache) {
    unsigned long long number = 0;
    (void)!getrandom(&number, sizeof number, 0);
    return path_of("%s/blobs/%016llx.incomplete", cache->model.text, number);
}

static bool install(const Path *draft, bool is_written, const Path *path) {
    if (is_written && make_parents(path->text) && rename(draft->text, path->text) == 0)
        return true;
    int cause = errno;
    unlink(draft->text);
    errno = cause;
    return false;
}

bool cache_link(const HubCache *cache, const char *name, const char *etag) {
    Path target = path_of("../../blobs/%s", etag), draft = draft_in(cache);
    for (const char *slash = name; (slash = strchr(slash, '/')); slash++)
        target = path_of("../%s", target.text);
    Path link = cache_snapshot(cache, name);
    return install(&draft, symlink(target.text, draft.text) == 0, &link);
}

bool cache_set_revision(const HubCache *cache, const char *revision) {
    char known[COMMIT_LENGTH + 1];
    if (strcmp(revision, cache->commit) == 0 ||
        (read_revision(cache, revision, known) && strcmp(known, cache->commit) == 0))
        return true;
    Path draft = draft_in(cache), path = path_of("%s/refs/%s", cache->model.text, revision);
    int file = cache_open_file(draft.text, O_WRONLY);
    if (file < 0)
        return false;
    bool is_written = write(file, cache->commit, COMMIT_LENGTH) == COMMIT_LENGTH && !fsync(file);
    close(file);
    return install(&draft, is_written, &path);
}

static Path absence_mark(const HubCache *cache, const char *name) {
    return path_of("%s/.no_exist/%s/%s", cache->model.text, cache->commit, name);
}

bool cache_note_absent(const HubCache *cache, const char *name) {
    int file = cache_open_file(absence_mark(cache, name).text, O_WRONLY);
    return file >= 0 && close(file) == 0;
}

bool cache_knows_absent(const HubCache *cache, const char *name) {
    return access(absence_mark(cache, name).text, F_OK) == 0;
}
