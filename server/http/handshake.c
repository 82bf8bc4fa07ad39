// Suspends a connection whose TLS handshake waits for the client. libmicrohttpd would keep it
// marked as ready, and so spin for as long as the client takes.
#include <stdlib.h>

#include "server/http/internal.h"

struct Handshake {
    uv_poll_t poll; // first, so that it leads back here
    Connection *connection;
    LIST_ENTRY(Handshake) link; // in Http.running_handshakes or Http.parked_handshakes
};

bool handshake_begin(Connection *connection) {
    Http *http = connection->http;
    Handshake *handshake = malloc(sizeof *handshake);
    if (!handshake || uv_poll_init(http->runner.loop, &handshake->poll, connection->socket) != 0) {
        free(handshake);
        return false;
    }
    handshake->connection = connection;
    connection->handshake = handshake;
    LIST_INSERT_HEAD(&http->running_handshakes, handshake, link);
    return true;
}

static void on_closed(uv_handle_t *poll) {
    free(poll);
}

void handshake_end(Connection *connection) {
    Handshake *handshake = connection->handshake;
    if (!handshake)
        return;
    connection->handshake = NULL;
    LIST_REMOVE(handshake, link);
    uv_close((uv_handle_t *)&handshake->poll, on_closed);
}

static void resume(Handshake *handshake) {
    Http *http = handshake->connection->http;
    uv_poll_stop(&handshake->poll);
    LIST_REMOVE(handshake, link);
    LIST_INSERT_HEAD(&http->running_handshakes, handshake, link);
    MHD_resume_connection(handshake->connection->handle);
    http_wake(http);
}

static void on_ready(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    resume((Handshake *)poll);
}

// GnuTLS describes a session only once its handshake is over.
static bool is_over(gnutls_session_t session) {
    char *description = gnutls_session_get_desc(session);
    bool over = description;
    gnutls_free(description);
    return over;
}

void handshakes_park(Http *http) {
    Handshake *next = LIST_FIRST(&http->running_handshakes);
    while (next) {
        Handshake *handshake = next;
        next = LIST_NEXT(handshake, link);
        gnutls_session_t session = connection_session(handshake->connection);
        if (is_over(session)) {
            handshake_end(handshake->connection);
            continue;
        }
        LIST_REMOVE(handshake, link);
        LIST_INSERT_HEAD(&http->parked_handshakes, handshake, link);
        MHD_suspend_connection(handshake->connection->handle);
        uv_poll_start(&handshake->poll,
                      gnutls_record_get_direction(session) ? UV_WRITABLE : UV_READABLE, on_ready);
    }
}

void handshakes_resume(Http *http) {
    while (!LIST_EMPTY(&http->parked_handshakes))
        resume(LIST_FIRST(&http->parked_handshakes));
}
