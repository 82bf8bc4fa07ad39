// What the files of http/ share. Each file calls only those that stand above it here.
#pragma once

#include <gnutls/gnutls.h>
#include <microhttpd.h>

#include "server/http/http.h"
#include "server/transport/passage.h"

typedef struct Request Request;

typedef struct Connection {
    Peer peer;
    Http *http;
    struct MHD_Connection *handle;
    gnutls_session_t session; // NULL without TLS
    Request *request;         // NULL between requests
    bool in_handshake;        // in Http.handshakes
    TAILQ_ENTRY(Connection) handshake_link;
} Connection;

struct Request {
    Exchange exchange; // first, so that it leads back here
    Connection *connection;
    bool suspended; // until the handler answers
    size_t discarded;
};

struct Http {
    Desk *desk;
    const Config *config;
    struct MHD_Daemon *daemon;
    size_t unopened; // sockets that the library was given, and has not yet told of

    int departures; // an epoll set
    uv_poll_t poll, departures_poll;
    uv_idle_t runner;
    uv_timer_t runner_timer, departures_timer;
    int open_handles;

    TAILQ_HEAD(, Connection) handshakes; // oldest first
    size_t handshake_count, fruitless_runs;
};

// handshake.c

void handshake_begin(Connection *connection);
void handshake_end(Connection *connection); // accepts one that has none

// After each run of the library.
void handshakes_review(Http *http);

// Whether the library's wish to run again at once is only for handshakes that cannot go on.
bool handshakes_are_all_that_waits(const Http *http);

// runner.c

// Has libmicrohttpd run soon, outside any of its callbacks.
void runner_wake(Http *http);

// departures.c

bool departures_open(Http *http, uv_loop_t *loop);
bool departures_watch(Connection *connection);
void departures_forget(const Connection *connection);

// connection.c

// libmicrohttpd's callback. It leaves a Connection in the slot, or NULL in a doomed one's.
void connection_on_event(void *context, struct MHD_Connection *handle, void **slot,
                         enum MHD_ConnectionNotificationCode event);

// Writes a short message past the library, if the socket takes it at once, and hangs up.
void connection_send_last(Connection *connection, const Buffer *message);

// response.c

// Queues the answer. MHD_NO closes the connection.
enum MHD_Result response_send(Request *request);

// Sends the exchange's error in the middle of its body, and hangs up.
void response_interrupt(Exchange *exchange);

// transport.c

extern const Transport HTTP_TRANSPORT;

// intake.c: libmicrohttpd's callbacks for a request.

enum MHD_Result intake_on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *bytes, size_t *size, void **slot);
void intake_on_completed(void *context, struct MHD_Connection *connection, void **slot,
                         enum MHD_RequestTerminationCode reason);
