// The listening socket.
#pragma once

#include "server/config.h"

typedef struct {
    char text[sizeof(Address) + 16];
} AddressText;

// A non-blocking socket, or -1. `flag` is the setting that gave the address, and `bound` tells the
// port that was picked for port 0.
int listener_open(const Address *address, const char *flag, AddressText *bound, Error *error);

// The numeric address of a connected socket's other end.
bool socket_name_peer(int descriptor, AddressText *text);
