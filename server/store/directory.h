// The data directory: its version, who may write to it, and the calls on its files.
#pragma once

#include "server/store/draft.h"

enum { DIRECTORY_VERSION = 2 };

typedef struct {
    int descriptor; // IN_MEMORY without a data directory
    int marker;     // the file that holds the format's version and the writer's lock; -1 if unused
    _Atomic(const char *) refusal; // why it cannot be changed; NULL if it can
} Directory;

// `path` may be NULL. Call directory_close whether or not this succeeds.
// If `read_only`, it is neither created, locked nor written.
bool directory_open(Directory *directory, const char *path, bool read_only, Error *error);
void directory_close(Directory *directory);

static inline bool directory_exists(const Directory *directory) {
    return directory->descriptor != IN_MEMORY;
}

bool directory_check_writable(const Directory *directory, Error *error);

// For when the disk may hold a change or not, so that no later one could build on it.
void directory_give_up(Directory *directory);

// The version is 0 if the directory has none yet. Fails on one that is unknown.
bool directory_read_version(const Directory *directory, int *version, Error *error);
bool directory_write_version(Directory *directory, Error *error);

// Returns once the renames so far would survive a loss of power.
bool directory_flush(Directory *directory, Error *error);

bool directory_rename(const Directory *directory, const char *from, const char *to, Error *error);

// For a file that no longer counts, so that it does no harm if it stays.
void directory_remove(const Directory *directory, const char *file);

size_t directory_count_files(const Directory *directory);

// False if there is no such file.
bool directory_stamp(const Directory *directory, const char *file, Stamp *stamp);

// Whether the file is there, and has that stamp.
bool directory_has(const Directory *directory, const char *file, Stamp stamp);

// The code is ERROR_NOT_FOUND if there is no such file. The source is watched. Close it with
// mapping_close.
bool directory_map(const Directory *directory, const char *file, Source *source, Stamp *stamp,
                   Error *error);
