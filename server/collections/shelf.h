// A shelf holds up to MAX_BLOCK_ROWS points. Rows are only ever added, by one thread, and each
// edition knows how many of them it has. So editions share shelves without a lock.
#pragma once

#include <stdatomic.h>

#include "proto/qdrant/schema.h"
#include "proto/qdrant/terms.h"

typedef struct PayloadChunk PayloadChunk;

typedef struct {
    atomic_size_t references;
    VectorBlock block;
    PayloadChunk *chunks; // the newest first
    struct {
        uint64_t operation;
        Json payload;
    } rows[];
} Shelf;

// With room for about `wanted` rows. NULL when memory is short.
Shelf *shelf_create(const VectorFormat *format, size_t wanted);

// `scratch` holds a vector of floats. False when memory is short.
bool shelf_write(Shelf *shelf, const VectorFormat *format, size_t row, const Point *point,
                 float *scratch);

Point shelf_read(const Shelf *shelf, const VectorFormat *format, size_t row);

// Frees the payloads of the rows from `count` on, which no edition has.
void shelf_rewind(Shelf *shelf, size_t count);

// The values of all indexed fields in a shelf's first `rows`, sorted. It never changes.
typedef struct {
    atomic_size_t references;
    size_t rows, count;
    Term terms[];
} ShelfIndex;

// `earlier` covers fewer rows for the same fields, or is NULL. NULL when memory is short.
ShelfIndex *shelf_index(const Shelf *shelf, size_t rows, const Schema *schema,
                        const ShelfIndex *earlier);

// What an edition has at one place. Either part may be NULL.
typedef struct {
    Shelf *shelf;
    ShelfIndex *index;
} Bay;

Bay bay_retain(Bay bay);
void bay_release(Bay bay);
