// What a transport does with an exchange, in the order of its life.
#pragma once

#include "server/transport/peer.h"

// Readies the exchange, which need not be zeroed. The transport then fills in its `method`, `path`,
// `given` and, if one matched, its `route` and `label`.
void passage_open(Exchange *exchange, const Transport *transport, const Peer *peer);

// Gives it its id, and decides from its headers alone whether it is served. An exchange without a
// route passes if its client may learn that there is none. A refusal is left in its error.
bool passage_admit(Exchange *exchange);

// While it is receiving or sending, holds it to --upload-timeout-ms or --download-timeout-ms.
void passage_watch(const Exchange *exchange);

// Tells its handler and its errand that nobody waits for the answer.
void passage_abandon(Exchange *exchange);

// The answer is settled: counts and logs it. Returns its status in HTTP.
unsigned passage_conclude(Exchange *exchange);

// Releases what it holds. One that was not concluded is counted as left by its client.
void passage_close(Exchange *exchange);
