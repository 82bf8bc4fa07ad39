// The grammar of JSON values other than objects, plus the three words for non-finite numbers.
#include "proto/json/scan.h"

#include "compute/base/checked.h"
#include "compute/base/pace.h"
#include "proto/text/decimal.h"
#include "proto/text/escape.h"

const char SCAN_ENDED_EARLY[] = "the text ends too early";

static bool refuse(Scanner *scanner, const char *problem) {
    scanner->problem = scanner->at < scanner->end ? problem : SCAN_ENDED_EARLY;
    return false;
}

static const char *string_problem(const Scanner *scanner) {
    char byte = *scanner->at;
    if (byte == '\n' || byte == '\r')
        return "a string holds a raw line break (close the string, write \\n, or use base64 -w0)";
    if (byte == '\\')
        return scanner->allows_nul ? "a string holds an invalid escape or half a surrogate pair"
                                   : "a string holds an invalid escape or \\u0000";
    return byte & 0x80 ? "a string is not UTF-8" : "a string holds a raw control character";
}

bool scan_rest_of_string(Scanner *scanner) {
    const char *at = scanner->at;
    for (;;) {
        at += escape_take_plain(at, scanner->end - at, NULL);
        scanner->at = at;
        if (at == scanner->end)
            return refuse(scanner, NULL);
        if (*at == '"')
            break;
        uint32_t character;
        size_t length = escape_read(at, scanner->end - at, &character);
        if (length == 0 && scanner->allows_nul && scan_sees(scanner, ESCAPED_NUL))
            length = strlen(ESCAPED_NUL);
        if (length == 0)
            return refuse(scanner, string_problem(scanner));
        at += length;
    }
    scanner->at++;
    return true;
}

static bool scan_word(Scanner *scanner) {
    static const char *const WORDS[] = {"true", "false", "null", "NaN", "Infinity", "-Infinity"};
    for (size_t i = 0; i < COUNT_OF(WORDS); i++)
        if (scan_take(scanner, WORDS[i]))
            return true;
    return false;
}

static const char *value_problem(char byte) {
    if (decimal_is_digit(byte) || byte == '-' || byte == '+' || byte == '.')
        return "a number is malformed (write it like 1, 1.0, 0.5 or -2e-3)";
    if (byte == ']')
        return "a value must follow a comma";
    if (byte == '/' || byte == '#')
        return "comments are not allowed";
    return "expected a number, true, false, null or a string in double quotes";
}

bool scan_scalar(Scanner *scanner) {
    char first = scan_peek(scanner);
    if (first == '"') {
        scanner->at++;
        return scan_rest_of_string(scanner);
    }
    const char *end = decimal_skip(scanner->at, scanner->end);
    if (end)
        scanner->at = end;
    return end || scan_word(scanner) || refuse(scanner, value_problem(first));
}

bool scan_may_nest(Scanner *scanner, int nesting) {
    _Static_assert(MAX_NESTING == 32, "the message states the limit");
    return nesting < MAX_NESTING || refuse(scanner, "arrays and objects nest more than 32 deep");
}

// `leading`: this array is the first of its depth, and so gives the shape a dimension.
static bool scan_level(Scanner *scanner, int nesting, bool leading, Span *span) {
    if (!scan_may_nest(scanner, nesting))
        return false;
    int axis = leading ? span->shape.rank++ : MAX_RANK;
    size_t length = 0;
    scanner->at++;
    for (; scan_peek(scanner) != ']'; length++) {
        if (length > 0 && scan_peek(scanner) != ',')
            return refuse(scanner, "',' or ']' expected");
        scanner->at += length > 0;
        char next = scan_peek(scanner);
        if (next == '{')
            return false;
        if (!pace_at(span->count ? span->count : length))
            return refuse(scanner, "the reading was abandoned");
        span->count += next != '[';
        if (next == '[' ? !scan_level(scanner, nesting + 1, leading && length == 0, span)
                        : !scan_scalar(scanner))
            return false;
    }
    scanner->at++;
    if (axis < MAX_RANK)
        span->shape.dims[axis] = length;
    return true;
}

bool scan_array(Scanner *scanner, int nesting, Span *span) {
    return scan_level(scanner, nesting, true, span);
}
