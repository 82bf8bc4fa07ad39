// The gRPC server of one loop: nghttp2, driven by libuv. Call all of it on that loop.
#pragma once

#include "server/transport/desk.h"

typedef struct Grpc Grpc;

// Opens the desk's door for gRPC. NULL on failure.
Grpc *grpc_create(Desk *desk, Error *error);

// Only before any call, or after on_drained. The loop must then run once more. Accepts NULL.
void grpc_destroy(Grpc *grpc);
