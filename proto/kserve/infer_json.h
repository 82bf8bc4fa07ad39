// KServe's inference request and its answer over HTTP, with Triton's binary data. Any thread.
#pragma once

#include "proto/kserve/infer.h"
#include "proto/v1/reply.h"

// Fills in the inputs and options of a request that has its model.
bool infer_read(Body body, JobRequest *request, Infer *infer, Error *error);

// The same for a body that is the one input's bytes and nothing else.
bool infer_read_raw(Body body, JobRequest *request, Infer *infer, Error *error);

// Fails if memory is short or the answer would pass `max_bytes`.
bool infer_write(Buffer *out, const char *model_name, const Infer *infer, const JobRequest *request,
                 size_t max_bytes, Framing *framing, Error *error);
