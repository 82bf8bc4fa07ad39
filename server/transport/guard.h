// Who may ask for what: origins, keys, roles and --read-only. Any thread, once it is set up.
#pragma once

#include <pthread.h>

#include "server/config.h"
#include "server/transport/keys.h"
#include "server/transport/origin.h"
#include "server/transport/route.h"

typedef struct {
    OriginPolicy origins;
    bool read_only, has_keys;
    pthread_rwlock_t lock; // of the keys
    Keys keys;
} Guard;

bool guard_init(Guard *guard, const Config *config, Error *error);

// On failure the keys stay as they were.
bool guard_read_keys(Guard *guard, const char *path, Error *error);

// Takes note of a numeric HOST:PORT that was bound, and warns if that leaves the server exposed.
// Only HTTP is `for_browsers`.
void guard_add_address(Guard *guard, const char *address, bool for_browsers, const Log *log);

// `route` is NULL if none matched: without a key, a client does not learn that. Where there are no
// keys, every client is an admin.
bool guard_admit(Guard *guard, const Route *route, const RequestHeaders *headers, Holder *holder,
                 Error *error);
