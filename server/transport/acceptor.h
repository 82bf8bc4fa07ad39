// Accepts the connections of both protocols on the first loop, up to --max-connections, and deals
// each to the loop that has the fewest.
#pragma once

#include "server/transport/peer.h"

typedef struct Acceptor Acceptor;

typedef struct {
    Acceptor *acceptor; // NULL if the protocol is not served
    int socket;
    uv_poll_t poll;
    AddressText address; // as bound
} Entrance;

struct Acceptor {
    Front *front;
    Entrance entrances[PROTOCOL_COUNT];

    // Private.
    uv_timer_t retry;
    Letter plea; // for room; it goes from loop to loop
    size_t plea_desk, plea_visits;
    atomic_bool is_pleading, is_closed;
};

// Listens, and sets the front's limit on connections. Call acceptor_close even if it fails.
bool acceptor_open(Acceptor *acceptor, Front *front, Error *error);

// The first loop must then run once more.
void acceptor_close(Acceptor *acceptor);
