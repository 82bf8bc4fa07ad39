// A term is a payload's value as one number, so that every condition is a set of intervals, and an
// index is a sorted array. From the highest bit down:
//
//     field (8)    kind (4)    value (100)    row (16)
//
// Numbers keep their order. A string is a hash under a secret that is new in each process.
#pragma once

#include "proto/qdrant/payloads.h"

typedef unsigned __int128 Term;

enum { TERM_ROW_BITS = 16, TERM_KIND_SHIFT = 116, TERM_FIELD_SHIFT = 120 };

typedef enum {
    TERM_NULL,
    TERM_NULL_IN_LIST,
    TERM_BOOL,
    TERM_INTEGER, // written as one, and within 64 bits
    TERM_REAL,
    TERM_STRING,
    TERM_COMPOUND,
    TERM_KIND_COUNT
} TermKind;

static inline Term term_first_of(TermKind kind) {
    return (Term)kind << TERM_KIND_SHIFT;
}

static inline TermKind term_kind(Term term) {
    return (TermKind)(term >> TERM_KIND_SHIFT & 15);
}

static inline Term term_after(Term term) {
    return term + (1 << TERM_ROW_BITS);
}

// A string must be as walk_respell has it, in quotes.
Term term_of(Json value);

// Calls `visit` for each value under the key, with lists opened by one level, until it is false.
// Returns whether it got to the end.
typedef bool TermVisitor(void *context, Term term);
bool terms_visit(Json payload, const KeyPath *path, TermVisitor *visit, void *context);

void terms_sort(Term *terms, size_t count);

// How many of the sorted terms are less than `term`.
static inline size_t terms_below(const Term *terms, size_t count, Term term) {
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (terms[middle] < term)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}
