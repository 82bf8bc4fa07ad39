// A row of the route table. HTTP finds it by method and path; a gRPC method names the row that it
// shares.
#pragma once

#include "compute/base/error.h"
#include "proto/buffer.h"

typedef struct Exchange Exchange;

// Where a request's body goes as it arrives. An intake enforces its own limit on size. When it
// fails, the rest of the body is discarded and the client gets the error.
typedef struct {
    // `announced` is the Content-Length, or 0 without one.
    bool (*begin)(Exchange *exchange, size_t announced, Error *error);
    bool (*take)(Exchange *exchange, const char *bytes, size_t size, Error *error);
} Intake;

// Collects the body in Exchange.body, up to --max-body.
extern const Intake BUFFERED;

// The same, but the body may be compressed. Exchange.coding then says how, and the route inflates
// it.
extern const Intake COMPRESSIBLE;

// Which key a route needs, if the server has keys. One of the role admin is good for all.
typedef enum { NEEDS_ADMIN, NEEDS_RUN, NEEDS_METRICS, NEEDS_NOTHING } Needs;

// Spells an error as the clients of some protocol expect it.
typedef void WriteError(Buffer *out, const Error *error);

typedef struct {
    const char *method;  // GET serves HEAD too
    const char *pattern; // may hold one wildcard in braces; it is also the route's label in metrics
    // Called once the body is in. It answers now or later: see exchange.h.
    void (*handle)(Exchange *exchange);
    const Intake *intake; // NULL: a body is discarded
    Needs needs;
    bool while_stopping;     // served during a drain and while loading; it must then answer at once
    bool changes;            // it stores, removes, loads or unloads, so --read-only refuses it
    WriteError *write_error; // NULL: in our own form
    int variant;             // for a handler that serves several routes
} Route;
