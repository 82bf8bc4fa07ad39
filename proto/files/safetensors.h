// Plain .safetensors files. For quantised and 4- or 2-bit tensors too, see archive.h.
// Any thread; no shared state.
#pragma once

#include "proto/array.h"
#include "proto/files/skipped.h"

// The bytes of a header, its entries, and its JSON values at any depth. jansson takes up to 300
// bytes for a value that is written in 3, so the bytes alone would not bound its memory.
enum {
    MAX_SAFETENSORS_HEADER = 4 << 20,
    MAX_SAFETENSORS_ENTRIES = 30000,
    MAX_SAFETENSORS_VALUES = 300000,
};

typedef struct {
    const char *name; // any UTF-8
    Array array;      // its offset counts from the start of the file
    bool is_skipped;  // only while a file is read; its array is then its bytes
} Entry;

// A pair of __metadata__.
typedef struct {
    const char *key, *value;
} Note;

typedef struct {
    Entry *entries; // sorted by name, as strcmp does
    size_t entry_count;
    Note *notes;
    size_t note_count;
    Skipped skipped;       // not among the entries
    struct json_t *header; // holds the strings
} Safetensors;

// Describes a whole file without touching its data. Nothing in the result points into the file.
// Call safetensors_clear whether or not this succeeds.
bool safetensors_read(const Source *file, Safetensors *contents, Error *error);

// NULL if there is none.
const Entry *safetensors_find(const Safetensors *contents, const char *name);

void safetensors_clear(Safetensors *contents);

// Appends a header of a multiple of 64 bytes. The entries' data must follow in the order given and
// without gaps, which the format forbids; their offsets are not read. Fails on a name that stands
// twice, a dtype that the format lacks, or a header past the limits above.
bool safetensors_write_header(Buffer *out, const Entry *entries, size_t entry_count,
                              const Note *notes, size_t note_count, Error *error);

// False unless the value is a list of at most MAX_RANK sizes.
bool safetensors_read_sizes(const struct json_t *list, Shape *sizes);
