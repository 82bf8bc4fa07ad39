// The HTTP server: libmicrohttpd, driven by a libuv loop. Call all of it on that loop.
#pragma once

#include <uv.h>

#include "server/config.h"
#include "server/observe/metrics.h"
#include "server/schedule/errands.h"

typedef struct Http Http;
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

// Spells an error as the clients of some protocol expect it.
typedef void WriteError(Buffer *out, const Error *error);

typedef struct {
    const char *method;  // GET serves HEAD too
    const char *pattern; // may hold one "{name}"; it is also the route's label in metrics
    // Called once the body is in. It answers now or later: see exchange.h.
    void (*handle)(Exchange *exchange);
    const Intake *intake;    // NULL: a body is discarded
    bool while_stopping;     // served during a drain and while loading; it must then answer at once
    bool keyless;            // served without the API key
    bool changes;            // it stores, removes, loads or unloads, so --read-only refuses it
    WriteError *write_error; // NULL: in our own form
} Route;

typedef struct {
    const Config *config;
    const Log *log;
    Metrics *metrics;
    Errands *errands;
    const Route *routes; // the first match wins; they end at one without a method
    void *context;
    void (*on_quiet)(void *context);   // once, a second after the last request or connection ended
    void (*on_drained)(void *context); // see http_drain
} HttpOptions;

// Listens and serves. NULL on failure; the loop must then run once more, as after http_destroy.
Http *http_create(uv_loop_t *loop, const HttpOptions *options, Error *error);

// HOST:PORT, as bound.
const char *http_address(const Http *http);

size_t http_connection_count(const Http *http);

// While it is set, only the routes that are served during a drain are served.
void http_set_loading(Http *http, bool loading);

// Reads --api-key-file, --tls-cert and --tls-key again. Of the keys and the certificate, whichever
// cannot be used stays as it was. New keys hold from the next request, and a new certificate from
// the next connection.
bool http_reload_secrets(Http *http, Error *error);

// Refuses new work, and calls on_drained when all earlier requests have been answered.
void http_drain(Http *http);

// Only before any request, or after on_drained. Accepts NULL.
void http_destroy(Http *http);
