// The folder of a model that the operator named: on disk, or a repository of the hub. Every call
// may block. Names are relative to the folder.
#pragma once

#include <limits.h>

#include "proto/array.h"
#include "proto/buffer.h"
#include "server/hub/hub.h"
#include "server/store/checksum.h"

// Start with the first two set and the rest zeroed, and end with folder_close.
typedef struct {
    const char *path;   // where a fetched file is PATH/NAME
    HubRepository *hub; // owned; NULL for a folder on disk
    Checksum revision;  // of all that was read from it

    // Private.
    char home[PATH_MAX]; // where the first file really lies
    Buffer mappings;
} Folder;

bool name_ends_in(const char *name, const char *ending);

bool folder_has(const Folder *folder, const char *name);

// Whether it has a file whose name ends so. On disk, subfolders do not count. `name` gets the
// first.
bool folder_find(const Folder *folder, const char *ending, char name[PATH_MAX]);

// Makes sure that the file is at PATH/NAME.
bool folder_fetch(Folder *folder, const char *name, Error *error);

// Fetches and maps a whole file, until folder_close or for as long as a tensor borrows from it.
// A later file must not lead out of the folder by a link, unless to where the first one leads, as
// in the hub's cache.
bool folder_map(Folder *folder, const char *name, Source *file, Error *error);

// Fails if a file has been written into since it was mapped.
bool folder_check(const Folder *folder, Error *error);

void folder_close(Folder *folder);
