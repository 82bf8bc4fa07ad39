// Fills errors and names their codes.
#include "compute/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "compute/base/budget.h"
#include "compute/base/checked.h"

static const char *const CODE_NAMES[ERROR_CODE_COUNT] = {
    [ERROR_NONE] = "none",
    [ERROR_BAD_REQUEST] = "bad_request",
    [ERROR_INVALID_JSON] = "invalid_json",
    [ERROR_UNKNOWN_FIELD] = "unknown_field",
    [ERROR_MISSING_FIELD] = "missing_field",
    [ERROR_INVALID_VALUE] = "invalid_value",
    [ERROR_INVALID_DATA] = "invalid_data",
    [ERROR_SHAPE_MISMATCH] = "shape_mismatch",
    [ERROR_DEVICE_UNAVAILABLE] = "device_unavailable",
    [ERROR_UNAUTHORIZED] = "unauthorized",
    [ERROR_FORBIDDEN] = "forbidden",
    [ERROR_FOREIGN_ORIGIN] = "foreign_origin",
    [ERROR_READ_ONLY] = "read_only",
    [ERROR_NOT_FOUND] = "not_found",
    [ERROR_METHOD_NOT_ALLOWED] = "method_not_allowed",
    [ERROR_NOT_ACCEPTABLE] = "not_acceptable",
    [ERROR_UPLOAD_TIMEOUT] = "upload_timeout",
    [ERROR_IN_USE] = "in_use",
    [ERROR_PRECONDITION_FAILED] = "precondition_failed",
    [ERROR_TOO_LARGE] = "too_large",
    [ERROR_QUEUE_FULL] = "queue_full",
    [ERROR_LOADING] = "loading",
    [ERROR_DAMAGED] = "damaged",
    [ERROR_DATABASE_UNAVAILABLE] = "database_unavailable",
    [ERROR_STOPPING] = "stopping",
    [ERROR_OUT_OF_MEMORY] = "out_of_memory",
    [ERROR_DEADLINE_EXCEEDED] = "deadline_exceeded",
    [ERROR_NO_ROOM] = "no_room",
    [ERROR_INTERNAL] = "internal",
};

const char *error_code_name(ErrorCode code) {
    return CODE_NAMES[code];
}

static void append(char text[FIELD_SIZE], const char *more) {
    size_t used = strlen(text), added = strnlen(more, FIELD_SIZE - 1 - used);
    memcpy(text + used, more, added);
    text[used + added] = '\0';
}

// Built without printf: paths are made for every field of every request, faulty or not.
FieldPath field_path(const char *parent, const char *child) {
    FieldPath path;
    path.text[0] = '\0';
    append(path.text, parent);
    if (*parent && *child)
        append(path.text, ".");
    append(path.text, child);
    return path;
}

void error_set(Error *error, ErrorCode code, const char *field, const char *format, ...) {
    // Filled aside, so that the arguments may quote the error they replace.
    Error filled = {.code = code};
    append(filled.field, field ? field : "");
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(filled.message, sizeof filled.message, format, arguments);
    va_end(arguments);
    *error = filled;
}

// The field at fault when a request can never fit.
static const char MEMORY_FLAG[] = "--max-memory";

void error_set_out_of_memory(Error *error) {
    Shortfall shortfall = budget_take_shortfall();
    if (shortfall.for_ever)
        error_set(
            error, ERROR_TOO_LARGE, MEMORY_FLAG,
            "this needs at least %zu bytes of memory, and one request can have %zu of the %zu "
            "in all; ask for less at a time, or raise --max-memory",
            size_add(shortfall.used, shortfall.wanted), shortfall.allowed, budget_limit());
    else if (shortfall.wanted)
        error_set(
            error, ERROR_OUT_OF_MEMORY, NULL,
            "this needs %zu more bytes of memory, but %zu are in use and it may fill only %zu "
            "of the %zu in all; try again, or raise --max-memory",
            shortfall.wanted, shortfall.used, shortfall.allowed, budget_limit());
    else
        error_set(error, ERROR_OUT_OF_MEMORY, NULL,
                  "there is not enough free memory now; try again, or check --max-memory");
}

bool error_is_shortage(const Error *error) {
    return error->code == ERROR_OUT_OF_MEMORY ||
           (error->code == ERROR_TOO_LARGE && strcmp(error->field, MEMORY_FLAG) == 0);
}

void error_blame_storage(Error *error) {
    if (error_is_shortage(error))
        error_set(error, ERROR_NO_ROOM, NULL, "%.*s; delete something, or raise --max-memory",
                  (int)strcspn(error->message, ";"), error->message);
}
