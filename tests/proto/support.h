// Shared by the tests of proto/. JSON is written with ' for ", which keeps it readable in C.
#pragma once

#include "tests/support/suite.h"

#include "proto/v1/reply.h"
#include "tests/support/random.h"

// Both are valid until the next call of either.
const char *json(const char *text);
Body json_body(const char *text);

// Holds "w", fp16 [[1,2],[3,4]], and "q", int8 [1,2] with a scale.
extern const Catalog TEST_CATALOG;

// These read from a copy that ends at a guard page, and that is gone when they return.
Tensor *parse_tensor(const char *text, Error *error);
bool parse_job(JobKind kind, const char *text, JobRequest *request, Error *error);

// Compares the buffer with json(expected), and clears it.
void assert_written(Buffer *out, const char *expected);
void assert_tensor(const Tensor *tensor, const char *expected);

typedef struct {
    const char *body;
    ErrorCode code;
    const char *field, *phrase;
} Refusal;
void assert_refusal(const Error *error, const Refusal *expected);

// A few random edits of `seed`, with pieces of JSON among them. Free it with guard_free.
Body mutate(const char *seed, Random *random);

// A mutated body was read or refused, with an error to match and no memory left. Frees the body.
void assert_clean_outcome(Body body, bool done, const Error *error);
