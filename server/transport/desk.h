// What the transports stand on. All loops share one front, and each loop has a desk.
#pragma once

#include "server/config.h"
#include "server/transport/exchange.h"
#include "server/transport/guard.h"
#include "server/transport/tls.h"

typedef enum { PROTOCOL_HTTP, PROTOCOL_GRPC, PROTOCOL_COUNT } Protocol;

typedef struct {
    const Config *config;
    const Log *log;
    Metrics *metrics;
    Errands *errands;
    const Route *routes; // the first match wins; they end at one without a method
    void *context;
    // On a loop, a second after its last request or connection ended. `everywhere` tells whether
    // the other loops are quiet too.
    void (*on_quiet)(void *context, bool everywhere);
    void (*on_drained)(void *context); // on the first loop: see front_drain
} FrontOptions;

typedef struct {
    FrontOptions options;
    Guard guard;
    Certificate certificate;
    Desk *desks[MAX_LOOPS];
    size_t desk_count;

    size_t connection_limit;
    atomic_size_t connections;
    atomic_bool is_crowded; // a client waits to be accepted
    uv_async_t has_room;    // wakes the acceptor then

    atomic_bool loading; // while it is set, only the routes that are served during a drain are
    atomic_bool draining;
    atomic_size_t undrained_desks;
    Letter drained;
} Front;

// The server of one protocol on one loop.
typedef struct {
    void *server;
    // Takes over an accepted socket. When that is closed, it calls desk_lose_connection.
    void (*adopt)(void *server, int socket);
    void (*drain)(void *server); // may be NULL
} Door;

typedef enum {
    DESK_TIMER_WAITING,
    DESK_TIMER_TRANSFERS,
    DESK_TIMER_QUIET,
    DESK_TIMER_COUNT
} DeskTimer;

// Only its own loop uses it, but for the atomic members.
struct Desk {
    Front *front;
    Loop *loop;
    Door doors[PROTOCOL_COUNT];
    uv_timer_t timers[DESK_TIMER_COUNT];
    LIST_HEAD(, Exchange) exchanges;
    TAILQ_HEAD(, Peer) waiting; // for their next request, oldest first
    uint64_t next_request_id;
    atomic_size_t connections;
    atomic_bool is_quiet;

    size_t drain_holds; // what began before any drain, and must end before it does
    bool awaits_drain;
    Letter drain;
};

// Joins the front. Neither may move from then on.
void desk_init(Desk *desk, Front *front, Loop *loop);

// The loop must then run once more.
void desk_close(Desk *desk);

void desk_lose_connection(Desk *desk);

// Has on_quiet come in a second, unless a request does first.
void desk_watch_for_quiet(Desk *desk);

// Ends one of `drain_holds`.
void desk_release_hold(Desk *desk);

// Starts the timer unless it runs.
static inline void desk_start_timer(Desk *desk, DeskTimer name, uv_timer_cb sweep,
                                    uint64_t milliseconds) {
    if (!uv_is_active((uv_handle_t *)&desk->timers[name]))
        uv_timer_start(&desk->timers[name], sweep, milliseconds, 0);
}

// Refuses new work on every loop, and calls on_drained when all earlier requests have been
// answered. Call it once.
void front_drain(Front *front);

// Reads --api-key-file, --tls-cert and --tls-key again. Of the keys and the certificate, whichever
// cannot be used stays as it was. New keys hold from the next request, and a new certificate from
// the next connection.
bool front_reload_secrets(Front *front, Error *error);
