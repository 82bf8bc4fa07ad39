// Finds the name that someone meant to write.
#pragma once

#include <stddef.h>

// Of the names that are not NULL, the one that `text` is most likely a slip for.
const char *nearest_name(const char *text, const char *const *names, size_t count);
