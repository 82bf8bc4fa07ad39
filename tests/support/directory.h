// Clears away a test's temporary directory.
#pragma once

#include <ftw.h>
#include <stdbool.h>
#include <stdio.h>

static inline int remove_visited(const char *path, const struct stat *status, int kind,
                                 struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

// With all that it holds.
static inline bool remove_directory(const char *path) {
    return nftw(path, remove_visited, 8, FTW_DEPTH | FTW_PHYS) == 0;
}
