// Decides from a request's headers alone, before any of its body is kept.
#include "server/http/guard.h"

#include <string.h>

#include "compute/base/checked.h"

bool guard_init(Guard *guard, const Config *config, Error *error) {
    guard->origins.allowed = config->allow_origin;
    guard->read_only = config->read_only;
    return !config->api_key_file || keys_read(&guard->keys, config->api_key_file, error);
}

static bool is_loopback(const char *address) {
    static const char *const STARTS[] = {"127.", "[::1]", "[::ffff:127."};
    for (size_t i = 0; i < COUNT_OF(STARTS); i++)
        if (strncmp(address, STARTS[i], strlen(STARTS[i])) == 0)
            return true;
    return false;
}

void guard_set_address(Guard *guard, const char *address, const Log *log) {
    if (guard->keys.count > 0)
        return;
    guard->origins.local_only = is_loopback(address);
    if (!guard->origins.local_only)
        LOG(log, LOG_WARNING, "no_key", {"address", .text = address},
            {"reason", .text = "it listens beyond loopback, and anyone who reaches it can use it; "
                               "set --api-key-file"});
}

bool guard_admit(const Guard *guard, const Route *route, const RequestHeaders *headers,
                 Error *error) {
    bool needs_key = guard->keys.count > 0 && !(route && route->keyless);
    if (!origin_check(&guard->origins, headers, error) ||
        (needs_key && !keys_check(&guard->keys, headers->values[HEADER_AUTHORIZATION], error)))
        return false;
    return !(guard->read_only && route && route->changes) ||
           fail(error, ERROR_READ_ONLY, NULL,
                "this server runs with --read-only; send changes to one that does not");
}
