// Keeps a TLS handshake that waits for its client from keeping the loop busy.
//
// libmicrohttpd leaves such a connection marked as ready, and so asks to be run again at once, for
// as long as the client takes. It may be suspended only from a request's callbacks, and there is no
// request yet. So we count the bytes that TLS moves, and disbelieve the library when its runs move
// none. Its epoll descriptor still tells when more come.
#include <sys/socket.h>

#include "server/http/internal.h"

// The library can take a few runs to get from one transfer to the next.
enum { MOST_FRUITLESS_RUNS = 4 };

// Each run tries every waiting handshake, so a crowd of them gets less patience.
enum { CROWD = 128, PATIENCE_IN_A_CROWD_MS = 2000 };

// GnuTLS gives these functions nothing but the socket.
static _Thread_local bool has_moved;

static ssize_t note_movement(ssize_t bytes) {
    has_moved |= bytes > 0;
    return bytes;
}

static ssize_t pull(gnutls_transport_ptr_t socket, void *bytes, size_t size) {
    return note_movement(recv((int)(intptr_t)socket, bytes, size, 0));
}

static ssize_t push(gnutls_transport_ptr_t socket, const giovec_t *parts, int count) {
    struct msghdr message = {.msg_iov = (struct iovec *)parts, .msg_iovlen = count};
    return note_movement(sendmsg((int)(intptr_t)socket, &message, MSG_NOSIGNAL));
}

static void set_timeout(const Connection *connection, size_t seconds) {
    MHD_set_connection_option(connection->handle, MHD_CONNECTION_OPTION_TIMEOUT, (unsigned)seconds);
}

void handshake_begin(Connection *connection) {
    Http *http = connection->http;
    gnutls_session_t session = connection->session;
    gnutls_transport_set_pull_function(session, pull);
    gnutls_transport_set_vec_push_function(session, push);
    // The library would end it with a record of TLS, while the desk just hangs up.
    set_timeout(connection, 0);
    connection->in_handshake = true;
    http->handshake_count++;
    TAILQ_INSERT_TAIL(&http->handshakes, connection, handshake_link);
}

void handshake_end(Connection *connection) {
    if (!connection->in_handshake)
        return;
    connection->in_handshake = false;
    connection->http->handshake_count--;
    TAILQ_REMOVE(&connection->http->handshakes, connection, handshake_link);
}

// GnuTLS describes a session only once its handshake is over.
static bool is_over(gnutls_session_t session) {
    char *description = gnutls_session_get_desc(session);
    bool over = description;
    gnutls_free(description);
    return over;
}

void handshakes_review(Http *http) {
    uint64_t now = uv_now(http->runner.loop);
    for (Connection *connection = TAILQ_FIRST(&http->handshakes), *next; connection;
         connection = next) {
        next = TAILQ_NEXT(connection, handshake_link);
        if (is_over(connection->session)) {
            handshake_end(connection);
            set_timeout(connection, http->config->idle_timeout_s);
        } else if (http->handshake_count > CROWD &&
                   now - connection->peer.waiting_since > PATIENCE_IN_A_CROWD_MS) {
            handshake_end(connection);
            peer_abort(&connection->peer);
        }
    }
    http->fruitless_runs = has_moved ? 0 : http->fruitless_runs + 1;
    has_moved = false;
}

bool handshakes_are_all_that_waits(const Http *http) {
    return http->handshake_count > 0 && http->fruitless_runs >= MOST_FRUITLESS_RUNS;
}
