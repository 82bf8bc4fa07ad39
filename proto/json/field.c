// Reads single settings out of a document.
#include "proto/json/field.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "compute/base/checked.h"
#include "proto/text/decimal.h"
#include "proto/text/nearest.h"

// Of a client's text, as much as is quoted.
enum { QUOTED_LENGTH = 40 };

Field field_root(const JsonReader *reader) {
    return (Field){reader, NULL, "", reader->document.root};
}

Field field_member(const Field *object, const char *name) {
    json_t *value = json_object_get(object->value, name);
    return (Field){object->reader, object, name, json_is_null(value) ? NULL : value};
}

FieldPath field_spell(const Field *field) {
    return field->parent ? field_path(field_spell(field->parent).text, field->name)
                         : (FieldPath){""};
}

void field_report(const Field *field, ErrorCode code, const char *format, ...) {
    char rest[MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(rest, sizeof rest, format, arguments);
    va_end(arguments);
    FieldPath path = field_spell(field);
    error_set(field->reader->error, code, path.text, "%s %s",
              field->parent ? path.text : "the body", rest);
}

const Span *field_span(const Field *field) {
    return document_span(&field->reader->document, field->value);
}

void field_report_type(const Field *field, const char *expected) {
    static const char *const TYPES[] = {
        [JSON_OBJECT] = "an object", [JSON_ARRAY] = "an array that holds objects",
        [JSON_TRUE] = "true",        [JSON_FALSE] = "false",
        [JSON_NULL] = "null",
    };
    const Span *span = field_span(field);
    if (span)
        field_report(field, ERROR_INVALID_VALUE, "must be %s, not %.*s", expected,
                     (int)size_min(span->end - span->start, QUOTED_LENGTH), span->start);
    else if (json_is_string(field->value))
        field_report(field, ERROR_INVALID_VALUE, "must be %s, not the string \"%.*s\"", expected,
                     QUOTED_LENGTH, json_string_value(field->value));
    else
        field_report(field, ERROR_INVALID_VALUE, "must be %s, not %s", expected,
                     TYPES[field->value ? json_typeof(field->value) : JSON_NULL]);
}

bool field_require(const Field *object, const char *name, Field *member) {
    *member = field_member(object, name);
    return member->value || field_fail(member, ERROR_MISSING_FIELD, "is required");
}

// An empty list holds no object, so it was lifted.
bool field_is_list_of_objects(const Field *field) {
    const Span *span = field_span(field);
    return span ? span->kind == SPAN_ARRAY && span->shape.dims[0] == 0
                : json_is_array(field->value);
}

bool field_check_addressable(const Field *field, const Shape *shape) {
    return shape_is_addressable(shape) ||
           field_fail(field, ERROR_INVALID_VALUE, "is %s, which is more than any memory can hold",
                      shape_text(shape).text);
}

bool field_read_bool(const Field *field, bool *result) {
    if (!field->value)
        return true;
    *result = json_is_true(field->value);
    return json_is_boolean(field->value) || field_fail_type(field, "true or false");
}

// Moves past an integer, if the scanner is at one.
static bool take_integer(Scanner *scanner, int64_t *result) {
    scan_peek(scanner);
    if (!decimal_skip(scanner->at, scanner->end))
        return false;
    Decimal decimal = decimal_read(scanner->at, scanner->end);
    scanner->at = decimal.end;
    return decimal_to_integer(&decimal, DTYPE_INT64, (uint64_t *)result);
}

bool field_read_integer(const Field *field, int64_t lowest, int64_t highest, int64_t *result) {
    if (!field->value)
        return true;
    const Span *span = field_span(field);
    if (span && span->kind == SPAN_SCALAR &&
        take_integer(&(Scanner){.at = span->start, .end = span->end}, result) &&
        *result >= lowest && *result <= highest)
        return true;
    char expected[3 * DECIMAL_SIZE];
    snprintf(expected, sizeof expected, "a whole number from %" PRId64 " to %" PRId64, lowest,
             highest);
    return field_fail_type(field, expected);
}

bool field_read_string(const Field *field, const char **result) {
    if (!field->value)
        return true;
    *result = json_string_value(field->value);
    return *result || field_fail_type(field, "a string");
}

static bool refuse_choice(const Field *field, const char *nearest, const char *const *names,
                          size_t count) {
    return field_fail(field, ERROR_INVALID_VALUE, "is \"%.*s\", which is unknown; %s",
                      QUOTED_LENGTH, json_string_value(field->value),
                      advise_on_names(nearest, names, count).text);
}

bool field_read_choice(const Field *field, const char *const *names, size_t count, int *result) {
    const char *text = NULL;
    if (!field_read_string(field, &text))
        return false;
    for (size_t i = 0; text && i < count; i++) {
        if (strcmp(text, names[i]) == 0) {
            *result = (int)i;
            return true;
        }
    }
    return !text || refuse_choice(field, nearest_name(text, names, count), names, count);
}

bool field_read_dtype(const Field *field, DType *result) {
    const char *text = NULL;
    if (!field_read_string(field, &text))
        return false;
    if (!text || (*result = dtype_parse(text)) != DTYPE_NONE)
        return true;
    if (strcmp(text, "float") == 0 || strcmp(text, "int") == 0)
        return field_fail(
            field, ERROR_INVALID_VALUE,
            "is \"%s\", which has 64 bits in numpy and 32 in PyTorch; write %s32 or %s64", text,
            text, text);
    if (*text && strchr("<>|", *text))
        return field_fail(field, ERROR_INVALID_VALUE,
                          "is \"%.*s\", which is numpy's short code; send x.dtype.name",
                          QUOTED_LENGTH, text);
    // A slip for "float16" is far from "fp16", so numpy's names follow ours.
    const char *names[2 * DTYPE_COUNT] = {0};
    for (int dtype = DTYPE_NONE + 1; dtype < DTYPE_COUNT; dtype++) {
        names[dtype] = dtype_name(dtype);
        names[DTYPE_COUNT + dtype] = DTYPES[dtype].numpy;
    }
    const char *nearest = nearest_name(text, names, COUNT_OF(names));
    return refuse_choice(field, nearest ? dtype_name(dtype_parse(nearest)) : NULL, names,
                         DTYPE_COUNT);
}

static bool read_sizes(const Field *field, int64_t lowest, const char *expected, Shape *result) {
    if (!field->value)
        return true;
    const Span *span = field_span(field);
    if (!span || span->kind != SPAN_ARRAY || span->shape.rank != 1)
        return field_fail_type(field, expected);
    if (span->shape.dims[0] > MAX_RANK)
        return field_fail(field, ERROR_INVALID_VALUE, "has %zu dimensions, and the most is %d",
                          span->shape.dims[0], MAX_RANK);
    *result = (Shape){.rank = (int)span->shape.dims[0]};
    Scanner scanner = {.at = span->start, .end = span->end};
    for (int axis = 0; axis < result->rank; axis++) {
        scan_peek(&scanner);
        scanner.at++; // the bracket or a comma
        int64_t size;
        if (!take_integer(&scanner, &size) || size < lowest)
            return field_fail_type(field, expected);
        result->dims[axis] = size;
    }
    return true;
}

bool field_read_shape(const Field *field, Shape *result) {
    return read_sizes(field, 0, "a list of whole numbers, none negative", result);
}

bool field_read_open_shape(const Field *field, Shape *result) {
    return read_sizes(field, -1, "a list of sizes, with -1 for any size", result);
}
