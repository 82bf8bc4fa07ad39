// A point, as a collection holds it, and the spelling of its id.
#pragma once

#include "compute/search/vectors.h"
#include "proto/json/walk.h"

enum {
    LABEL_SIZE = 256, // of the name of a collection, a vector or a field, with its terminator
    MAX_PAYLOAD_BYTES = 1 << 20,
    MAX_REQUEST_POINTS = 100000,
};

// The kinds of a RowKey. Numbers sort first.
enum { ID_NUMBER, ID_UUID };

typedef struct {
    RowKey id;
    uint64_t operation; // that last wrote it
    const void *vector; // in the collection's format
    Json payload;       // an object, as payloads_read leaves it
} Point;

// With or without hyphens, in either case.
bool id_read_uuid(const char *text, RowKey *id);

// As JSON.
typedef struct {
    char text[40];
} IdText;
IdText id_text(const RowKey *id);

// Whether a number is written without a fraction or an exponent.
bool number_is_whole(Json number);

// "PATH (point ID) PROBLEM". `id` may be NULL.
void point_report(Error *error, ErrorCode code, const char *path, const RowKey *id,
                  const char *problem);
