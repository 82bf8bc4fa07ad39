// What the routes under /v2 share.
#pragma once

#include "proto/model/model.h"
#include "server/store/mapping.h"
#include "server/transport/exchange.h"

// Takes "/versions/1" off the exchange's name. Fails on any other version.
bool kserve_drop_version(Exchange *exchange, Error *error);

// The loaded model that the path names, as a new reference. NULL on failure. It sets the
// exchange's revision. Any thread.
Model *kserve_find_model(Exchange *exchange, Mappings *mappings, Error *error);
