// A model: a checked list of steps with its tensors bound.
//
// It never changes once made, so any thread may read, retain and release it. When a tensor that it
// refers to changes, model_follow makes its successor.
#pragma once

#include "proto/v1/request.h"
#include "proto/v1/signature.h"

enum { MODEL_NAME_SIZE = 129 };

typedef struct Definition Definition;
typedef struct Bindings Bindings;

struct Model {
    char name[MODEL_NAME_SIZE];
    Signature signature;
    Body text; // strict JSON with a format version; model_read takes it back

    // Private.
    StepList list; // unchecked, and without an input
    Definition *definition;
    Bindings *bindings;
    atomic_size_t references;
};

// Reads and checks a definition. Nothing in the model points into the body. NULL on failure.
Model *model_read(const char *name, Body body, const Catalog *catalog, Error *error);

// The model with the tensors that `catalog` has now, as a new reference: itself if they are the
// same. Those that have not changed are shared, with their packed forms. NULL if it would break.
Model *model_follow(Model *model, const Catalog *catalog, Error *error);

// Whether `model` multiplies by weights that are neither those of `old` nor grown from them.
bool model_has_new_weights(const Model *model, const Model *old);

// Both accept NULL.
Model *model_retain(Model *model);
void model_release(Model *model);

// Appends the model's steps to a job's list, and sets its target and precision. The list
// holds the tensors, so the model may go. Errors will name fields as "model.steps[0].b".
bool model_apply(const Model *model, StepList *list, Error *error);

// {"name", "input": {"name", "dtype", "shape"}, "outputs": [the like]}.
void model_write_summary(Buffer *out, const Model *model);
