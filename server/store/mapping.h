// Files as memory that tensors can borrow. Thread-safe.
//
// Another program may write into a mapped file at any time. So what is made from one counts only if
// mappings_check passes afterwards: a write changes the file's time before it changes its bytes.
#pragma once

#include <sys/stat.h>

#include "proto/array.h"

// Tells whether a file is still the one that was read or written.
typedef struct {
    uint64_t inode, bytes, modified_ns;
} Stamp;
Stamp stamp_of(const struct stat *status);
bool stamp_equal(Stamp a, Stamp b);

// What a file that exists in memory only is charged, until its last mapping has gone.
typedef struct Pages Pages;

// NULL when memory is short.
Pages *pages_create(void);
bool pages_charge(Pages *pages, size_t file_size, Error *error);
void pages_release(Pages *pages); // accepts NULL

// The tensors of a smaller file are copied: a process may have only some 65,000 mappings.
enum { LEAST_MAPPED_FILE = 256 << 10 };

// Maps a whole file, read-only and shared. `pages` is NULL for one on disk. The descriptor may be
// closed at once.
bool mapping_open(int descriptor, Pages *pages, Source *source, Stamp *stamp, Error *error);

// Accepts a zeroed source. The memory stays for as long as a tensor borrows it.
void mapping_close(Source *source);

// From now on the file must stay as it is at `stamp`. Takes over its descriptor, which may be -1.
void mapping_watch(const Source *source, int descriptor, Stamp stamp);

// `on_change` is called, on any thread, when a check first finds a file changed. It may be NULL.
void mapping_observe(void (*on_change)(void *context), void *context);

// The files that something was or will be made from. Start from a zeroed set.
typedef struct Mapping Mapping;
typedef struct {
    Mapping **all;
    unsigned count;
    bool failed; // for want of memory, which mappings_check reports
} Mappings;

// The first passes over a source that is no mapping of a file on disk.
void mappings_add(Mappings *mappings, const Source *source);
void mappings_add_all(Mappings *mappings, const Mappings *more);
void mappings_clear(Mappings *mappings);

// Fails with ERROR_DAMAGED if one has been written into, or could not be read.
bool mappings_check(const Mappings *mappings, Error *error);
bool mapping_check(const Source *source, Error *error);

// The microseconds that this takes, for files that are checked by reading them.
double mappings_cost(const Mappings *mappings);

// The same check without reading any. It may miss a change, but never makes one up.
bool mappings_seem_intact(const Mappings *mappings);
