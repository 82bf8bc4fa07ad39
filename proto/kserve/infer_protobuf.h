// KServe's inference request and its answer over gRPC. Any thread.
#pragma once

#include "proto/kserve/infer.h"

// Reads a ModelInferRequest into a request that has its model. Nothing then points into the body.
bool infer_read_protobuf(Body body, JobRequest *request, Infer *infer, Error *error);

// Writes a ModelInferResponse, always with raw contents. Fails if memory is short or the answer
// would pass `max_bytes`.
bool infer_write_protobuf(Buffer *out, const char *model_name, const Infer *infer,
                          const JobRequest *request, size_t max_bytes, Error *error);
