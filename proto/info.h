// Writes the body of /v1/info.
#pragma once

#include "compute/run/engine.h"
#include "proto/buffer.h"

typedef struct {
    const char *name;
    size_t value;
} Limit;

void info_write(Buffer *out, const EngineInfo *engine, const Limit *limits, size_t limit_count);
