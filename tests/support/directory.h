// Makes and clears away a test's temporary directory. A failure fails the test.
#pragma once

#include "tests/support/suite.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

// Its path, valid until the next call.
static inline const char *make_directory(void) {
    static char path[32];
    snprintf(path, sizeof path, "/tmp/gemmd-test-XXXXXX");
    ck_assert_ptr_nonnull(mkdtemp(path));
    return path;
}

static inline int remove_visited(const char *path, const struct stat *status, int kind,
                                 struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

// With all that it holds.
static inline void remove_directory(const char *path) {
    ck_assert_int_eq(nftw(path, remove_visited, 8, FTW_DEPTH | FTW_PHYS), 0);
}
