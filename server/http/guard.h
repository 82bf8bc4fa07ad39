// Who may ask for what: origins, keys and --read-only.
#pragma once

#include "server/http/http.h"
#include "server/http/keys.h"
#include "server/http/origin.h"

typedef struct {
    OriginPolicy origins;
    bool read_only;
    Keys keys;
} Guard;

// `guard` starts zeroed.
bool guard_init(Guard *guard, const Config *config, Error *error);

// Takes note of the numeric HOST:PORT that was bound, and warns if that leaves the server exposed.
void guard_set_address(Guard *guard, const char *address, const Log *log);

// `route` is NULL if none matched: without a key, a client does not learn that.
bool guard_admit(const Guard *guard, const Route *route, const RequestHeaders *headers,
                 Error *error);
