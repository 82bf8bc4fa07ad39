// Reads the bodies of /v1 requests into jobs and tensors. Any thread; no shared state.
#pragma once

#include "compute/steps/lower.h"
#include "proto/binary.h"

typedef enum { ENCODING_BASE64, ENCODING_JSON, ENCODING_BINARY, ENCODING_NPY } Encoding;

typedef enum { JOB_MATMUL, JOB_CAST, JOB_RUN } JobKind;

typedef struct Model Model;

// How {"ref": NAME} and "model": NAME are resolved.
typedef struct {
    // A new reference, or NULL if nothing has that name.
    Tensor *(*find_tensor)(void *context, const char *name);
    void *context;
    // A new reference, or NULL and an error. Only JOB_RUN needs it.
    Model *(*find_model)(void *models, const char *name, Error *error);
    void *models;
} Catalog;

enum { DEFAULT_TIMEOUT_MS = 60000, DEFAULT_PRIORITY = 2, LOWEST_PRIORITY = 3 };

// What a text model is given in place of tensors.
typedef struct {
    struct TextInput *inputs; // in the pool
    size_t count, strings_given;
    bool are_pairs;
    Pool pool;
} RequestTexts;

// Start from a zeroed one, and end with request_clear, whether or not reading succeeded.
typedef struct {
    StepList steps;  // what the client wrote, unless the job comes with its plan
    Model *model;    // owned; NULL if the job names none
    Tensor **inputs; // owned; in the order of the model's, unless that is a list of steps
    bool *wanted;    // for each of the model's outputs; NULL wants all
    RequestTexts texts;
    Job job;
    bool has_precision; // the client chose the job's
    bool names_outputs; // the answer has "outputs" in place of "result"
    Encoding encoding;
    bool binary;          // the body was, so the answer is framed alike, whatever its encoding
    uint64_t timeout_us;  // 0 is none
    int priority;         // 1 to 3
    const char *revision; // of the stored model or tensors, for the answer; may be NULL
} JobRequest;

// Makes it a request to the model, whose steps it gets if it has any. It retains the model.
bool request_use_model(JobRequest *request, Model *model, Error *error);

// Where the tensor for that input of the model goes.
static inline Tensor **request_input(JobRequest *request, size_t index) {
    return request->inputs ? &request->inputs[index] : &request->steps.input;
}

static inline bool request_wants(const JobRequest *request, size_t output) {
    return !request->wanted || request->wanted[output];
}

// Gives the job its plan, unless it has one, and admits it. A job of texts is admitted later,
// part by part.
bool request_admit(const Engine *engine, JobRequest *request, size_t max_result, Error *error);

// Releases all that it holds. Any thread.
void request_clear(JobRequest *request);

// The request still has to pass request_admit. Nothing in it points into the body, unless the body
// lends its tail.
bool request_read_job(JobKind kind, Body body, const Catalog *catalog, JobRequest *request,
                      Error *error);

// A body that is one JSON tensor, or a binary one. The result is a new tensor that nobody else
// holds.
Tensor *request_read_tensor(Body body, const Catalog *catalog, Error *error);
