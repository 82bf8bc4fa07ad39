// The tensors in a load request's files, seen as if they were stored. A definition can so be
// checked before any file replaces a stored tensor. Any thread; no shared state.
#pragma once

#include "proto/kserve/repository.h"
#include "proto/v1/model.h"

// Whether every file is sound, and the definition would hold with them. `stored` has the rest.
bool staging_check(const char *model_name, const Load *load, const Catalog *stored, Error *error);
