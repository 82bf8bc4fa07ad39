// Typed access to the values of a document, with errors that name the value at fault.
#pragma once

#include "proto/json/document.h"
#include "proto/v1/request.h"

typedef struct Bindings Bindings;

// What all readers of one body share.
typedef struct {
    Document document;
    const Catalog *catalog;
    Source tail;         // of a binary body
    size_t *tail_copied; // bytes so far; needed only with a tail
    Bindings *bindings;  // of a model; else NULL
    Error *error;
} JsonReader;

// A value and the way to it. The path is spelled out only when an error needs it.
typedef struct Field {
    const JsonReader *reader;
    const struct Field *parent; // NULL for the body itself
    const char *name;
    json_t *value; // NULL if absent or null
} Field;

// The body itself, whose name is "".
Field field_root(const JsonReader *reader);
Field field_member(const Field *object, const char *name);
FieldPath field_spell(const Field *field);

// Fills the reader's error. The message goes on from the field's path, as in "must be a number".
void field_report(const Field *field, ErrorCode code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
#define field_fail(...) (field_report(__VA_ARGS__), false)

// Reports "must be `expected`, not" what it is.
void field_report_type(const Field *field, const char *expected);
#define field_fail_type(field, expected) (field_report_type(field, expected), false)

const Span *field_span(const Field *field);

// field_member, for one that must be there.
bool field_require(const Field *object, const char *name, Field *member);

// Whether it is a list that holds objects, or an empty one. json_array_size tells how many.
bool field_is_list_of_objects(const Field *field);

// Refuses a shape, read from `field`, whose size would overflow.
bool field_check_addressable(const Field *field, const Shape *shape);

// These leave `result` as it is if the field is absent.
bool field_read_bool(const Field *field, bool *result);
bool field_read_integer(const Field *field, int64_t lowest, int64_t highest, int64_t *result);
bool field_read_string(const Field *field, const char **result); // lives as long as the document
bool field_read_choice(const Field *field, const char *const *names, size_t count, int *result);
bool field_read_dtype(const Field *field, DType *result);
bool field_read_shape(const Field *field, Shape *result);
bool field_read_open_shape(const Field *field, Shape *result); // -1 becomes SIZE_MAX
