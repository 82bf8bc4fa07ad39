// Keeps other sites' pages from using the server through a visitor's browser.
#pragma once

#include "compute/base/error.h"
#include "server/transport/headers.h"

typedef struct {
    const char *allowed; // origins, with commas between them; may be NULL
    bool local_only;     // nothing but its loopback address protects the server
} OriginPolicy;

bool origin_check(const OriginPolicy *policy, const RequestHeaders *headers, Error *error);
