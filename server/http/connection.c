// Keeps a Connection beside each of libmicrohttpd's.
#include <stdlib.h>
#include <sys/socket.h>

#include "server/http/internal.h"

static void close_connection(Connection *connection) {
    handshake_end(connection);
    departures_forget(connection);
    peer_close(&connection->peer);
    free(connection);
}

static bool begin_tls(Connection *connection) {
    Peer *peer = &connection->peer;
    connection->session =
        MHD_get_connection_info(connection->handle, MHD_CONNECTION_INFO_GNUTLS_SESSION)
            ->tls_session;
    peer->identity = certificate_lend(&peer->desk->front->certificate, connection->session);
    if (peer->identity)
        handshake_begin(connection);
    return peer->identity;
}

static Connection *open_connection(Http *http, struct MHD_Connection *handle) {
    int socket = MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    Connection *connection = malloc(sizeof *connection);
    if (connection) {
        *connection = (Connection){.http = http, .handle = handle};
        peer_open(&connection->peer, http->desk, socket);
        if (departures_watch(connection) && (!http->config->tls_cert || begin_tls(connection)))
            return connection;
        close_connection(connection);
    }
    shutdown(socket, SHUT_RDWR);
    return NULL;
}

void connection_on_event(void *context, struct MHD_Connection *handle, void **slot,
                         enum MHD_ConnectionNotificationCode event) {
    Http *http = context;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        http->unopened--;
        *slot = open_connection(http, handle);
        return;
    }
    if (*slot)
        close_connection(*slot);
    desk_lose_connection(http->desk);
}

void connection_send_last(Connection *connection, const Buffer *message) {
    if (!message->failed && connection->session) {
        if (gnutls_record_send(connection->session, message->bytes, message->size) > 0)
            gnutls_bye(connection->session, GNUTLS_SHUT_WR);
    } else if (!message->failed) {
        send(connection->peer.socket, message->bytes, message->size, MSG_DONTWAIT | MSG_NOSIGNAL);
    }
    peer_hang_up(&connection->peer);
}
