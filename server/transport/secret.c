// Reads to the end of the stream, so that a pipe serves as well as a file.
#include "server/transport/secret.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_BYTES = 1 << 20 };

// This and the next return what is wrong with the file, or NULL.
static const char *read_bytes(const char *path, char *bytes, size_t *size) {
    FILE *file = fopen(path, "re");
    if (!file)
        return strerror(errno);
    setvbuf(file, NULL, _IONBF, 0); // leaves no copy behind
    *size = fread(bytes, 1, MAX_BYTES + 1, file);
    const char *trouble = ferror(file) ? strerror(errno) : NULL;
    fclose(file);
    return *size > MAX_BYTES ? "it is larger than 1 MiB" : trouble;
}

// Windows PowerShell writes UTF-16.
static const char *make_text(char *bytes, size_t size) {
    bool wide = memcmp(bytes, "\xFF\xFE", 2) == 0 || memcmp(bytes, "\xFE\xFF", 2) == 0;
    size_t mark = wide ? 2 : memcmp(bytes, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0, length = 0;
    for (size_t i = mark; i < size; i++)
        if (bytes[i] || !wide)
            bytes[length++] = bytes[i];
    explicit_bzero(bytes + length, size - length);
    if (strlen(bytes) < length)
        return "it is binary, but must be text (PEM, for TLS)";
    return length == 0 ? "it is empty" : NULL;
}

char *secret_read(const char *path, const char *flag, Error *error) {
    char *bytes = calloc(MAX_BYTES + 1, 1);
    if (!bytes) {
        error_set_out_of_memory(error);
        return NULL;
    }
    size_t size = 0;
    const char *trouble = read_bytes(path, bytes, &size);
    if (!trouble)
        trouble = make_text(bytes, size);
    if (!trouble)
        return bytes;
    error_set(error, ERROR_INVALID_VALUE, flag, "cannot use %.200s as %s: %s%s", path, flag,
              trouble,
              access(path, R_OK) == 0 ? "" : "; give the path of a file that this user can read");
    explicit_bzero(bytes, size);
    free(bytes);
    return NULL;
}

bool secret_can_be_reread(const char *path) {
    struct stat file;
    return path && (stat(path, &file) != 0 || !S_ISFIFO(file.st_mode));
}

void secret_free(char *text) {
    if (text)
        explicit_bzero(text, strlen(text));
    free(text);
}
