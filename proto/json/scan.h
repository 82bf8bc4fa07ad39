// Checks JSON strings, numbers and arrays of them in place, building nothing.
#pragma once

#include <string.h>

#include "compute/tensor/shape.h"

enum { MAX_NESTING = 32 };

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

typedef enum {
    SPAN_SCALAR, // a number, or a word such as NaN
    SPAN_STRING, // without its quotes, with its escapes
    SPAN_ARRAY,  // at any depth free of objects
} SpanKind;

// A stretch of the text that is known to be well-formed.
typedef struct {
    SpanKind kind;
    const char *start, *end;
    size_t count; // of scalars
    // Taken from the first element at each depth, so the array may yet be ragged. The rank may
    // exceed MAX_RANK, and then the further dimensions are missing.
    Shape shape;
} Span;

// A scan moves `at` past what it accepts. When it fails, `at` is where, and `problem` says why.
typedef struct {
    const char *at, *end;
    const char *problem;
    bool allows_nul; // in a string, as ESCAPED_NUL
} Scanner;

#define ESCAPED_NUL "\\u0000"

// The problem of any scan that fails at the end of the text.
extern const char SCAN_ENDED_EARLY[];

// Skips white space and returns the next byte, or 0 at the end.
static inline char scan_peek(Scanner *scanner) {
    for (; scanner->at < scanner->end; scanner->at++) {
        char next = *scanner->at;
        if (next > ' ' || (next != ' ' && next != '\n' && next != '\r' && next != '\t'))
            return next;
    }
    return 0;
}

// Whether `text` comes next.
static inline bool scan_sees(const Scanner *scanner, const char *text) {
    size_t length = strlen(text);
    return (size_t)(scanner->end - scanner->at) >= length && memcmp(scanner->at, text, length) == 0;
}

// Moves past `text`, if it comes next.
static inline bool scan_take(Scanner *scanner, const char *text) {
    bool seen = scan_sees(scanner, text);
    scanner->at += seen ? strlen(text) : 0;
    return seen;
}

// A string, a number, true, false, null, NaN, Infinity or -Infinity.
bool scan_scalar(Scanner *scanner);

// From inside a string to past its closing quote.
bool scan_rest_of_string(Scanner *scanner);

// False if an array or object would open inside `nesting` others, and that is too deep.
bool scan_may_nest(Scanner *scanner, int nesting);

// Fills in the count and shape of a zeroed span. Fails with no problem on meeting an object.
bool scan_array(Scanner *scanner, int nesting, Span *span);
