// Reads the requests of Qdrant's REST API. Reading needs no collection: what depends on one is
// checked by qdrant_take_vector.
#pragma once

#include "proto/qdrant/filter.h"
#include "proto/qdrant/schema.h"

enum { MAX_BATCH_QUERIES = 256, MAX_QUERY_RESULTS = 100000, MAX_MMR_CANDIDATES = 16384 };

typedef enum {
    QDRANT_LIST,
    QDRANT_EXISTS,
    QDRANT_DESCRIBE,
    QDRANT_RETRIEVE,
    QDRANT_SCROLL,
    QDRANT_COUNT,
    QDRANT_QUERY,
    QDRANT_QUERY_BATCH,
    // The rest write.
    QDRANT_CREATE,
    QDRANT_DROP,
    QDRANT_INDEX,
    QDRANT_UPSERT,
    QDRANT_DELETE,
    QDRANT_SET_PAYLOAD,
    QDRANT_OVERWRITE_PAYLOAD,
    QDRANT_DELETE_PAYLOAD,
    QDRANT_CLEAR_PAYLOAD,
    QDRANT_VERB_COUNT
} QdrantVerb;

static inline bool qdrant_writes(QdrantVerb verb) {
    return verb >= QDRANT_CREATE;
}

// Values, or a text that is still to become them.
typedef struct {
    const char *name; // a label
    const float *values;
    size_t width;
    const char *text, *model, *prompt_name; // the last may be NULL
    size_t text_size;
} GivenVector;

// What a request that reads wants of the points.
typedef struct {
    Filter *filter;
    size_t limit, offset;
    RowKey first_id;   // of a scroll
    float threshold;   // NaN without one
    size_t candidates; // for mmr, or else 0
    double diversity;
    bool ignores_sketches, shows_payload, shows_vector;
    KeySelection keys;        // of the payload
    const char *shown_vector; // the name by which it was asked for, or NULL
} PointQuery;

// Start from a zeroed one with a verb, and end with qdrant_request_clear.
typedef struct {
    QdrantVerb verb;
    Pool pool;
    Schema *schema;
    FieldIndex *index;
    // An upsert has an id, a vector and a payload for each point, and a query has a vector.
    size_t count;
    RowKey *ids;
    GivenVector *vectors;
    Json *payloads;
    PointQuery *queries; // one, unless it is a batch
    bool is_columns;     // the points came as "batch"
    // The other writes apply to the ids, or else to what passes the filter.
    Filter *filter;
    Json patch;
    KeyPath patched;
    KeySelection deleted;
} QdrantRequest;

// The body is not needed afterwards.
bool qdrant_request_read(const char *body, size_t size, QdrantRequest *request, Error *error);
void qdrant_request_clear(QdrantRequest *request);

// An error that names the request's vector of that index. Always false.
bool qdrant_refuse_vector(const QdrantRequest *request, size_t index, Error *error, ErrorCode code,
                          const char *format, ...) __attribute__((format(printf, 5, 6)));

// Checks that vector against the collection, and writes it in `dtype`. It is given length 1 for a
// cosine, and if it is a text's.
bool qdrant_take_vector(const QdrantRequest *request, size_t index, const Schema *schema,
                        DType dtype, void *out, Error *error);

// For the readers.
bool given_vector_read(const Spot *spot, GivenVector *vector);
// Finds the value under a vector's name, if it has one. `inner` leads back to `spot`.
bool given_vector_open(const Spot *spot, Spot *inner, const char **name);
bool qdrant_read_reading(const Spot *body, QdrantRequest *request);
