// The folder that a text model is read from. Its files may be fetched only as they are needed.
#pragma once

#include "proto/tokeniser/setting.h"

typedef struct {
    const char *path;

    // Each of these may be NULL.
    bool (*lists)(void *context, const char *name); // whether `fetch` could bring the file
    bool (*fetch)(void *context, const char *name, Error *error); // if there is such a file
    void (*on_read)(void *context, const void *bytes,
                    size_t size); // sees all that shapes the model
    void *context;
} Folder;

// Without fetching it.
bool folder_has(const Folder *folder, const char *name);

typedef struct {
    int descriptor; // -1 if there is no such file
    size_t size;
    const char *name; // borrowed
} OpenFile;

// An absent file is no failure. A name that leads out of the folder is.
bool folder_open(const Folder *folder, const char *name, OpenFile *file, Error *error);
bool folder_read(const Folder *folder, const OpenFile *file, size_t offset, void *bytes,
                 size_t size, Error *error);
void folder_close(OpenFile *file);

// A whole file, which has no bytes if it is absent. The caller passes them to memory_free.
bool folder_load(const Folder *folder, const char *name, Source *contents, Error *error);

// A JSON object, which is empty if the file is absent. The caller releases `root->json`.
bool folder_load_settings(const Folder *folder, const char *name, Setting *root, Error *error);
