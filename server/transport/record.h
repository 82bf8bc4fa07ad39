// The trace that an exchange leaves: a count in the metrics, and a line in the access log.
#pragma once

#include "server/transport/exchange.h"

// Returns the status in HTTP, which stands for the outcome of a gRPC call too.
unsigned record_answer(const Exchange *exchange);

// For an exchange that ended without an answer.
void record_departure(const Exchange *exchange);
