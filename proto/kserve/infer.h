// What a KServe inference call means, however it is spelled: which inputs it gives, and which
// outputs it gets, with Triton's classification and schedule policy. Any thread; no shared state.
#pragma once

#include "proto/model/model.h"

#define KSERVE_VERSION "1"

typedef struct {
    size_t index; // among the model's
    bool binary;
    size_t classes; // how many of the best to give as "score:index"; 0 gives the tensor itself
} Output;

// What a request says about its answer. Start from a zeroed one, and end with infer_clear.
typedef struct {
    Buffer id;            // as the answer spells it; empty if there is none
    Buffer outputs;       // of Output; none asks for all, until infer_choose_outputs lists them
    bool binary;          // for outputs that do not say
    const char *revision; // of the model; may be NULL
    uint64_t deadline_us; // how long the transport lets the call take, or 0; set it before reading
} Infer;

static inline size_t infer_output_count(const Infer *infer) {
    return infer->outputs.size / sizeof(Output);
}

static inline const Output *infer_output(const Infer *infer, size_t index) {
    return (const Output *)infer->outputs.bytes + index;
}

// Reading, into a request that has its model. `field` is the element of the call, for errors.

// The index of the model's input with that name, which must not have been given yet.
bool infer_find_input(JobRequest *request, const char *name, const char *field, size_t *index,
                      Error *error);
bool infer_check_input(const Model *model, size_t index, const Array *type, const char *field,
                       Error *error);
bool infer_ask_for(Infer *infer, const Model *model, const char *name, Output output,
                   const char *field, Error *error);

// Fields of /v1 that change a result. KServe has no place for them, and to pass over one would
// answer another question than was asked. The list ends with NULL.
extern const char *const V1_FIELDS[];
#define NO_V1_FIELD                                                                                \
    "would change the answer, and KServe inference does not take it; put it in the model's "       \
    "definition, or use /v1/run"

// To pass over this would send the answer to where the client does not look.
#define NO_SHARED_MEMORY "asks for shared memory, which is not served; send tensors in the body"

// To Triton a 0 means the default, for both.
void infer_set_schedule(const Infer *infer, JobRequest *request, int64_t priority,
                        int64_t timeout_us);

// Call it once all is read. It may add a top_k to a list of steps.
bool infer_choose_outputs(Infer *infer, JobRequest *request, Error *error);

// These refuse what KServe has no datatype for: a model's `part`, or an admitted list's result.
bool infer_check_dtype(const char *part, DType dtype, bool quantised, Error *error);
bool infer_check_result(const JobRequest *request, Error *error);

// Answering

// One output of a finished job, as its client gets it. End with infer_result_clear.
typedef struct {
    const char *name, *datatype;
    Shape shape;
    bool is_text;
    Tensor *values;

    // Private.
    Tensor *indices;
    const Port *labels;
} InferResult;

bool infer_result(const JobRequest *request, const Output *output, InferResult *result,
                  Error *error);

// A value of a result that is text. It lies in `room`, or lasts as long as the job.
enum { CLASS_TEXT_SIZE = 96 };
const char *infer_result_text(const InferResult *result, size_t index, char room[CLASS_TEXT_SIZE]);

void infer_result_clear(InferResult *result);

void infer_clear(Infer *infer);
