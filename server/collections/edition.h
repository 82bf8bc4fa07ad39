// An edition is one state of a collection. Once it is finished it never changes, so any thread may
// read it, and a query sees each write wholly or not at all.
//
// A write revises the latest edition. A changed point goes to the end of the last shelf, and its
// old row dies. Shelves with many dead rows are emptied in the same way.
#pragma once

#include "server/collections/locator.h"
#include "server/collections/shelf.h"

typedef struct {
    atomic_size_t references;
    Schema schema;
    uint64_t operation, stamp; // of the last write
    size_t points, payload_bytes;
    VectorSet set;
    Bay *bays; // one for each view of the set
    Locator *locator;

    // For revising.
    size_t room, last; // for views, and the one that takes new rows
    float scratch[];
} Edition;

// Both accept NULL.
Edition *edition_retain(Edition *edition);
void edition_release(Edition *edition);

static inline bool edition_find(const Edition *edition, const RowKey *id, Hit *place) {
    return locator_find(edition->locator, &edition->set, id, place);
}

// What it points to lasts as long as the edition.
static inline Point edition_read(const Edition *edition, Hit place) {
    return shelf_read(edition->bays[place.view].shelf, &edition->set.format, place.row);
}

// The rest is for one thread, which revises only the latest edition. What can fail does so when
// memory is short.

Edition *edition_create(const Schema *schema);

// The schema may have more indexes than the base's.
Edition *edition_revise(const Edition *base, const Schema *schema);

// `coming` is about how many points will be put, this one included.
bool edition_put(Edition *revision, const Point *point, size_t coming);
bool edition_remove(Edition *revision, const RowKey *id); // whether it was there
bool edition_finish(Edition *revision);

// Releases a revision that will not be used. Either may be NULL.
void edition_abandon(Edition *revision, const Edition *base);

// A finished edition of the same points, on a few shelves less. NULL if none is worth emptying.
Edition *edition_compact(const Edition *base);
