// The listening socket.
#pragma once

#include "server/config.h"

typedef struct {
    char text[sizeof(Address) + 16];
} AddressText;

// A non-blocking socket, or -1. `bound` tells the port that was picked for port 0.
int listener_open(const Address *address, AddressText *bound, Error *error);
