// A model that is read from a Hugging Face folder, and takes text.
#pragma once

#include "proto/model/model.h"
#include "proto/transformers/text_model.h"

// Unless `has_precision`, a GPU chooses its own. NULL on failure.
Model *model_read_text(const char *name, const ModelFiles *files, const TextOptions *options,
                       bool has_precision, Error *error);

// NULL for a model of another kind.
const TextModel *model_as_text(const Model *model);
