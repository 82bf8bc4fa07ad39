// KServe's inference request and its answer, with Triton's binary data, classification and
// schedule policy extensions. Any thread; no shared state.
#pragma once

#include "proto/v1/reply.h"
#include "proto/v1/signature.h"

#define KSERVE_VERSION "1"

typedef struct {
    OutputKind kind;
    bool binary;
    size_t classes; // how many of the best to give as "score:index"; 0 gives the tensor itself
} Output;

// What a request says about its answer. Start from a zeroed one, and end with infer_clear.
typedef struct {
    Buffer id; // as a JSON string; empty if there is none
    Output outputs[OUTPUT_KIND_COUNT];
    size_t output_count;  // 0 asks for all, until infer_choose_outputs lists them
    bool binary;          // for outputs that do not say
    const char *revision; // of the model; may be NULL
} Infer;

// Fills in the job's input and options, but no steps.
bool infer_read(Body body, const Signature *signature, JobRequest *request, Infer *infer,
                Error *error);

// The same for a body that is the input's bytes and nothing else.
bool infer_read_raw(Body body, const Signature *signature, JobRequest *request, Infer *infer,
                    Error *error);

// Call it once the list has its model's steps. It may add a top_k.
bool infer_choose_outputs(Infer *infer, JobRequest *request, Error *error);

// These refuse what KServe has no datatype for: a model's `part`, or an admitted job's result.
bool infer_check_dtype(const char *part, DType dtype, bool quantised, Error *error);
bool infer_check_result(const StepList *list, Error *error);

// Fails if memory is short or the answer would pass `max_bytes`.
bool infer_write(Buffer *out, const char *model_name, const Infer *infer, const Job *job,
                 size_t max_bytes, Framing *framing, Error *error);

void infer_clear(Infer *infer);
