// A model of any kind: a list of steps, or a network from a file.
//
// It never changes once made, so any thread may read, retain and release it. Each kind has a struct
// that starts with a Model, and one table of methods.
#pragma once

#include "proto/model/signature.h"
#include "proto/v1/request.h"

enum { MODEL_NAME_SIZE = 129 };

typedef struct {
    const char *kind; // as listings give it

    // Gives request->job its plan and inputs, from those of the request. It is called off the loop
    // if the model's `start_us` is long.
    bool (*start)(const Model *model, JobRequest *request, Error *error);

    // Gives a zeroed job the plan that jobs will run, and no inputs: to pack weights, or to be
    // listed. It fails if there is no one plan.
    bool (*sketch)(const Model *model, Job *job, Error *error);

    void (*destroy)(Model *model);
} ModelMethods;

struct Model {
    const ModelMethods *methods;
    char name[MODEL_NAME_SIZE];
    Signature signature;
    Precision precision;     // for jobs that name none
    Precision gpu_precision; // takes its place on a GPU, unless it is PRECISION_FULL
    size_t weight_bytes;     // in the dtypes that they are served in, before packing
    double start_us;         // about how long it takes to start and admit a job

    // Only a list of steps has these. Its input is not held to the signature, and a job may add to
    // its steps.
    const StepList *steps; // unchecked, and without an input
    Body text;             // strict JSON with a format version; model_read takes it back
    bool declares_width;   // the definition itself gives the input's last axis

    atomic_size_t references;
};

// Zeroed but for the methods, the name and one reference. `size` is that of the kind's struct,
// which model_release frees after `destroy`. NULL on failure.
void *model_create(const ModelMethods *methods, size_t size, const char *name, Error *error);

// Both accept NULL.
Model *model_retain(Model *model);
void model_release(Model *model);

// The precision that a GPU gets by default: a 16-bit one if all weights of the plan's products are
// as narrow, and else PRECISION_FULL. Accepts NULL.
Precision model_gpu_precision(const Plan *plan);

// The bytes of its constants.
size_t model_weigh(const Plan *plan);

// Admits a job of the model. Unless its client chose a precision, it gets the model's.
bool model_admit(const Model *model, bool has_precision, const Engine *engine, Job *job,
                 size_t max_result, Error *error);

// {"name", "kind", "input": {"name", "dtype", "shape"}, "inputs": [the like], "outputs": [the
// like]}.
void model_write_summary(Buffer *out, const Model *model);
