// What the store holds under one name: tensors, a model, or the reason why it has neither.
//
// It never changes once it is in a snapshot, so any thread may read, retain and release it.
#pragma once

#include "proto/model/of_steps.h"
#include "server/store/bundle.h"

typedef enum { MODEL_OF_STEPS, MODEL_OF_FILES } ModelKind;

// The one file of a list of steps, and the first of a model of files.
#define STEPS_FILE "model.json"
#define ONNX_FILE "model.onnx"

typedef struct {
    FileName name;
    Checksum checksum;  // 0 for a file of a damaged name that the manifest does not list
    size_t last_append; // of those whose rows it holds
    Stamp stamp;
} StoredFile;

typedef struct {
    NameSpace space;
    char name[MAX_NAME_LENGTH + 1];
    Checksum revision; // a model's covers the tensors that it uses
    char *damage;      // why it could not be loaded, or NULL

    // Its tensors. Until a model is built, its files as uint8 tensors, with its options as the one
    // note.
    Bundle *bundle;

    Model *model; // NULL if it is damaged
    ModelKind kind;
    Checksum source_revision; // of its files and options alone
    Buffer uses;              // the names of its tensors, each terminated
    Mappings mappings;        // of those
    bool pinned;              // the operator named it: it has no files here, and cannot be changed

    atomic_size_t references;
    uint64_t generation;
    size_t file_count;
    StoredFile files[]; // the base, then the rows in order; none without a data directory
} Holding;

// With room for that many files. NULL on failure.
Holding *holding_create(NameSpace space, const char *name, size_t file_room, Error *error);

// With room for that many more files. The copy is not damaged.
Holding *holding_copy(const Holding *holding, size_t more_files, Error *error);

// Both accept NULL.
Holding *holding_retain(const Holding *holding);
void holding_release(Holding *holding);

// Takes over a finished bundle in place of its own.
void holding_set_bundle(Holding *holding, Bundle *bundle);

// Marks it as damaged by what `error` says. It fails only for want of memory.
bool holding_set_damage(Holding *holding, Error *error);

// Fails with ERROR_DAMAGED if it is. `field` may be NULL.
bool holding_check(const Holding *holding, const char *field, Error *error);

// Whether its tensors are known to lie in a file that has been written into.
bool holding_is_spoilt(const Holding *holding);

// NULL if it has no such file. Accepts a NULL holding.
const StoredFile *holding_find_file(const Holding *holding, const char *file);
