// The HTTP server of one loop: libmicrohttpd, driven by libuv. Call all of it on that loop.
#pragma once

#include "server/transport/desk.h"

typedef struct Http Http;

// Opens the desk's door for HTTP. NULL on failure; the loop must then run once more, as after
// http_destroy.
Http *http_create(Desk *desk, Error *error);

// Only before any request, or after on_drained. Accepts NULL.
void http_destroy(Http *http);
