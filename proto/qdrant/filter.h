// Qdrant's filters, brought down to five kinds.
#pragma once

#include "proto/qdrant/terms.h"

enum { MAX_CONDITIONS = 1024 };

typedef enum { FILTER_ALL, FILTER_ANY, FILTER_NONE, FILTER_IDS, FILTER_TERMS } FilterKind;

typedef struct Filter {
    FilterKind kind;
    struct Filter *parts, *next; // the first three kinds have parts
    const RowKey *ids;
    // A point passes if the key has a value from an even edge up to the next, but not at that.
    KeyPath path;
    Term *edges;
    size_t count; // of the ids or the edges
} Filter;

// An absent one is NULL.
bool filter_read(const Spot *spot, Filter **filter);

// Whether they are written alike. Either may be NULL.
bool filter_equals(const Filter *a, const Filter *b);

// Makes it pass the points that are not empty at its key. It keeps `edges`.
void filter_ask_for_values(Filter *filter, Term edges[2]);
