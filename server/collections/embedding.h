// Turns the texts of a request into its vectors. Call it on the request's loop.
#pragma once

#include "proto/qdrant/request.h"
#include "server/text/run.h"

enum { MAX_EMBEDDERS = 8 };

// Start from a zeroed one, and end with embedding_clear, once the request's vectors have been used.
typedef struct Embedding {
    Service *service;
    QdrantRequest *request;
    size_t width; // of the collection
    Usage *usage;
    Error *error;
    void (*on_done)(void *context);
    void *context;

    // Private.
    TextRun run;
    Model *model;
    const GivenVector *first; // of the texts that are being embedded
    Tensor *rows[MAX_EMBEDDERS];
    size_t rows_count;
} Embedding;

bool embedding_is_needed(const QdrantRequest *request);

// on_done may be called before this returns.
void embedding_start(Embedding *embedding);

// Has on_done come soon. Accepts one that is not under way.
void embedding_cancel(Embedding *embedding);

void embedding_clear(Embedding *embedding);
