// All that is stored under one name: a lone tensor, or the tensors of a .safetensors file.
#pragma once

#include "proto/files/skipped.h"
#include "proto/files/sniff.h"
#include "server/store/conversion.h"
#include "server/store/draft.h"

enum { MAX_NAME_LENGTH = 128 };

typedef struct {
    char *name; // NAME, or NAME/KEY
    Tensor *tensor;
} BundleMember;

typedef struct {
    char name[MAX_NAME_LENGTH + 1];
    bool has_keys;
    BundleMember *members; // sorted by name
    size_t count;
    Conversion conversion; // for rows that are appended
    Buffer notes;          // the user's metadata: keys and values in turn, each terminated
    Skipped skipped;       // of the file that it was read from

    // Its files. The generation is new with each base file, and empty in one placed by hand.
    Token generation;
    size_t segments;
    bool from_npy;
} Bundle;

// bundle.c

// An empty bundle with room for `capacity` members. NULL on failure.
Bundle *bundle_create(const char *name, size_t capacity, Error *error);

// Takes over the tensor, even on failure. `key` is NULL for a lone tensor; keys must come in order.
bool bundle_add(Bundle *bundle, const char *key, Tensor *tensor, Error *error);

// A bundle of one. Takes over the tensor, and fails without a new error if that is NULL.
Bundle *bundle_of(const char *name, const char *key, Tensor *tensor, Error *error);

void bundle_destroy(Bundle *bundle);

// Both accept a NULL bundle.
BundleMember *bundle_find(const Bundle *bundle, const char *name);
size_t bundle_bytes(const Bundle *bundle); // scales and zero points included

// NULL for a lone tensor.
const char *bundle_key(const Bundle *bundle, const BundleMember *member);

// Readies its tensors for the store, before other threads see them.
void bundle_mark_stored(const Bundle *bundle);

// bundle_file.c

// Reads a .npy or .safetensors file. Large ones lend their bytes if the source does, which must
// then be a mapping.
Bundle *bundle_read(const char *name, FileFormat format, const Source *file, Error *error);

// In bundle_npz.c. `max_inflated` bounds what is compressed in it.
Bundle *bundle_read_npz(const char *name, const Source *file, size_t max_inflated, Error *error);

// Writes the bundle as a new generation into a finished draft, and returns it as read from there.
// If `draft` is open, it holds the upload that `upload` maps: it is then given a new header where
// that is enough, and else replaced. `upload` may be NULL otherwise.
Bundle *bundle_write(const Bundle *bundle, int directory, Draft *draft, const Source *upload,
                     Error *error);
