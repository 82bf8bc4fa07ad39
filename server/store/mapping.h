// Files as memory that tensors can borrow.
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

// Maps a whole file, read-only and shared. `pages` is NULL for one on disk. The descriptor may be
// closed at once.
bool mapping_open(int descriptor, Pages *pages, Source *source, Stamp *stamp, Error *error);

// Accepts a zeroed source. The memory stays for as long as a tensor borrows it.
void mapping_close(Source *source);
