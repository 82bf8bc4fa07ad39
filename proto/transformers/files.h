// The folder that a text model is read from. Its files may be fetched only as they are needed.
#pragma once

#include "proto/tokeniser/setting.h"

typedef struct {
    const char *path;

    bool (*lists)(void *context, const char *name); // whether `fetch` could bring the file
    bool (*fetch)(void *context, const char *name, Error *error); // if there is such a file
    // Fails if the folder lacks the file, but may hold only a part of the model.
    bool (*vouch)(void *context, const char *name, Error *error);
    void (*on_read)(void *context, const void *bytes, size_t size); // all that shapes the model
    void *context;
} ModelFiles;

// Without fetching it.
bool files_has(const ModelFiles *files, const char *name);

typedef struct {
    int descriptor; // -1 if there is no such file
    size_t size;
    const char *name; // borrowed
} OpenFile;

// An absent file is no failure. A name that leads out of the folder is.
bool files_open(const ModelFiles *files, const char *name, OpenFile *file, Error *error);
bool files_read(const ModelFiles *files, const OpenFile *file, size_t offset, void *bytes,
                size_t size, Error *error);
void files_close(OpenFile *file);

// A whole file, which has no bytes if it is absent. The caller passes them to memory_free.
bool files_load(const ModelFiles *files, const char *name, Source *contents, Error *error);

// A JSON object, which is empty if the file is absent. The caller releases `root->json`.
bool files_load_settings(const ModelFiles *files, const char *name, Setting *root, Error *error);
