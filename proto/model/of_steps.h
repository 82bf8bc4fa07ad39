// A model that is a checked list of steps with its tensors bound. When a tensor that it refers to
// changes, model_follow makes its successor.
#pragma once

#include "proto/model/model.h"

// Reads and checks a definition. Nothing in the model points into the body. NULL on failure.
Model *model_read(const char *name, Body body, const Catalog *catalog, Error *error);

// The model with the tensors that `catalog` has now, as a new reference: itself if they are the
// same. Those that have not changed are shared, with their packed forms. NULL if it would break.
Model *model_follow(Model *model, const Catalog *catalog, Error *error);

// Whether `model` multiplies by weights that are neither those of `old` nor grown from them.
bool model_has_new_weights(const Model *model, const Model *old);
