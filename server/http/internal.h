// What the files of http/ share.
#pragma once

#include <microhttpd.h>

#include "server/http/exchange.h"
#include "server/http/listener.h"

typedef enum { TIMER_DAEMON, TIMER_UPLOADS, TIMER_CLIENTS, TIMER_QUIET, TIMER_COUNT } TimerName;

struct Http {
    HttpOptions options;
    struct MHD_Daemon *daemon;
    AddressText address;

    uv_poll_t poll;
    uv_idle_t runner;
    uv_timer_t timers[TIMER_COUNT];
    int open_handles;

    LIST_HEAD(, Exchange) exchanges;
    size_t connections;
    size_t drain_holds; // exchanges that began before any drain
    bool loading, draining;
    uint64_t next_request_id;
};

// http.c

// Has libmicrohttpd run soon, outside any of its callbacks.
void http_wake(Http *http);

// intake.c: libmicrohttpd's callbacks for a request.

enum MHD_Result intake_on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *bytes, size_t *size, void **slot);
void intake_on_completed(void *context, struct MHD_Connection *connection, void **slot,
                         enum MHD_RequestTerminationCode reason);

// exchange.c

int exchange_socket(const Exchange *exchange);

// response.c

// Queues the answer. MHD_NO closes the connection.
enum MHD_Result response_send(Exchange *exchange);

// Sends the exchange's error in the middle of its body, and hangs up.
void response_interrupt(Exchange *exchange);

// Counts and logs an exchange that ended without an answer.
void response_record_unsent(const Exchange *exchange);

// watch.c: each of these has a timer run for as long as there is something to watch.

void watch_uploads(Http *http);
void watch_clients(Http *http);
void watch_for_quiet(Http *http);
