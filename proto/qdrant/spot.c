// A path is spelled out only when an error needs it.
#include "proto/qdrant/spot.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "compute/base/pace.h"
#include "proto/text/decimal.h"
#include "proto/text/nearest.h"

enum { QUOTED_LENGTH = 40, WORD_SIZE = 256, MAX_MEMBERS = 16 };

static Json unless_null(Json json) {
    return walk_kind(json) == 'n' ? (Json){0} : json;
}

Spot spot_element(const Spot *list, const JsonWalk *walk) {
    return (Spot){unless_null(walk->value), list->reader, list, .index = walk->count - 1};
}

static FieldPath spell(const Spot *spot) {
    if (!spot->parent)
        return (FieldPath){""};
    FieldPath path = spell(spot->parent);
    if (spot->name)
        return field_path(path.text, spot->name);
    size_t used = strlen(path.text);
    snprintf(path.text + used, FIELD_SIZE - used, "[%zu]", spot->index);
    return path;
}

void spot_report(const Spot *spot, ErrorCode code, const char *format, ...) {
    char problem[MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem, sizeof problem, format, arguments);
    va_end(arguments);
    point_report(spot->reader->error, code, spell(spot).text, spot->reader->point, problem);
}

void spot_report_type(const Spot *spot, const char *expected) {
    Json json = spot_is_given(spot) ? spot->json : JSON_TEXT("null");
    spot_report(spot, ERROR_INVALID_VALUE, "must be %s, not %.*s%s", expected,
                (int)size_min(walk_size(json), QUOTED_LENGTH), json.start,
                walk_size(json) > QUOTED_LENGTH ? "..." : "");
}

// A string that should be one of our words. A long one is cut.
static void read_word(Json string, char word[WORD_SIZE]) {
    if (walk_size(string) < WORD_SIZE)
        *walk_respell(string, word) = '\0';
    else
        snprintf(word, WORD_SIZE, "%.*s", QUOTED_LENGTH, string.start + 1);
}

static bool lists(const char *list, const char *word) {
    for (size_t length; list && *list; list += length + (list[length] == ' ')) {
        length = strcspn(list, " ");
        if (length == strlen(word) && memcmp(list, word, length) == 0)
            return true;
    }
    return false;
}

static bool asks_nothing(Json value) {
    return *value.start == '{' || *value.start == '[' ? walk_count(value) == 0 : false;
}

static bool refuse_member(const Spot *member, const SpotMember *members, const char *unbuilt) {
    const char *names[MAX_MEMBERS];
    size_t count = 0;
    for (; members[count].name; count++)
        names[count] = members[count].name;
    if (lists(unbuilt, member->name))
        return spot_fail(member, ERROR_UNKNOWN_FIELD,
                         "is a part of Qdrant that gemmd lacks; here it takes %s",
                         list_names(names, count).text);
    return spot_fail(member, ERROR_UNKNOWN_FIELD, "is unknown; %s",
                     advise_on_names(nearest_name(member->name, names, count), names, count).text);
}

bool spot_read_members(const Spot *object, const SpotMember *members, const char *ignored,
                       const char *unbuilt) {
    for (const SpotMember *member = members; member->name; member++)
        *member->spot = (Spot){.reader = object->reader, object, member->name};
    if (walk_kind(object->json) != '{')
        return spot_fail_type(object, "an object");
    FOR_EACH_JSON (walk, object->json) {
        char name[WORD_SIZE];
        read_word(walk.key, name);
        const SpotMember *member = members;
        while (member->name && strcmp(member->name, name) != 0)
            member++;
        if (member->name && spot_is_given(member->spot))
            return spot_fail(member->spot, ERROR_INVALID_JSON, "is given twice");
        Spot found = {unless_null(walk.value), object->reader, object, .name = name};
        if (member->name)
            member->spot->json = found.json;
        else if (spot_is_given(&found) && !lists(ignored, name) &&
                 !(lists(unbuilt, name) && asks_nothing(found.json)))
            return refuse_member(&found, members, unbuilt);
    }
    for (const SpotMember *member = members; member->name; member++)
        if (member->is_required && !spot_is_given(member->spot))
            return spot_fail(member->spot, ERROR_MISSING_FIELD, "is required");
    return true;
}

bool spot_has_member(const Spot *object, const char *name) {
    if (walk_kind(object->json) != '{')
        return false;
    FOR_EACH_JSON (walk, object->json) {
        char word[WORD_SIZE];
        read_word(walk.key, word);
        if (strcmp(word, name) == 0 && walk_kind(walk.value) != 'n')
            return true;
    }
    return false;
}

void *spot_alloc(const Spot *spot, size_t count, size_t size) {
    void *block = pool_alloc(spot->reader->pool, size_mul(count, size));
    if (!block)
        error_set_out_of_memory(spot->reader->error);
    return block;
}

void *spot_open_list(const Spot *list, size_t least, size_t most, size_t size, size_t *count) {
    *count = walk_kind(list->json) == '[' ? walk_count(list->json) : 0;
    if (walk_kind(list->json) != '[')
        spot_report_type(list, "a list");
    else if (*count < least || *count > most)
        spot_report(list, ERROR_INVALID_VALUE, "has %zu elements, but %s %zu", *count,
                    least == most    ? "must have"
                    : *count < least ? "needs at least"
                                     : "may have at most",
                    *count < least ? least : most);
    else
        return spot_alloc(list, *count, size);
    return NULL;
}

bool spot_read_bool(const Spot *spot, bool *result) {
    char kind = walk_kind(spot->json);
    if (kind == 't' || kind == 'f')
        *result = kind == 't';
    return !kind || kind == 't' || kind == 'f' || spot_fail_type(spot, "true or false");
}

static bool read_decimal(Json json, Decimal *decimal) {
    bool is_number = decimal_skip(json.start, json.end);
    if (is_number)
        *decimal = decimal_read(json.start, json.end);
    return is_number;
}

bool spot_read_size(const Spot *spot, size_t least, size_t most, size_t *result) {
    Decimal decimal;
    uint64_t value;
    if (!spot_is_given(spot))
        return true;
    if (read_decimal(spot->json, &decimal) && decimal_to_integer(&decimal, DTYPE_UINT64, &value) &&
        value >= least && value <= most) {
        *result = value;
        return true;
    }
    char expected[FIELD_SIZE];
    snprintf(expected, sizeof expected, "a whole number from %zu to %zu", least, most);
    return spot_fail_type(spot, expected);
}

bool spot_read_double(const Spot *spot, double *result) {
    Decimal decimal;
    if (!spot_is_given(spot))
        return true;
    if (!read_decimal(spot->json, &decimal))
        return spot_fail_type(spot, "a number");
    *result = decimal_round(&decimal).nearest;
    return true;
}

bool spot_read_id(const Spot *spot, RowKey *result) {
    char word[WORD_SIZE];
    Decimal decimal;
    if (!spot_is_given(spot))
        return true;
    *result = (RowKey){.kind = ID_NUMBER};
    if (walk_kind(spot->json) == '"')
        read_word(spot->json, word);
    // An id that was once a float may have lost digits.
    bool is_id = walk_kind(spot->json) == '"'
                     ? id_read_uuid(word, result)
                     : number_is_whole(spot->json) && read_decimal(spot->json, &decimal) &&
                           decimal_to_integer(&decimal, DTYPE_UINT64, &result->low);
    return is_id || spot_fail_type(spot, "an unsigned 64-bit integer, or a UUID in a string");
}

bool spot_read_choice(const Spot *spot, const char *const *names, size_t count, int *result) {
    char word[WORD_SIZE] = "", expected[MESSAGE_SIZE];
    if (!spot_is_given(spot))
        return true;
    if (walk_kind(spot->json) == '"')
        read_word(spot->json, word);
    for (size_t i = 0; i < count; i++) {
        if (strcmp(word, names[i]) == 0) {
            *result = (int)i;
            return true;
        }
    }
    snprintf(expected, sizeof expected, "%s%.300s", count > 1 ? "one of " : "",
             list_names(names, count).text);
    return spot_fail_type(spot, expected);
}

bool spot_read_label(const Spot *spot, const char **result) {
    if (!spot_is_given(spot))
        return true;
    if (walk_kind(spot->json) != '"')
        return spot_fail_type(spot, "a string");
    char *label = spot_alloc(spot, walk_size(spot->json), 1);
    *result = label;
    return label &&
           (walk_respell(spot->json, label) - label < LABEL_SIZE ||
            spot_fail(spot, ERROR_INVALID_VALUE, "is longer than %d bytes", LABEL_SIZE - 1));
}

RowKey *spot_read_ids(const Spot *list, size_t least, size_t *count) {
    RowKey *ids = spot_open_list(list, least, MAX_REQUEST_POINTS, sizeof *ids, count);
    if (!ids)
        return NULL;
    FOR_EACH_JSON (walk, list->json) {
        Spot id = spot_element(list, &walk);
        id.json = walk.value; // null is no id
        if (!pace_at(id.index) || !spot_read_id(&id, &ids[id.index]))
            return NULL;
    }
    return ids;
}
