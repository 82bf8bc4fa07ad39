// Finds the name that someone meant to write, and lists those there are.
#pragma once

#include <stddef.h>

#include "compute/base/error.h"

// Of the names that are not NULL, the one that `text` is most likely a slip for. NULL if none is
// near: a far-fetched hint would send the reader the wrong way.
const char *nearest_name(const char *text, const char *const *names, size_t count);

// "a, b, c", of the names that are not NULL.
typedef struct {
    char text[MESSAGE_SIZE];
} NameList;
NameList list_names(const char *const *names, size_t count);

// `the nearest is "a" (of a, b, c)`, or `use one of a, b, c` if `nearest` is NULL.
NameList advise_on_names(const char *nearest, const char *const *names, size_t count);
