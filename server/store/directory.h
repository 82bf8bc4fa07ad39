// The data directory: what its files are called, who may write them, and how a change lasts.
#pragma once

#include <limits.h>

#include "server/store/draft.h"

#define TENSORS_SUFFIX ".safetensors"
#define NPY_SUFFIX ".npy"
#define DOCUMENT_SUFFIX ".model.json"

typedef struct {
    int descriptor; // IN_MEMORY without a data directory
    int marker;     // the file that holds the format's version and the writer's lock, or -1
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

typedef struct {
    char text[NAME_MAX + 1];
} FileName;

// `name` must have passed store_check_name.
FileName file_name(const char *name, const char *suffix);

// The file of the rows that one append, counted from 1, added to one generation of a name.
FileName segment_name(const char *name, const Token *generation, size_t number);

// Gives a finished draft its name, in place of any such file. Both calls return once the change
// would survive a loss of power. Removing what is not there succeeds.
bool directory_publish(Directory *directory, Draft *draft, FileName file, Error *error);
bool directory_remove(Directory *directory, FileName file, Error *error);

// For a file that no longer counts, so that it does no harm if it stays.
void directory_tidy(const Directory *directory, const char *file);

// Close the source with mapping_close.
bool directory_map(const Directory *directory, const char *file, Source *source, Error *error);
