// Answers a request that reads one edition. Any thread, and it calls pace().
#pragma once

#include "proto/qdrant/request.h"
#include "server/collections/edition.h"

// Start from a zeroed one with a request and an edition, and end with inquiry_clear.
typedef struct {
    const QdrantRequest *request;
    Edition *edition; // owned
    Job job;          // a query's

    // Private.
    Pool pool;
    Search search;
} Inquiry;

// A query is first prepared, and its job is then admitted and run.
static inline bool inquiry_has_job(const Inquiry *inquiry) {
    return inquiry->request->verb == QDRANT_QUERY || inquiry->request->verb == QDRANT_QUERY_BATCH;
}

bool inquiry_prepare(Inquiry *inquiry, Error *error);

// Writes the result, which may take `max_bytes`.
bool inquiry_answer(Inquiry *inquiry, Buffer *out, size_t max_bytes, Error *error);

// In microseconds.
double inquiry_cost_to_prepare(const Inquiry *inquiry);
double inquiry_cost_to_answer(const Inquiry *inquiry);

void inquiry_clear(Inquiry *inquiry);
