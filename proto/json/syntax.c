// Finds the line and column of a fault, and knows what people write in place of JSON.
#include "proto/json/syntax.h"

#include <ctype.h>
#include <string.h>

#include "compute/base/checked.h"
#include "proto/binary.h"
#include "proto/files/npy.h"
#include "proto/text/utf8.h"

enum { EXCERPT_LENGTH = 24 };

#define AS_FILE                                                                                    \
    "store a file with `curl -T FILE URL/v1/tensors/NAME`, and name it as {\"ref\": \"NAME\"}"

static const char *skip_name(const char *at, const char *end) {
    while (at < end && (isalnum((unsigned char)*at) || *at == '_'))
        at++;
    return at;
}

// For a body that is something else from its first character on.
static const char *advise_on_start(const Scanner *body) {
    if (scan_sees(body, "--"))
        return "this is a multipart form, so send the JSON alone; " AS_FILE;
    if (scan_sees(body, NPY_MAGIC))
        return "this is a .npy file; " AS_FILE;
    if (scan_sees(body, "'{") || scan_sees(body, "'["))
        return "the shell has kept the single quotes; put the JSON in a file, and use `curl -d "
               "@FILE`";
    if (scan_sees(body, "```"))
        return "remove the Markdown fence around the JSON";
    if (isalpha((unsigned char)*body->at))
        return "send JSON such as {\"x\": [1, 2]}, not a form or a file's name, for which curl "
               "needs `-d @FILE`";
    return NULL;
}

static bool is_python(const Scanner *fault) {
    static const char *const STARTS[] = {"'",   "b'",   "(",   "True", "False",  "None",   "nan",
                                         "inf", "-inf", "np.", "...",  "array(", "tensor("};
    for (size_t i = 0; i < COUNT_OF(STARTS); i++)
        if (scan_sees(fault, STARTS[i]))
            return true;
    return false;
}

// Raw numbers seldom lack control characters.
static bool is_binary(const char *text, const char *end) {
    enum { LOOKED_AT = 256 };
    for (const char *at = text; at < end && at < text + LOOKED_AT; at++)
        if ((uint8_t)*at < ' ' && !isspace((unsigned char)*at))
            return true;
    return false;
}

// What to change, or NULL where the problem says enough.
static const char *advise(const char *text, const Scanner *fault) {
    Scanner body = {.at = text, .end = fault->end};
    char first = scan_peek(&body);
    if (first != '{' && !scan_sees(&body, NPY_MAGIC) && !scan_sees(&body, "--") &&
        is_binary(text, fault->end))
        return "this is binary data; a KServe input alone needs the header " JSON_LENGTH_HEADER
               ": 0, and for a file use `curl -T FILE URL/v1/tensors/NAME`";
    if (fault->at == fault->end)
        return "close every string and bracket, and check that all of the body is sent";
    const char *advice = body.at == fault->at ? advise_on_start(&body) : NULL;
    if (advice)
        return advice;
    if (first == '-' || isdigit((unsigned char)first))
        return "put rows of numbers in brackets, as in [[1, 2], [3, 4]], or save them with "
               "numpy.save";
    const char *before = fault->at, *after = skip_name(fault->at, fault->end);
    while (before > text && isspace((unsigned char)before[-1]))
        before--;
    if (before > text && before[-1] == ',' && (*fault->at == ']' || *fault->at == '}'))
        return "remove the comma before it";
    if (before > text && (before[-1] == '{' || before[-1] == ',') && after > fault->at &&
        after < fault->end && *after == ':')
        return "put each key in double quotes, and in a shell the whole JSON in single ones";
    if (scan_sees(fault, "\u201C") || scan_sees(fault, "\u201D"))
        return "replace the curly quotes with straight ones";
    return is_python(fault) ? "if Python printed this, use json.dumps, with x.tolist() for an array"
                            : NULL;
}

void syntax_report(const char *text, const Scanner *fault, Error *error) {
    size_t line = 1, column = 1;
    for (const char *at = text; at < fault->at; at++) {
        line += *at == '\n';
        column = *at == '\n' ? 1 : column + !utf8_is_continuation(*at);
    }
    int shown = 0;
    while (shown < EXCERPT_LENGTH && shown < fault->end - fault->at &&
           (uint8_t)fault->at[shown] >= ' ')
        shown++;
    const char *advice = advise(text, fault);
    error_set(error, ERROR_INVALID_JSON, NULL,
              "invalid JSON at line %zu, column %zu%s%.*s%s: %s%s%s", line, column,
              shown ? ", at `" : "", shown, fault->at, shown ? "`" : "", fault->problem,
              advice ? "; " : "", advice ? advice : "");
}
