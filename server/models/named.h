// The models that the operator names with --model [NAME=]SOURCE[?OPTIONS].
#pragma once

#include "server/config.h"
#include "server/models/models.h"

// Fetches and reads each, and pins it in the store. It blocks, and stops at the first failure.
bool named_models_load(const Config *config, const Log *log, Store *store, Models *models,
                       Error *error);
