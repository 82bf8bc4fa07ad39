// Follows connections between their requests. They stand in one queue, oldest first, and one timer
// cuts off the overdue ones.
#include "server/transport/peer.h"

#include <sys/socket.h>

enum {
    MS_PER_S = 1000,
    GRACE_MS = 500,       // lets libmicrohttpd close a silent connection first, and politely
    EXPENDABLE_MS = 1000, // a connection that has waited less is probably about to be used
};

static uint64_t patience_ms(const Desk *desk) {
    return desk->front->options.config->idle_timeout_s * MS_PER_S + GRACE_MS;
}

void peer_stop_waiting(Peer *peer) {
    if (peer->waiting)
        TAILQ_REMOVE(&peer->desk->waiting, peer, link);
    peer->waiting = false;
}

void peer_hang_up(Peer *peer) {
    peer_stop_waiting(peer);
    shutdown(peer->socket, SHUT_RDWR);
}

void peer_abort(Peer *peer) {
    struct linger none = {.l_onoff = 1};
    setsockopt(peer->socket, SOL_SOCKET, SO_LINGER, &none, sizeof none);
    peer_hang_up(peer);
}

// True if there was one that had waited so long.
static bool dismiss_oldest(Desk *desk, uint64_t waited_ms) {
    Peer *oldest = TAILQ_FIRST(&desk->waiting);
    if (!oldest || uv_now(&desk->loop->uv) - oldest->waiting_since < waited_ms)
        return false;
    peer_stop_waiting(oldest);
    (oldest->dismiss ? oldest->dismiss : peer_hang_up)(oldest);
    return true;
}

bool peers_make_room(Desk *desk) {
    return dismiss_oldest(desk, EXPENDABLE_MS);
}

static void sweep(uv_timer_t *timer) {
    Desk *desk = timer->data;
    while (dismiss_oldest(desk, patience_ms(desk)))
        continue;
    const Peer *oldest = TAILQ_FIRST(&desk->waiting);
    if (oldest)
        uv_timer_start(timer, sweep,
                       oldest->waiting_since + patience_ms(desk) - uv_now(timer->loop), 0);
}

void peer_await_request(Peer *peer) {
    Desk *desk = peer->desk;
    peer->waiting = true;
    peer->waiting_since = uv_now(&desk->loop->uv);
    TAILQ_INSERT_TAIL(&desk->waiting, peer, link);
    desk_start_timer(desk, DESK_TIMER_WAITING, sweep, patience_ms(desk));
}

void peer_open(Peer *peer, Desk *desk, int socket) {
    *peer = (Peer){.desk = desk, .socket = socket};
    const Config *config = desk->front->options.config;
    AddressText address;
    if ((config->access_log || config->slow_request_ms) && socket_name_peer(socket, &address))
        snprintf(peer->address, sizeof peer->address, "%.63s", address.text);
    peer_await_request(peer);
}

void peer_close(Peer *peer) {
    peer_stop_waiting(peer);
    identity_release(peer->identity);
    peer->identity = NULL;
}
