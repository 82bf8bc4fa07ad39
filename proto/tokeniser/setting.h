// Typed access to the JSON of a model's files, with errors that name the setting at fault.
#pragma once

#include <jansson.h>

#include "compute/base/error.h"
#include "proto/array.h"
#include "proto/tokeniser/chars.h"

typedef struct {
    json_t *json; // NULL if absent or null
    const char *file;
    FieldPath path;
    Error *error;
} Setting;

// The caller releases `root->json`, which is an object, and an empty one if the file is absent.
bool setting_parse(const char *file, Source text, Setting *root, Error *error);

// The same for a file that may hold a list.
bool setting_parse_any(const char *file, Source text, Setting *root, Error *error);

Setting setting_member(const Setting *object, const char *name);
Setting setting_element(const Setting *list, size_t index);

// Fills the error. The message goes on from the file and the path, as in "must be a list".
void setting_report(const Setting *setting, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
#define setting_fail(...) (setting_report(__VA_ARGS__), false)

// Requires an object, and refuses any member but "type" and those of `known`, a list with spaces.
bool setting_check_members(const Setting *object, const char *known);
bool setting_check_list(const Setting *list);

// Finds a string in a table whose rows each begin with their name.
bool setting_read_row(const Setting *name, const void *rows, size_t count, size_t row_size,
                      size_t *index);
#define setting_choose(name, table, index)                                                         \
    setting_read_row(name, table, sizeof(table) / sizeof *(table), sizeof *(table), index)

// These leave `result` as it is if the member is absent, or `name` is NULL. A size is at least 1.
bool setting_read_flag(const Setting *object, const char *name, bool *result);
bool setting_read_size(const Setting *object, const char *name, uint32_t *result);
bool setting_read_positive(const Setting *object, const char *name, double *result);

// These require their value.
bool setting_read_number(const Setting *setting, uint32_t highest, uint32_t *result);
bool setting_read_text(const Setting *setting, Source *result);
bool setting_read_chars(const Setting *setting, Chars *result);
bool setting_read_char(const Setting *setting, uint32_t *result);

bool setting_equals(const Setting *setting, const char *text);
