// A client's connection, as far as HTTP and gRPC treat it alike.
#pragma once

#include "server/transport/desk.h"
#include "server/transport/listener.h"

struct Peer {
    Desk *desk;
    int socket;
    Identity *identity;          // under TLS
    void (*dismiss)(Peer *peer); // ends it between requests; NULL just hangs up
    char address[64];            // HOST:PORT, if requests are logged
    bool waiting;                // for a request's headers, in Desk.waiting
    uint64_t waiting_since;      // in the loop's milliseconds
    TAILQ_ENTRY(Peer) link;
};

// It starts to wait for its first request.
void peer_open(Peer *peer, Desk *desk, int socket);

// Leaves the socket open.
void peer_close(Peer *peer);

// Between these two, the connection is on the clock for its next request's headers.
void peer_await_request(Peer *peer);
void peer_stop_waiting(Peer *peer);

// Whoever reads the socket then finds it closed, and ends the connection.
void peer_hang_up(Peer *peer);

// The same, and the kernel drops what it has not sent.
void peer_abort(Peer *peer);

// Dismisses the connection that has waited longest, unless it is probably about to be used.
bool peers_make_room(Desk *desk);
