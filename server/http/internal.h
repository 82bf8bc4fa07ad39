// What the files of http/ share.
#pragma once

#include <gnutls/gnutls.h>
#include <microhttpd.h>

#include "server/http/exchange.h"
#include "server/http/guard.h"
#include "server/http/listener.h"
#include "server/http/tls.h"

typedef enum {
    TIMER_DAEMON,
    TIMER_WAITING,
    TIMER_TRANSFERS,
    TIMER_DEPARTURES,
    TIMER_QUIET,
    TIMER_COUNT
} TimerName;

struct Connection {
    Http *http;
    struct MHD_Connection *handle;
    int socket;
    Exchange *exchange;     // NULL between requests
    bool waiting;           // for a request's headers, in Http.waiting
    uint64_t waiting_since; // in the loop's milliseconds
    Identity *identity;     // under TLS
    bool in_handshake;      // in Http.handshakes
    TAILQ_ENTRY(Connection) link, handshake_link;
};

struct Http {
    HttpOptions options;
    struct MHD_Daemon *daemon;
    int listener;
    AddressText address;
    Identity *identity; // for new connections; NULL without TLS

    int departures; // an epoll set
    uv_poll_t poll, departures_poll;
    uv_idle_t runner;
    uv_timer_t timers[TIMER_COUNT];
    int open_handles;

    LIST_HEAD(, Exchange) exchanges;
    TAILQ_HEAD(, Connection) waiting, handshakes; // oldest first
    size_t handshake_count, fruitless_runs;
    size_t connections, connection_limit;
    size_t drain_holds; // exchanges that began before any drain
    bool loading, draining;
    uint64_t next_request_id;
    Guard guard;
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

// connection.c

// libmicrohttpd's callback. It leaves a Connection in the slot, or NULL in a doomed one's.
void connection_on_event(void *context, struct MHD_Connection *handle, void **slot,
                         enum MHD_ConnectionNotificationCode event);

// Between these two, the connection is on the clock for its next request's headers.
void connection_await_request(Connection *connection);
void connection_stop_waiting(Connection *connection);

// Only under TLS.
gnutls_session_t connection_session(const Connection *connection);

// Writes a short message past the library, if the socket takes it at once, and hangs up.
void connection_send_last(Connection *connection, const Buffer *message);

// Hangs up, and has the kernel drop what it has not sent.
void connection_abort(Connection *connection);

// departures.c

bool departures_open(Http *http, uv_loop_t *loop);
bool departures_watch(Connection *connection);
void departures_forget(const Connection *connection);

// handshake.c

void handshake_begin(Connection *connection);
void handshake_end(Connection *connection); // accepts one that has none

// After each run of the library.
void handshakes_review(Http *http);

// Whether the library's wish to run again at once is only for handshakes that cannot go on.
bool handshakes_are_all_that_waits(const Http *http);

// response.c

// Queues the answer. MHD_NO closes the connection.
enum MHD_Result response_send(Exchange *exchange);

// Sends the exchange's error in the middle of its body, and hangs up.
void response_interrupt(Exchange *exchange);

// Counts and logs an exchange that ended without an answer.
void response_record_unsent(const Exchange *exchange);

// watch.c: each of these has a timer run for as long as there is something to watch.

void watch_transfers(Http *http);
void watch_for_quiet(Http *http);

// Starts the timer unless it runs.
void watch_after(uv_timer_t *timer, uv_timer_cb sweep, uint64_t milliseconds);
