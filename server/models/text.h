// Reads a Hugging Face text model from its folder.
#pragma once

#include "proto/model/model.h"
#include "server/models/folder.h"
#include "server/models/options.h"

// For a folder that has config.json. It blocks. NULL on failure.
Model *text_model_read(const char *name, Folder *folder, const ModelOptions *options, Error *error);
