// Answers grpc.reflection from the schema. Any thread; no shared state.
#pragma once

#include "compute/base/error.h"
#include "proto/buffer.h"

// What is not found is told in the reply. Only a malformed request is an error.
bool reflection_answer(const char *request, size_t size, Buffer *reply, Error *error);
