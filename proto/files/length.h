// The lengths that files state, and what to say when a file has another.
#pragma once

#include <string.h>

#include "proto/array.h"

// A little-endian number of up to 8 bytes that lies within the file.
static inline size_t length_read(const Source *file, size_t offset, size_t width) {
    uint64_t length = 0;
    memcpy(&length, file->bytes + offset, width);
    return length;
}

// `what` is the subject of "needs".
static inline bool length_reaches(const Source *file, size_t needed, const char *what,
                                  Error *error) {
    return file->size >= needed ||
           fail(error, ERROR_INVALID_DATA, NULL,
                "the file is truncated: it has %zu bytes, but %s needs %zu; download or copy it "
                "again, and send it as it is, as `curl -T FILE` does",
                file->size, what, needed);
}

static inline bool length_equals(const Source *file, size_t expected, Error *error) {
    return length_reaches(file, expected, "what its header describes", error) &&
           (file->size == expected ||
            fail(error, ERROR_INVALID_DATA, NULL,
                 "the file has %zu bytes, but its header describes only %zu; something was "
                 "appended to it, so save it anew",
                 file->size, expected));
}
