// Follows connections between their requests, where libmicrohttpd times only silence.
//
// Those that wait for a request's headers stand in one queue, oldest first. One timer cuts off the
// overdue ones and, at the connection limit, makes room for clients that wait to be accepted.
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "server/http/internal.h"

enum {
    MS_PER_S = 1000,
    GRACE_MS = 500,       // lets the library close a silent connection first, and politely
    EXPENDABLE_MS = 1000, // a connection that has waited less is probably about to be used
    CROWDED_SWEEP_MS = 100
};

static uint64_t now_ms(const Http *http) {
    return uv_now(http->runner.loop);
}

static uint64_t patience_ms(const Http *http) {
    return http->options.config->idle_timeout_s * MS_PER_S + GRACE_MS;
}

static bool is_full(const Http *http) {
    return http->connections >= http->connection_limit;
}

void connection_stop_waiting(Connection *connection) {
    if (connection->waiting)
        TAILQ_REMOVE(&connection->http->waiting, connection, link);
    connection->waiting = false;
}

// The library then finds the socket closed, and ends the connection.
static void hang_up(Connection *connection) {
    connection_stop_waiting(connection);
    shutdown(connection->socket, SHUT_RDWR);
}

// True if there was one that had waited so long.
static bool drop_oldest(Http *http, uint64_t waited_ms) {
    Connection *oldest = TAILQ_FIRST(&http->waiting);
    if (!oldest || now_ms(http) - oldest->waiting_since < waited_ms)
        return false;
    hang_up(oldest);
    return true;
}

static void sweep(uv_timer_t *timer) {
    Http *http = timer->data;
    while (drop_oldest(http, patience_ms(http)))
        continue;
    if (is_full(http) && poll(&(struct pollfd){.fd = http->listener, .events = POLLIN}, 1, 0) > 0)
        drop_oldest(http, EXPENDABLE_MS);

    const Connection *oldest = TAILQ_FIRST(&http->waiting);
    if (oldest) {
        uint64_t left = oldest->waiting_since + patience_ms(http) - now_ms(http);
        uv_timer_start(timer, sweep, is_full(http) ? CROWDED_SWEEP_MS : left, 0);
    }
}

void connection_await_request(Connection *connection) {
    Http *http = connection->http;
    connection->waiting = true;
    connection->waiting_since = now_ms(http);
    TAILQ_INSERT_TAIL(&http->waiting, connection, link);
    watch_after(&http->timers[TIMER_WAITING], sweep, CROWDED_SWEEP_MS);
}

static void close_connection(Connection *connection) {
    connection_stop_waiting(connection);
    handshake_end(connection);
    departures_forget(connection);
    identity_release(connection->identity);
    free(connection);
}

static bool begin_tls(Connection *connection) {
    connection->identity =
        identity_lend(connection->http->identity, connection_session(connection));
    if (connection->identity)
        handshake_begin(connection);
    return connection->identity;
}

static Connection *open_connection(Http *http, struct MHD_Connection *handle) {
    int socket = MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    Connection *connection = malloc(sizeof *connection);
    if (connection) {
        *connection = (Connection){.http = http, .handle = handle, .socket = socket};
        if (departures_watch(connection) && (!http->identity || begin_tls(connection))) {
            connection_await_request(connection);
            return connection;
        }
        close_connection(connection);
    }
    shutdown(socket, SHUT_RDWR);
    return NULL;
}

void connection_on_event(void *context, struct MHD_Connection *handle, void **slot,
                         enum MHD_ConnectionNotificationCode event) {
    Http *http = context;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        http->connections++;
        *slot = open_connection(http, handle);
        if (is_full(http))
            uv_timer_start(&http->timers[TIMER_WAITING], sweep, 1, 0);
        return;
    }
    http->connections--;
    if (*slot)
        close_connection(*slot);
    watch_for_quiet(http); // for the memory that it leaves
    // At its connection limit the library stops accepting, and only another run restarts that.
    http_wake(http);
}

gnutls_session_t connection_session(const Connection *connection) {
    return MHD_get_connection_info(connection->handle, MHD_CONNECTION_INFO_GNUTLS_SESSION)
        ->tls_session;
}

void connection_send_last(Connection *connection, const Buffer *message) {
    if (!message->failed && connection->identity) {
        gnutls_session_t session = connection_session(connection);
        if (gnutls_record_send(session, message->bytes, message->size) > 0)
            gnutls_bye(session, GNUTLS_SHUT_WR);
    } else if (!message->failed) {
        send(connection->socket, message->bytes, message->size, MSG_DONTWAIT | MSG_NOSIGNAL);
    }
    hang_up(connection);
}

void connection_abort(Connection *connection) {
    struct linger none = {.l_onoff = 1};
    setsockopt(connection->socket, SOL_SOCKET, SO_LINGER, &none, sizeof none);
    hang_up(connection);
}
