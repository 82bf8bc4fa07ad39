// Reads settings, and says which one is wrong.
#include "proto/tokeniser/setting.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "proto/json/loader.h"
#include "proto/json/scan.h"
#include "proto/text/utf8.h"

bool setting_parse_any(const char *file, Source text, Setting *root, Error *error) {
    Scanner scanner = {.at = text.bytes ? text.bytes : "{}"};
    scanner.end = scanner.at + (text.bytes ? text.size : 2);
    scan_take(&scanner, BYTE_ORDER_MARK);
    // "No limit" is written as an integer of 31 digits.
    json_error_t found;
    json_t *json = loader_parse(scanner.at, scanner.end - scanner.at,
                                JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &found);
    *root = (Setting){.json = json, .file = file, .error = error};
    if (!json && loader_ran_short(&found))
        return fail_out_of_memory(error);
    return json || setting_fail(root, "is damaged: %s", found.text);
}

bool setting_parse(const char *file, Source text, Setting *root, Error *error) {
    return setting_parse_any(file, text, root, error) &&
           (json_is_object(root->json) || setting_fail(root, "must hold an object"));
}

static Setting child_of(const Setting *parent, json_t *json, FieldPath path) {
    return (Setting){json_is_null(json) ? NULL : json, parent->file, path, parent->error};
}

Setting setting_member(const Setting *object, const char *name) {
    return child_of(object, json_object_get(object->json, name),
                    field_path(object->path.text, name ? name : ""));
}

Setting setting_element(const Setting *list, size_t index) {
    FieldPath path;
    snprintf(path.text, sizeof path.text, "%.70s[%zu]", list->path.text, index);
    return child_of(list, json_array_get(list->json, index), path);
}

void setting_report(const Setting *setting, const char *format, ...) {
    char problem[MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem, sizeof problem, format, arguments);
    va_end(arguments);
    error_set(setting->error, ERROR_INVALID_DATA, NULL, "%s%s%s %s", setting->file,
              setting->path.text[0] ? ": " : "", setting->path.text, problem);
}

static bool is_listed(const char *list, const char *name) {
    for (size_t length; *list; list += length + (list[length] == ' ')) {
        length = strcspn(list, " ");
        if (length == strlen(name) && memcmp(list, name, length) == 0)
            return true;
    }
    return false;
}

bool setting_check_members(const Setting *object, const char *known) {
    if (!json_is_object(object->json))
        return setting_fail(object, "must be an object");
    const char *name;
    json_t *value;
    json_object_foreach(object->json, name, value) {
        if (strcmp(name, "type") == 0 || is_listed(known, name))
            continue;
        Setting member = setting_member(object, name);
        return setting_fail(&member, "is not supported");
    }
    return true;
}

bool setting_check_list(const Setting *list) {
    return json_is_array(list->json) || setting_fail(list, "must be a list");
}

bool setting_read_row(const Setting *name, const void *rows, size_t count, size_t row_size,
                      size_t *index) {
    Source text;
    if (!setting_read_text(name, &text))
        return false;
    for (*index = 0; *index < count; ++*index)
        if (setting_equals(name, *(const char *const *)((const char *)rows + *index * row_size)))
            return true;
    return setting_fail(name, "is \"%s\", which is not supported", text.bytes);
}

bool setting_read_flag(const Setting *object, const char *name, bool *result) {
    Setting flag = setting_member(object, name);
    if (json_is_boolean(flag.json))
        *result = json_is_true(flag.json);
    else if (flag.json)
        return setting_fail(&flag, "must be true or false");
    return true;
}

bool setting_read_size(const Setting *object, const char *name, uint32_t *result) {
    Setting size = setting_member(object, name);
    return !size.json || (setting_read_number(&size, INT32_MAX, result) && *result > 0) ||
           setting_fail(&size, "must be a whole number from 1 to %d", INT32_MAX);
}

bool setting_read_positive(const Setting *object, const char *name, double *result) {
    Setting number = setting_member(object, name);
    if (number.json)
        *result = json_number_value(number.json);
    return !number.json || *result > 0 || setting_fail(&number, "must be a number above 0");
}

bool setting_read_number(const Setting *setting, uint32_t highest, uint32_t *result) {
    double number = json_is_number(setting->json) ? json_number_value(setting->json) : -1;
    if (number < 0 || number > highest || number != (uint32_t)number)
        return setting_fail(setting, "must be a whole number from 0 to %u", highest);
    *result = number;
    return true;
}

bool setting_read_text(const Setting *setting, Source *result) {
    *result = (Source){.bytes = json_string_value(setting->json),
                       .size = json_string_length(setting->json)};
    return result->bytes || setting_fail(setting, "must be a string");
}

bool setting_read_chars(const Setting *setting, Chars *result) {
    Source text;
    if (!setting_read_text(setting, &text))
        return false;
    chars_decode(result, text.bytes, 0, text.size);
    return !result->failed || fail_out_of_memory(setting->error);
}

bool setting_read_char(const Setting *setting, uint32_t *result) {
    Source text;
    return setting_read_text(setting, &text) &&
           ((text.size && utf8_read(text.bytes, text.size, result) == text.size) ||
            setting_fail(setting, "must be one character"));
}

bool setting_equals(const Setting *setting, const char *text) {
    return json_is_string(setting->json) && strcmp(json_string_value(setting->json), text) == 0;
}
