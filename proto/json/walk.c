// A checked text has an end to every string and bracket, so a walk needs no bounds.
#include "proto/json/walk.h"

#include <stdio.h>
#include <unistr.h>

#include "compute/base/checked.h"
#include "compute/base/pace.h"
#include "proto/json/syntax.h"
#include "proto/text/decimal.h"
#include "proto/text/escape.h"

static const char NUL_ESCAPE[] = "\\u0000";

typedef struct {
    Scanner scanner;
    size_t values;
    int depth;
    struct {
        Json key;
        size_t index;
    } way[MAX_NESTING];
} Checker;

static bool refuse(Scanner *scanner, const char *problem) {
    scanner->problem = scanner->at < scanner->end ? problem : SCAN_ENDED_EARLY;
    return false;
}

// Text that was taken out of a PDF often holds U+0000.
static bool check_scalar(Scanner *scanner) {
    if (scan_peek(scanner) != '"')
        return scan_scalar(scanner);
    scanner->at++;
    while (!scan_rest_of_string(scanner))
        if (!scan_take(scanner, NUL_ESCAPE))
            return false;
    return true;
}

static bool check_key(Scanner *scanner, Json *key) {
    if (scan_peek(scanner) != '"')
        return refuse(scanner, "a key in double quotes is expected");
    const char *start = scanner->at;
    if (!check_scalar(scanner))
        return false;
    *key = (Json){start, scanner->at};
    scan_peek(scanner);
    return scan_take(scanner, ":") || refuse(scanner, "':' expected");
}

// A vector is mostly numbers and commas, which need none of the bookkeeping of other elements. This
// leaves the last number to check_value. Returns how many it passed.
static size_t skip_numbers(Scanner *scanner) {
    enum { MOST = 64 };
    size_t count = 0;
    for (const char *end; count < MOST && (end = decimal_skip(scanner->at, scanner->end)) &&
                          scanner->end - end >= 2 && *end == ',';
         count++)
        scanner->at = end + 1 + (end[1] == ' ');
    return count;
}

static bool check_value(Checker *checker) {
    Scanner *scanner = &checker->scanner;
    char opening = scan_peek(scanner), closing = opening == '{' ? '}' : ']';
    if (!pace_at(checker->values++))
        return refuse(scanner, "the reading was abandoned");
    if (opening != '{' && opening != '[')
        return check_scalar(scanner);
    if (!scan_may_nest(scanner, checker->depth))
        return false;
    scanner->at++;
    for (size_t index = 0; scan_peek(scanner) != closing; index++) {
        if (index > 0 && scan_peek(scanner) != ',')
            return refuse(scanner, opening == '{' ? "',' or '}' expected" : "',' or ']' expected");
        scanner->at += index > 0;
        if (opening == '[' && scan_peek(scanner))
            index += skip_numbers(scanner);
        checker->way[checker->depth].key = (Json){0};
        checker->way[checker->depth].index = index;
        if (opening == '{' && !check_key(scanner, &checker->way[checker->depth].key))
            return false;
        checker->depth++;
        if (!check_value(checker))
            return false;
        checker->depth--;
    }
    scanner->at++;
    return true;
}

static void name_place(const Checker *checker, Error *error) {
    char *path = error->field;
    for (size_t i = 0, used = 0; i < (size_t)checker->depth && used < FIELD_SIZE; i++) {
        Json key = checker->way[i].key;
        used +=
            (size_t)(key.start
                         ? snprintf(path + used, FIELD_SIZE - used, "%s%.*s", i ? "." : "",
                                    (int)size_min(walk_size(key) - 2, FIELD_SIZE), key.start + 1)
                         : snprintf(path + used, FIELD_SIZE - used, "[%zu]",
                                    checker->way[i].index));
    }
    Error bare = *error;
    if (*path)
        error_set(error, bare.code, bare.field, "%s: %s", bare.field, bare.message);
}

bool walk_check(const char *text, size_t size, Json *root, Error *error) {
    if (size == 0)
        return fail(error, ERROR_INVALID_JSON, NULL, "the body is empty; send JSON");
    Checker checker = {{.at = text, .end = text + size}, .depth = 0};
    Scanner *scanner = &checker.scanner;
    if (scan_sees(scanner, "\xFF\xFE") || scan_sees(scanner, "\xFE\xFF"))
        return fail(error, ERROR_INVALID_JSON, NULL, "the body is UTF-16; save it as UTF-8");
    scan_take(scanner, BYTE_ORDER_MARK);
    text = scanner->at;
    scan_peek(scanner);
    root->start = scanner->at;
    if (check_value(&checker)) {
        root->end = scanner->at;
        scan_peek(scanner);
        if (scanner->at == scanner->end)
            return true;
        refuse(scanner, "the text goes on after its value");
    }
    syntax_report(text, scanner, error);
    name_place(&checker, error);
    return false;
}

static const char *skip_string(const char *at) {
    at++;
    while (*(at += strcspn(at, "\"\\")) == '\\')
        at += 2;
    return at + 1;
}

static const char *skip_value(const char *at) {
    if (*at != '"' && *at != '{' && *at != '[')
        return at + strcspn(at, ",]} \t\r\n");
    for (int depth = 0;; at += strcspn(at, "\"[]{}")) {
        depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
        at = *at == '"' ? skip_string(at) : at + 1;
        if (depth == 0)
            return at;
    }
}

static Json take_value(JsonWalk *walk) {
    const char *at = walk->at;
    while ((uint8_t)*at <= ' ' || *at == ',' || *at == ':')
        at++;
    if (*at == ']' || *at == '}')
        return (Json){0};
    return (Json){at, walk->at = skip_value(at)};
}

bool walk_next(JsonWalk *walk) {
    if (walk->key.start)
        walk->key = take_value(walk);
    walk->value = take_value(walk);
    walk->count += walk->value.start != NULL;
    return walk->value.start;
}

size_t walk_count(Json container) {
    JsonWalk walk = walk_into(container);
    while (walk_next(&walk))
        continue;
    return walk.count;
}

static char *write_escape(char *out, uint32_t character) {
    static const char SHORT[] = {['"'] = '"',  ['\\'] = '\\', ['\b'] = 'b', ['\f'] = 'f',
                                 ['\n'] = 'n', ['\r'] = 'r',  ['\t'] = 't'};
    static const char DIGITS[] = "0123456789abcdef";
    if (SHORT[character])
        return mempcpy(out, (char[]){'\\', SHORT[character]}, 2);
    out = mempcpy(out, NUL_ESCAPE, 4);
    return mempcpy(out, (char[]){DIGITS[character >> 4], DIGITS[character & 15]}, 2);
}

static char *convert(Json string, char *out, bool keeps_escapes) {
    enum { LONGEST_CHARACTER = 4 };
    const char *at = string.start + 1, *end = string.end - 1;
    for (const char *escape; (escape = memchr(at, '\\', (size_t)(end - at)));) {
        out = mempcpy(out, at, (size_t)(escape - at));
        uint32_t character = 0;
        size_t length = escape_read(escape, (size_t)(end - escape), &character);
        at = escape + (length ? length : strlen(NUL_ESCAPE));
        if (keeps_escapes && (character < ' ' || character == '"' || character == '\\'))
            out = write_escape(out, character);
        else
            out += u8_uctomb((uint8_t *)out, character, LONGEST_CHARACTER);
    }
    return mempcpy(out, at, (size_t)(end - at));
}

char *walk_decode(Json string, char *out) {
    return convert(string, out, false);
}

char *walk_respell(Json string, char *out) {
    return convert(string, out, true);
}
