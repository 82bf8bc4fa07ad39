// A file is named by a hash of all that went into it. It starts with a hash of the rest, since a
// driver may crash on a damaged binary.
#include "compute/opencl/cache.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

typedef struct {
    XXH64_hash_t hash;
    unsigned char binary[];
} Entry;

static bool find_path(const char *source, const char *options, char path[PATH_MAX]) {
    const char *parts[] = {source, options, cl.traits.name, cl.traits.driver_version, NULL};
    XXH64_hash_t key = 0;
    for (const char *const *part = parts; *part; part++)
        key = XXH64(*part, strlen(*part), key);
    const char *root = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    bool has_root = root && *root;
    return (has_root || home) &&
           snprintf(path, PATH_MAX, "%s%s/gemmd/%016llx.opencl", has_root ? root : home,
                    has_root ? "" : "/.cache", (unsigned long long)key) < PATH_MAX;
}

static cl_program build_from(const Entry *entry, size_t size, const char *options) {
    const unsigned char *binary = entry->binary;
    if (XXH64(binary, size, 0) != entry->hash)
        return NULL;
    cl_program program =
        cl.CreateProgramWithBinary(cl.context, 1, &cl.device, &size, &binary, NULL, NULL);
    if (program && cl.BuildProgram(program, 1, &cl.device, options, NULL, NULL)) {
        cl.ReleaseProgram(program);
        return NULL;
    }
    return program;
}

cl_program cache_load(const char *source, const char *options) {
    char path[PATH_MAX];
    struct stat status;
    FILE *file = find_path(source, options, path) ? fopen(path, "rbe") : NULL;
    if (!file)
        return NULL;
    size_t size = fstat(fileno(file), &status) ? 0 : (size_t)status.st_size;
    Entry *entry = size > sizeof *entry ? malloc(size) : NULL;
    cl_program program = entry && fread(entry, size, 1, file)
                             ? build_from(entry, size - sizeof *entry, options)
                             : NULL;
    free(entry);
    fclose(file);
    return program;
}

static void make_folders(char *path) {
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
}

static void write_whole(char *path, const Entry *entry, size_t size) {
    char draft[PATH_MAX + sizeof ".XXXXXX"];
    stpcpy(stpcpy(draft, path), ".XXXXXX");
    make_folders(path);
    int file = mkstemp(draft);
    if (file < 0)
        return;
    bool is_whole = write(file, entry, size) == (ssize_t)size;
    if (close(file) || !is_whole || rename(draft, path))
        unlink(draft);
}

void cache_store(const char *source, const char *options, cl_program program) {
    char path[PATH_MAX];
    size_t size = 0;
    if (find_path(source, options, path))
        cl.GetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL);
    Entry *entry = size ? calloc(1, sizeof *entry + size) : NULL;
    unsigned char *binary = entry ? entry->binary : NULL;
    if (entry && !cl.GetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL)) {
        entry->hash = XXH64(entry->binary, size, 0);
        write_whole(path, entry, sizeof *entry + size);
    }
    free(entry);
}
