// Writes the body of /openapi.json.
#pragma once

#include "proto/buffer.h"

void openapi_write(Buffer *out);
