// Failure as data: a fixed code, the field at fault and a sentence for people.
#pragma once

#include <stdbool.h>

typedef enum {
    ERROR_NONE,
    ERROR_BAD_REQUEST, // wrong as HTTP, before any field is read
    ERROR_INVALID_JSON,
    ERROR_UNKNOWN_FIELD,
    ERROR_MISSING_FIELD,
    ERROR_INVALID_VALUE,
    ERROR_INVALID_DATA, // a tensor's payload or a file
    ERROR_SHAPE_MISMATCH,
    ERROR_DEVICE_UNAVAILABLE,
    ERROR_UNAUTHORIZED,
    ERROR_FORBIDDEN,
    ERROR_FOREIGN_ORIGIN,
    ERROR_READ_ONLY,
    ERROR_NOT_FOUND,
    ERROR_METHOD_NOT_ALLOWED,
    ERROR_NOT_ACCEPTABLE,
    ERROR_UPLOAD_TIMEOUT,
    ERROR_IN_USE,
    ERROR_PRECONDITION_FAILED,
    ERROR_TOO_LARGE,
    ERROR_QUEUE_FULL,
    ERROR_LOADING,
    ERROR_DAMAGED,
    ERROR_DATABASE_UNAVAILABLE,
    ERROR_STOPPING,
    ERROR_OUT_OF_MEMORY,
    ERROR_DEADLINE_EXCEEDED,
    ERROR_NO_ROOM,
    ERROR_INTERNAL,
    ERROR_CODE_COUNT
} ErrorCode;

enum { FIELD_SIZE = 96, MESSAGE_SIZE = 400 };

// Both texts may quote a client and may be cut mid-character: whoever writes them out escapes them.
typedef struct {
    ErrorCode code;
    char field[FIELD_SIZE]; // a path such as "steps[1].b.scale", or empty
    char message[MESSAGE_SIZE];
} Error;

// Fills `error`. `field` may be NULL.
void error_set(Error *error, ErrorCode code, const char *field, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

// Call it on the thread whose allocation failed. The code is ERROR_TOO_LARGE if the request could
// not fit even with the budget to itself.
void error_set_out_of_memory(Error *error);

bool error_is_shortage(const Error *error);

// For a request that stores something: want of memory becomes ERROR_NO_ROOM, and all else stays.
void error_blame_storage(Error *error);

// The same, but false, for `return fail(...)`. Macros, so that analysers see the value.
#define fail(...) (error_set(__VA_ARGS__), false)
#define fail_out_of_memory(error) (error_set_out_of_memory(error), false)

// The code as clients see it, such as "shape_mismatch".
const char *error_code_name(ErrorCode code);

// "parent.child", or "child" when the parent is empty. Returned by value, to be used in place.
typedef struct {
    char text[FIELD_SIZE];
} FieldPath;
FieldPath field_path(const char *parent, const char *child);
