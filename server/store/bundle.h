// Tensors under one name: a lone one, or those of a .safetensors file.
//
// Whoever creates a bundle fills it and finishes it. From then on it is read-only and may be
// shared.
#pragma once

#include "compute/tensor/append.h"
#include "proto/files/skipped.h"
#include "proto/files/sniff.h"
#include "server/store/conversion.h"
#include "server/store/draft.h"
#include "server/store/file_name.h"

typedef struct {
    char *name; // NAME, or NAME/KEY
    Tensor *tensor;
    Digest digest;
} BundleMember;

// What a file says of its place among the files of its name.
typedef struct {
    uint64_t generation;              // new with each PUT; 0 in a file that gemmd did not write
    size_t first_append, last_append; // of those whose rows it holds; 0 where it does not say
} Lineage;

typedef struct {
    char name[MAX_NAME_LENGTH + 1];
    bool has_keys;
    BundleMember *members; // sorted by name
    size_t count;
    Conversion conversion; // for rows that are appended
    Buffer notes;          // the user's metadata: keys and values in turn, each terminated
    Mappings mappings;     // that its tensors borrow from

    // Once it is finished.
    Checksum revision;
    size_t bytes; // scales and zero points included

    // Of the file that it was read from.
    Skipped skipped;
    Lineage lineage;
    HexText own_checksum; // empty if it carries none

    atomic_size_t references;
} Bundle;

// bundle.c

// An empty bundle with room for `capacity` members. NULL on failure.
Bundle *bundle_create(const char *name, size_t capacity, Error *error);

// Takes over the tensor, even on failure. `key` is NULL for a lone tensor; keys must come in order.
bool bundle_add(Bundle *bundle, const char *key, Tensor *tensor, Error *error);

// A bundle of one. Takes over the tensor, and fails without a new error if that is NULL.
Bundle *bundle_of(const char *name, const char *key, Tensor *tensor, Error *error);

// Sums its tensors, which reads all of them, and readies them for the store.
void bundle_finish(Bundle *bundle);

// Whether some of its data lies in a mapped file.
bool bundle_borrows(const Bundle *bundle);

// A finished bundle with the members of both. Where both have one, the rows of `more` come second.
// The caller checks the mappings of `more`.
Bundle *bundle_join(const Bundle *bundle, const Bundle *more, const Growth *growth, Error *error);

// All three accept NULL.
Bundle *bundle_retain(Bundle *bundle);
void bundle_release(Bundle *bundle);
BundleMember *bundle_find(const Bundle *bundle, const char *name);

// NULL for a lone tensor.
const char *bundle_key(const Bundle *bundle, const BundleMember *member);

// bundle_file.c

// Reads a .npy or .safetensors file into an unfinished bundle. Large ones lend their bytes if the
// source does, which must then be a mapping.
Bundle *bundle_read(const char *name, FileFormat format, const Source *file, Error *error);

// In bundle_npz.c. `max_inflated` bounds what is compressed in it.
Bundle *bundle_read_npz(const char *name, const Source *file, size_t max_inflated, Error *error);

// Reads a file of the data directory into a finished bundle, and gives the file's checksum. Fails
// if the file carries another.
Bundle *bundle_read_checked(const char *name, const Source *file, Checksum *checksum, Error *error);

// Writes the bundle into a draft, finishes that, and returns the finished bundle as read from
// there. If `draft` is open, it holds the upload that `upload` maps: it is then given a new header
// where that is enough, and else replaced. `upload` may be NULL otherwise.
Bundle *bundle_write(const Bundle *bundle, Lineage lineage, int directory, Draft *draft,
                     const Source *upload, Error *error);
