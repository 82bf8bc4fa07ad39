// Spells and reads the names of files.
#include "server/store/file_name.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const SUFFIXES[APPENDED_ROWS] = {
    [BASE_TENSORS] = ".safetensors",
    [BASE_NPY] = ".npy",
    [BASE_NPZ] = ".npz",
    [BASE_STEPS] = ".model.json",
    [BASE_MODEL_FILES] = ".model.files",
    [BASE_ONNX] = ".onnx",
    [ONNX_DATA] = ".onnx.data",
};

enum { APPEND_DIGITS = 12, ROWS_MARK_LENGTH = 1 + HEX_DIGITS + 1 + APPEND_DIGITS };

bool store_check_name(const char *name, Error *error) {
    size_t length = 0;
    while (isalnum((unsigned char)name[length]) ||
           (length > 0 && name[length] && strchr("._-", name[length])))
        length++;
    if (length > 0 && length <= MAX_NAME_LENGTH && !name[length])
        return true;
    return fail(error, ERROR_INVALID_VALUE, "name",
                "\"%.140s\" cannot be a name: use up to %d letters, digits, dots, underscores and "
                "hyphens, starting with a letter or digit",
                name, MAX_NAME_LENGTH);
}

FileName base_file_name(const char *name, FileKind kind) {
    FileName file;
    snprintf(file.text, sizeof file.text, "%s%s", name, SUFFIXES[kind]);
    return file;
}

FileName rows_file_name(const char *name, uint64_t generation, size_t last_append) {
    FileName file;
    snprintf(file.text, sizeof file.text, "%s@%s@%0*zu%s", name, hex_text(generation).text,
             APPEND_DIGITS, last_append, SUFFIXES[BASE_TENSORS]);
    return file;
}

NameSpace file_kind_space(FileKind kind) {
    return kind >= BASE_STEPS && kind <= ONNX_DATA ? MODEL_NAMES : TENSOR_NAMES;
}

static void read_rows_mark(FileRole *role) {
    if (role->name_length <= ROWS_MARK_LENGTH)
        return;
    const char *mark = role->file + role->name_length - ROWS_MARK_LENGTH;
    const char *number = mark + ROWS_MARK_LENGTH - APPEND_DIGITS;
    if (*mark != '@' || number[-1] != '@' || strspn(number, "0123456789") != APPEND_DIGITS ||
        !hex_read(mark + 1, &role->generation))
        return;
    role->kind = APPENDED_ROWS;
    role->name_length -= ROWS_MARK_LENGTH;
    role->last_append = strtoull(number, NULL, 10);
}

bool file_name_read(const char *file, FileRole *role) {
    size_t length = strlen(file);
    for (FileKind kind = 0; *file != '.' && kind < APPENDED_ROWS; kind++) {
        size_t suffix = strlen(SUFFIXES[kind]);
        if (length <= suffix || strcmp(file + length - suffix, SUFFIXES[kind]) != 0)
            continue;
        *role = (FileRole){file, length - suffix, .kind = kind};
        if (kind == BASE_TENSORS)
            read_rows_mark(role);
        return true;
    }
    return false;
}
