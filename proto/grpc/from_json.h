// Lets gRPC share the answers that are written as JSON for HTTP. Any thread.
#pragma once

#include "compute/base/error.h"
#include "proto/buffer.h"

// Replaces the JSON in `reply` by a message of that type. Members without a field are left out. If
// `field` is not NULL, the JSON is the value of that field alone.
bool message_from_json(Buffer *reply, const char *type, const char *field, Error *error);
