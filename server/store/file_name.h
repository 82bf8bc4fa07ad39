// The names of tensors and models, and what their files are called.
#pragma once

#include "server/store/checksum.h"

enum { MAX_NAME_LENGTH = 128 };

// A tensor and a model may have the same name.
typedef enum { TENSOR_NAMES, MODEL_NAMES, NAME_SPACE_COUNT } NameSpace;

// A name has one base file: of two, the earlier kind counts. Files of rows follow a base.
typedef enum {
    BASE_TENSORS,
    BASE_NPY, // only ever placed by hand
    BASE_NPZ, // likewise
    BASE_STEPS,
    BASE_MODEL_FILES,
    BASE_ONNX, // likewise
    ONNX_DATA, // the external data of that one, as PyTorch names it
    APPENDED_ROWS,
} FileKind;

typedef struct {
    char text[MAX_NAME_LENGTH + 48];
} FileName;

bool store_check_name(const char *name, Error *error);

FileName base_file_name(const char *name, FileKind kind);

// Appends are counted from 1 in each generation of a name. A file is called after its last one.
FileName rows_file_name(const char *name, uint64_t generation, size_t last_append);

NameSpace file_kind_space(FileKind kind);

// What a file's name says.
typedef struct {
    const char *file; // it starts with the name, which may not be a valid one
    size_t name_length;
    FileKind kind;
    uint64_t generation; // of rows
    size_t last_append;  // likewise
} FileRole;

// False for a file that is none of gemmd's business.
bool file_name_read(const char *file, FileRole *role);
