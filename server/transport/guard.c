// Decides from a request's headers alone, before any of its body is kept.
#include "server/transport/guard.h"

#include <string.h>

#include "compute/base/checked.h"

bool guard_init(Guard *guard, const Config *config, Error *error) {
    guard->origins = (OriginPolicy){.allowed = config->allow_origin};
    guard->read_only = config->read_only;
    guard->has_keys = config->api_key_file;
    // A reload must get its turn among the readers of several loops.
    guard->lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    return !guard->has_keys || guard_read_keys(guard, config->api_key_file, error);
}

bool guard_read_keys(Guard *guard, const char *path, Error *error) {
    Keys fresh;
    if (!keys_read(&fresh, path, error))
        return false;
    pthread_rwlock_wrlock(&guard->lock);
    guard->keys = fresh;
    pthread_rwlock_unlock(&guard->lock);
    return true;
}

static bool is_loopback(const char *address) {
    static const char *const STARTS[] = {"127.", "[::1]", "[::ffff:127."};
    for (size_t i = 0; i < COUNT_OF(STARTS); i++)
        if (strncmp(address, STARTS[i], strlen(STARTS[i])) == 0)
            return true;
    return false;
}

void guard_add_address(Guard *guard, const char *address, bool for_browsers, const Log *log) {
    if (guard->has_keys)
        return;
    if (for_browsers)
        guard->origins.local_only = is_loopback(address);
    if (!is_loopback(address))
        LOG(log, LOG_WARNING, "no_key", {"address", .text = address},
            {"reason", .text = "it listens beyond loopback, and anyone who reaches it can use it; "
                               "set --api-key-file"});
}

static bool check_key(Guard *guard, const Route *route, const RequestHeaders *headers,
                      Holder *holder, Error *error) {
    static const Role ROLE_FOR[] = {
        [NEEDS_ADMIN] = ROLE_ADMIN, [NEEDS_RUN] = ROLE_RUN, [NEEDS_METRICS] = ROLE_METRICS};
    if (route && route->needs == NEEDS_NOTHING)
        return true;
    pthread_rwlock_rdlock(&guard->lock);
    bool is_known = keys_check(&guard->keys, headers, holder, error);
    pthread_rwlock_unlock(&guard->lock);
    if (!is_known || !route || holder->role == ROLE_ADMIN || holder->role == ROLE_FOR[route->needs])
        return is_known;
    return fail(error, ERROR_FORBIDDEN, "Authorization",
                "this key has the role %s, and this call needs one of the role %s",
                ROLE_NAMES[holder->role], ROLE_NAMES[ROLE_FOR[route->needs]]);
}

bool guard_admit(Guard *guard, const Route *route, const RequestHeaders *headers, Holder *holder,
                 Error *error) {
    holder->role = guard->has_keys ? ROLE_METRICS : ROLE_ADMIN; // the least, until a key is known
    if (!origin_check(&guard->origins, headers, error) ||
        (guard->has_keys && !check_key(guard, route, headers, holder, error)))
        return false;
    return !(guard->read_only && route && route->changes) ||
           fail(error, ERROR_READ_ONLY, NULL,
                "this server runs with --read-only; send changes to one that does not");
}
