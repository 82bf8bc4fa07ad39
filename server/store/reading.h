// Reads the files of one name.
#pragma once

#include "server/store/manifest.h"

// All that is known of a name before its files are read.
typedef struct {
    const Directory *directory;
    NameSpace space;
    const char *name;
    const ManifestRecord *record; // may be NULL
    const FileRole *found;        // by a listing that is older than the manifest; bases first
    size_t found_count;
    const Holding *known; // what is served, to spare reading it again; may be NULL
} Clues;

// Sets `holding` to a new reference, which may be a damaged one, or to NULL if the name has no
// files. A model that it reads is yet to be built. It fails only for want of memory.
bool read_holding(const Clues *clues, Holding **holding, Error *error);

// Replaces `bundle`, which may be NULL, by one with the rows of these files too.
bool read_rows(const Directory *directory, const char *name, const StoredFile *files, size_t count,
               Bundle **bundle, Error *error);
