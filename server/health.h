// The client side of /readyz, for containers that hold no other program to ask with.
#pragma once

#include "server/config.h"

// True if the server that listens at `address` is ready. A wildcard address is asked on loopback.
// A server that does not answer in plain HTTP is asked again over TLS.
// The timeout holds for each wait: to connect, to send and to be answered.
bool health_check(const Address *address, int timeout_ms, Error *error);
