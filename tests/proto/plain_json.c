// Compares a document with jansson's tree, and knows where the two differ on purpose.
#include "tests/proto/plain_json.h"

#include <string.h>

#include "compute/base/checked.h"

json_t *plain_json_load(const char *text, size_t size, json_error_t *fault) {
    size_t mark = size >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    return json_loadb(text + mark, size - mark,
                      JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_REJECT_DUPLICATES, fault);
}

// Whether `value`, with its spans put back, is `expected`.
static bool same(const Document *document, json_t *value, json_t *expected) {
    const Span *span = document_span(document, value);
    if (span) {
        size_t quotes = span->kind == SPAN_STRING;
        json_t *lifted =
            plain_json_load(span->start - quotes, span->end - span->start + 2 * quotes, NULL);
        bool equal = json_equal(lifted, expected);
        json_decref(lifted);
        return equal;
    }
    if (!json_is_object(value) && !json_is_array(value))
        return json_equal(value, expected);
    bool equal = expected && json_typeof(value) == json_typeof(expected) &&
                 json_object_size(value) == json_object_size(expected) &&
                 json_array_size(value) == json_array_size(expected);
    for (size_t i = 0; i < json_array_size(value); i++)
        equal = equal && same(document, json_array_get(value, i), json_array_get(expected, i));
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        equal = equal && same(document, json_object_iter_value(at),
                              json_object_get(expected, json_object_iter_key(at)));
    return equal;
}

static size_t nesting(json_t *value) {
    size_t deepest = 0;
    for (size_t i = 0; i < json_array_size(value); i++)
        deepest = size_max(deepest, nesting(json_array_get(value, i)));
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        deepest = size_max(deepest, nesting(json_object_iter_value(at)));
    return deepest + (json_is_array(value) || json_is_object(value));
}

// jansson refuses NaN, Infinity and numbers that no double holds.
static bool only_we_may_read(const char *text, size_t size, const json_error_t *fault) {
    return json_error_code(fault) == json_error_numeric_overflow ||
           (strstr(fault->text, "invalid token") &&
            (memmem(text, size, "NaN", 3) || memmem(text, size, "Infinity", 8)));
}

bool plain_json_agrees(const char *text, size_t size, const Document *document,
                       const Error *error) {
    json_error_t fault;
    json_t *expected = plain_json_load(text, size, &fault);
    // jansson overlooks a zero byte after some values.
    bool valid = expected && !memchr(text, 0, size) && nesting(expected) <= MAX_NESTING;
    bool agrees = valid ? !error->code && same(document, document->root, expected)
                        : error->code == ERROR_INVALID_JSON ||
                              (!expected && only_we_may_read(text, size, &fault));
    json_decref(expected);
    return agrees;
}
