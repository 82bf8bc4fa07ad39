// Keeps the process alive when a mapped file is cut short or its disk fails. Thread-safe.
//
// Reading such a page raises SIGBUS. In a guarded range, all pages then become zeros, and a flag
// tells the owner that nothing which was read from them may be used.
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <sys/queue.h>

// Start from a zeroed one. It must not move while it guards.
typedef struct FilePages {
    void *start;
    size_t size;
    atomic_bool *lost;
    LIST_ENTRY(FilePages) link;
} FilePages;

// For a read-only mapping.
void file_pages_guard(FilePages *pages, void *start, size_t size, atomic_bool *lost);

// For a second mapping of the pages at `original`. It shares their flag, if they are guarded.
void file_pages_guard_alias(FilePages *pages, void *start, size_t size, const void *original);

// Call it before unmapping. Accepts one that guards nothing.
void file_pages_forget(FilePages *pages);
