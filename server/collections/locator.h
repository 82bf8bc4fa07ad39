// Finds a point's row by its id. It is a hash table that editions share without a lock.
//
// A cell is written once, and only suggests a place. Each reader checks the suggestion against its
// own set, so it does not matter what was deleted or added since.
#pragma once

#include "compute/search/search.h"

typedef struct Locator Locator;

// Of the set's live rows, which are `points`. NULL when memory is short.
Locator *locator_create(const VectorSet *set, size_t points);

// Both accept NULL.
Locator *locator_retain(Locator *locator);
void locator_release(Locator *locator);

// The hit has no score.
bool locator_find(const Locator *locator, const VectorSet *set, const RowKey *id, Hit *place);

// The rest is for one thread.

// Whether it must be made anew before anything is added.
bool locator_is_worn(const Locator *locator, size_t points);
void locator_add(Locator *locator, const RowKey *id, Hit place);
