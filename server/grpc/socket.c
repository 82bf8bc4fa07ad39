// Moves bytes between a channel's socket and its session, through TLS if there is any.
#include <errno.h>
#include <sys/socket.h>

#include "compute/base/memory.h"
#include "server/grpc/internal.h"

// Then the loop's other connections get their turn.
enum { TRANSFERS_AT_ONCE = 16 };

enum { LOST = -1 }; // from receive and transmit, which return 0 if the socket is not ready

bool socket_begin_tls(Channel *channel) {
    static const gnutls_datum_t HTTP2 = {(unsigned char *)"h2", 2};
    Peer *peer = &channel->peer;
    if (gnutls_init(&channel->tls, GNUTLS_SERVER | GNUTLS_NONBLOCK | GNUTLS_NO_SIGNAL) < 0) {
        channel->tls = NULL;
        return false;
    }
    gnutls_transport_set_int(channel->tls, peer->socket);
    gnutls_handshake_set_timeout(channel->tls, 0); // the desk keeps the time
    peer->identity = certificate_lend(&peer->desk->front->certificate, channel->tls);
    return peer->identity && gnutls_priority_set_direct(channel->tls, TLS_PRIORITIES, NULL) >= 0 &&
           gnutls_alpn_set_protocols(channel->tls, &HTTP2, 1, GNUTLS_ALPN_MANDATORY) >= 0;
}

bool socket_shake_hands(Channel *channel) {
    int status = gnutls_handshake(channel->tls);
    if (status == GNUTLS_E_SUCCESS)
        channel->state = CHANNEL_OPEN;
    if (!gnutls_error_is_fatal(status))
        return true;
    gnutls_alert_send_appropriate(channel->tls, status);
    return false;
}

static ssize_t outcome(const Channel *channel, ssize_t result) {
    if (result > 0)
        return result;
    bool waits = channel->tls ? result == GNUTLS_E_AGAIN || result == GNUTLS_E_INTERRUPTED
                              : result < 0 && (errno == EAGAIN || errno == EINTR);
    return waits ? 0 : LOST;
}

static ssize_t receive(const Channel *channel, char *bytes, size_t size) {
    return outcome(channel, channel->tls ? gnutls_record_recv(channel->tls, bytes, size)
                                         : recv(channel->peer.socket, bytes, size, 0));
}

// Returns how much was sent. TLS takes one record at a time.
static ssize_t transmit(const Channel *channel, const char *bytes, size_t size) {
    size_t sent = 0;
    for (ssize_t more = 1; more > 0 && sent < size; sent += more) {
        more = outcome(channel,
                       channel->tls
                           ? gnutls_record_send(channel->tls, bytes + sent, size - sent)
                           : send(channel->peer.socket, bytes + sent, size - sent, MSG_NOSIGNAL));
        if (more == LOST)
            return LOST;
    }
    return (ssize_t)sent;
}

bool socket_read(Channel *channel) {
    char *bytes = channel->grpc->transfer;
    nghttp2_session *session = channel->session;
    for (int i = 0; i < TRANSFERS_AT_ONCE; i++) {
        ssize_t size = receive(channel, bytes, TRANSFER_BYTES);
        if (size <= 0)
            return size != LOST;
        bool is_heard = channel->state == CHANNEL_OPEN && !channel->is_broken;
        if (is_heard && nghttp2_session_mem_recv(session, (uint8_t *)bytes, size) < 0) {
            channel->is_broken = true;
            return nghttp2_session_terminate_session(session, NGHTTP2_PROTOCOL_ERROR) == 0;
        }
        if (!channel->tls && size < TRANSFER_BYTES)
            break;
    }
    return true;
}

// nghttp2 gives one frame at a time, of at most 16 KiB. Returns their size together.
static ssize_t gather(Channel *channel, char *bytes) {
    ssize_t size = 0;
    for (ssize_t more = 1; more > 0 && size < TRANSFER_BYTES; size += more) {
        const uint8_t *frame;
        more = nghttp2_session_mem_send(channel->session, &frame);
        if (more < 0 || more > TRANSFER_BYTES)
            return LOST;
        if (more > 0)
            memcpy(bytes + size, frame, more);
    }
    return size;
}

static bool write_unsent(Channel *channel) {
    ssize_t sent = transmit(channel, channel->unsent + channel->unsent_start,
                            channel->unsent_end - channel->unsent_start);
    if (sent == LOST)
        return false;
    if ((channel->unsent_start += sent) == channel->unsent_end) {
        memory_free(channel->unsent);
        channel->unsent = NULL;
    }
    return true;
}

bool socket_write(Channel *channel) {
    char *bytes = channel->grpc->transfer;
    if (channel->unsent && !write_unsent(channel))
        return false;
    for (int i = 1; !channel->unsent; i++) {
        ssize_t size = gather(channel, bytes);
        if (size <= 0)
            return size != LOST;
        ssize_t sent = i <= TRANSFERS_AT_ONCE ? transmit(channel, bytes, size) : 0;
        if (sent == LOST)
            return false;
        if (sent == size)
            continue;
        channel->unsent_start = 0;
        channel->unsent_end = size - sent;
        if (!(channel->unsent = memory_resize_for(USE_NOTICE, NULL, channel->unsent_end)))
            return false;
        memcpy(channel->unsent, bytes + sent, channel->unsent_end);
    }
    return true;
}
