// The answers and errors of the text routes, each in its dialect. Any thread; no shared state.
#pragma once

#include "proto/embeddings/request.h"

// How many of a request's texts were cut to the model's limit.
#define CUT_TEXTS_HEADER "X-Truncated-Inputs"

// What was computed for a request's inputs.
typedef struct {
    Tensor *rows;   // fp32 [inputs][width]; writing the answer may change them
    Tokens *tokens; // of each input, where only those were asked for
    size_t token_count, cut_count;
} TextResult;

// Fails if memory is short or the answer would pass `max_bytes`.
bool text_reply_write(Buffer *out, const TextRequest *request, const TextResult *result,
                      size_t max_bytes, Error *error);

// Scales a vector to a norm of 1. One of zeros stays as it is.
void vector_normalise(float *vector, size_t size);

// dialects.c

void openai_write_error(Buffer *out, const Error *error);
void cohere_write_error(Buffer *out, const Error *error);
void tei_write_error(Buffer *out, const Error *error);

// An element of "data" in OpenAI's list of models.
void openai_write_model(Buffer *out, const char *name);

typedef struct {
    const char *revision;
    size_t max_queue, max_batch_tokens, threads;
} TextLimits;

void tei_write_info(Buffer *out, const Model *model, const TextLimits *limits);
