// Writes Qdrant's answers.
#pragma once

#include "proto/qdrant/request.h"

// Every result stands between these.
void qdrant_open_reply(Buffer *out);
void qdrant_close_reply(Buffer *out, double seconds);

// The whole answer.
void qdrant_write_error(Buffer *out, const Error *error);

void qdrant_write_outcome(Buffer *out, QdrantVerb verb, uint64_t operation);

// `score` is NULL unless the point is a hit.
void qdrant_write_point(Buffer *out, const Schema *schema, const PointQuery *query,
                        const Point *point, const float *score);

// `indexed` tells for each index how many points have a value in it.
void qdrant_write_description(Buffer *out, const Schema *schema, size_t points,
                              const size_t *indexed);
