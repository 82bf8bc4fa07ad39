// One call and its answer, as a route sees them, whether HTTP or gRPC brought it.
//
// A handler ends each exchange with one call of exchange_answer. Until then the exchange stays
// alive, even if the client leaves; after it, the handler must not touch it. An exchange never
// leaves its loop, but other loops serve other exchanges at the same time.
#pragma once

#include "proto/compression.h"
#include "server/observe/metrics.h"
#include "server/schedule/errands.h"
#include "server/transport/headers.h"
#include "server/transport/keys.h"
#include "server/transport/route.h"

enum { NAME_SIZE = 512, REQUEST_ID_SIZE = 129, REVISION_SIZE = 17, MAX_EXTRA_HEADERS = 4 };

typedef enum {
    EXCHANGE_RECEIVING,
    EXCHANGE_HANDLING,
    EXCHANGE_ANSWERED,
    EXCHANGE_SENDING
} Progress;

// What HTTP and gRPC each do in their own way.
typedef struct {
    const char *(*header)(const Exchange *exchange, const char *name);
    void (*answer)(Exchange *exchange);
    void (*interrupt)(Exchange *exchange); // sends the error in the middle of the body
    void (*abort)(Exchange *exchange);     // gives up on an answer that is not being read

    // These are NULL for gRPC, which has no query, and hands over a body only when it is whole.
    const char *(*parameter)(const Exchange *exchange, const char *name);
    bool (*check_query)(const Exchange *exchange, const char *const *known, Error *error);
    void (*pause)(Exchange *exchange), (*resume)(Exchange *exchange);
} Transport;

typedef struct Desk Desk;
typedef struct Peer Peer;

struct Exchange {
    void *context; // of FrontOptions
    const Route *route;
    Buffer body, reply;
    Coding coding;                // of the body
    bool is_protobuf;             // the body is, and the reply may be
    const char *content_type;     // of the reply; NULL is JSON
    char revision[REVISION_SIZE]; // of what the reply is about, if set: its ETag
    uint64_t received_at;         // the body's last byte
    uint64_t deadline;            // after that, if the transport was given one; else 0

    // The route's own. Each may stay NULL.
    void *state;
    void (*release)(void *state);       // when the exchange ends, in whatever way
    void (*on_client_left)(Exchange *); // a hint to answer soon
    WriteError *write_error;            // in place of the route's

    // Private to the transports, but for those marked below.
    const Transport *transport;
    Desk *desk;
    const Peer *peer;
    const char *method, *path;
    const char *label; // in metrics
    RequestHeaders given;
    Progress progress;
    bool client_left, holds_drain;
    uint64_t started_at, answered_at;
    size_t received;
    struct {
        const char *name, *value;
    } headers[MAX_EXTRA_HEADERS];
    void (*work)(Exchange *), (*then)(Exchange *);
    Errand errand;
    LIST_ENTRY(Exchange) link;

    // Only what stands above starts zeroed: these are large, and a quick request uses little of
    // them.
    Error error;          // public
    char name[NAME_SIZE]; // public: what matched "{name}"
    Usage usage;          // public: for the metrics and the access log
    Holder holder;        // public: of the key
    char request_id[REQUEST_ID_SIZE];
    uv_work_t offload;
};

// NULL if the request has none.
const char *exchange_header(const Exchange *exchange, const char *name);
const char *exchange_parameter(const Exchange *exchange, const char *name);

// Refuses every query parameter but `known`, which may be NULL, and one without a single value.
bool exchange_check_query(const Exchange *exchange, const char *known, Error *error);

// The same for a list that ends with NULL.
bool exchange_check_query_among(const Exchange *exchange, const char *const *known, Error *error);

// For what a route's row cannot tell: fails unless the key is an admin's. `deed` completes "may
// not". Any thread.
bool exchange_check_admin(const Exchange *exchange, const char *field, const char *deed,
                          Error *error);

// Holds a body to --max-body, where its intake does not. Any thread.
bool exchange_check_body_size(const Exchange *exchange, size_t size, Error *error);

// For Intake.take: stops reading the body while `work` runs on another thread and `then` on the
// loop. Bytes that were already read may still be taken meanwhile, but the handler is not called.
void exchange_pause(Exchange *exchange, void (*work)(Exchange *), void (*then)(Exchange *));

// Work of no more microseconds than this is not worth a trip to another thread.
enum { LIGHT_COST = 100 };

// Runs `work`, as an errand unless it is light, and then `then` on the loop. `work` may use the
// public fields, but no function of this header. It should call pace() as it goes. If its client
// leaves or its timeout passes, it is cut short or never called, and `then` finds an error.
void exchange_work(Exchange *exchange, Effort effort, void (*work)(Exchange *),
                   void (*then)(Exchange *));

// Both strings must last until the exchange is released.
void exchange_add_header(Exchange *exchange, const char *name, const char *value);

// Sends `error` with its status if it is set, else `reply` as a success.
void exchange_answer(Exchange *exchange);
