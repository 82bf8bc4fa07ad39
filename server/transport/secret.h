// The text of a file that holds keys or certificates.
#pragma once

#include "compute/base/error.h"

// Without a byte order mark, and narrowed if it is ASCII in UTF-16. NULL on failure, and for an
// empty file. `flag` is the setting that named the file.
char *secret_read(const char *path, const char *flag, Error *error);

// False for NULL, and for a pipe, which gives its text only once.
bool secret_can_be_reread(const char *path);

// Wipes and frees. Accepts NULL.
void secret_free(char *text);
