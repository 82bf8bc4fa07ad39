// The life of a connection, from its socket to its close.
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "compute/base/memory.h"
#include "server/grpc/internal.h"

enum {
    RECHECK_MS = 2000, // of health watches
    // A socket that is closed while its client still sends is reset, and loses what it has not
    // sent.
    LINGER_MS = 1000,
    // A client that reads nothing is not read either, once so many frames wait for it.
    MAX_QUEUED_FRAMES = 4 * MAX_STREAMS,
};

static void free_if_done(Channel *channel) {
    if (channel->open_handles == 0 && LIST_EMPTY(&channel->streams) && !channel->is_awake)
        free(channel);
}

static void on_handle_closed(uv_handle_t *handle) {
    Channel *channel = handle->data;
    channel->open_handles--;
    free_if_done(channel);
}

static void close_streams(Channel *channel) {
    for (Stream *stream = LIST_FIRST(&channel->streams); stream; stream = LIST_NEXT(stream, link))
        stream_close(stream);
}

void channel_close(Channel *channel) {
    Desk *desk = channel->peer.desk;
    channel->state = CHANNEL_CLOSED;
    close_streams(channel);
    nghttp2_session_del(channel->session);
    if (channel->tls)
        gnutls_deinit(channel->tls);
    memory_free(channel->unsent);
    uv_close((uv_handle_t *)&channel->poll, on_handle_closed);
    uv_close((uv_handle_t *)&channel->timer, on_handle_closed);
    peer_close(&channel->peer);
    close(channel->peer.socket);
    LIST_REMOVE(channel, link);
    desk_lose_connection(desk);
    if (channel->holds_drain)
        desk_release_hold(desk);
}

static void on_events(uv_poll_t *poll, int status, int events) {
    Channel *channel = poll->data;
    bool lives = status == 0;
    if (lives && channel->state == CHANNEL_HANDSHAKING)
        lives = socket_shake_hands(channel);
    else if (lives && events & UV_READABLE)
        lives = socket_read(channel);
    if (lives)
        channel_wake(channel);
    else
        channel_close(channel);
}

static void await(Channel *channel, int events) {
    if (events != channel->events)
        uv_poll_start(&channel->poll, channel->events = events, on_events);
}

static void on_recheck(uv_timer_t *timer) {
    Channel *channel = timer->data;
    for (Stream *stream = LIST_FIRST(&channel->streams); stream; stream = LIST_NEXT(stream, link)) {
        stream_recheck(stream);
        channel->has_watch |= stream->is_watching;
    }
    channel_wake(channel);
}

static void on_overdue(uv_timer_t *timer) {
    channel_close(timer->data);
}

static void linger(Channel *channel) {
    channel->state = CHANNEL_LINGERING;
    close_streams(channel);
    if (channel->tls)
        gnutls_bye(channel->tls, GNUTLS_SHUT_WR);
    shutdown(channel->peer.socket, SHUT_WR);
    await(channel, UV_READABLE);
    uv_timer_start(&channel->timer, on_overdue, LINGER_MS, 0);
}

// While there are calls, their own limits on time hold.
static void set_timer(Channel *channel) {
    uv_timer_t *timer = &channel->timer;
    if (uv_is_active((uv_handle_t *)timer))
        return;
    if (channel->is_ending && channel->call_count == 0)
        uv_timer_start(timer, on_overdue, channel->grpc->config->download_timeout_ms, 0);
    else if (!channel->is_ending && channel->has_watch)
        uv_timer_start(timer, on_recheck, RECHECK_MS, 0);
    channel->has_watch = false;
}

static void flush(Channel *channel) {
    nghttp2_session *session = channel->session;
    if (!socket_write(channel) || channel->is_dismissed) {
        channel_close(channel);
    } else if (!channel->unsent && !nghttp2_session_want_read(session) &&
               !nghttp2_session_want_write(session)) {
        linger(channel);
    } else {
        bool is_flooded =
            channel->unsent && nghttp2_session_get_outbound_queue_size(session) > MAX_QUEUED_FRAMES;
        await(channel, (is_flooded ? 0 : UV_READABLE) | (channel->unsent ? UV_WRITABLE : 0));
        set_timer(channel);
    }
}

void channel_advance(Channel *channel) {
    switch (channel->state) {
    case CHANNEL_HANDSHAKING:
        await(channel, gnutls_record_get_direction(channel->tls) ? UV_WRITABLE : UV_READABLE);
        break;
    case CHANNEL_OPEN: flush(channel); break;
    case CHANNEL_LINGERING: break;
    case CHANNEL_CLOSED: free_if_done(channel);
    }
}

void channel_end(Channel *channel, const char *reason) {
    if (channel->state == CHANNEL_HANDSHAKING)
        channel_close(channel);
    if (channel->state != CHANNEL_OPEN || channel->is_ending)
        return;
    channel->is_ending = true;
    uv_timer_stop(&channel->timer);
    for (Stream *stream = LIST_FIRST(&channel->streams); stream; stream = LIST_NEXT(stream, link))
        stream_end(stream, reason);
    nghttp2_submit_goaway(channel->session, 0,
                          nghttp2_session_get_last_proc_stream_id(channel->session),
                          NGHTTP2_NO_ERROR, NULL, 0);
    channel_wake(channel);
}

// Another client may be waiting for its place, so it gets one write to say goodbye.
static void dismiss(Peer *peer) {
    Channel *channel = (Channel *)peer;
    if (channel->state != CHANNEL_OPEN) {
        channel_close(channel);
        return;
    }
    channel->is_dismissed = true;
    channel_end(channel, "the connection was idle for --idle-timeout-s, or its place was needed "
                         "under --max-connections; open a new stream");
    channel_wake(channel);
}

void channel_open(Grpc *grpc, int socket) {
    uv_loop_t *loop = &grpc->desk->loop->uv;
    Channel *channel = calloc(1, sizeof *channel);
    if (!channel || uv_poll_init(loop, &channel->poll, socket) != 0) {
        free(channel);
        close(socket);
        desk_lose_connection(grpc->desk);
        return;
    }
    uv_timer_init(loop, &channel->timer);
    channel->poll.data = channel->timer.data = channel;
    channel->open_handles = 2;
    channel->grpc = grpc;
    channel->state = grpc->config->tls_cert ? CHANNEL_HANDSHAKING : CHANNEL_OPEN;
    LIST_INSERT_HEAD(&grpc->channels, channel, link);
    peer_open(&channel->peer, grpc->desk, socket);
    channel->peer.dismiss = dismiss;
    if (session_open(channel) && (!grpc->config->tls_cert || socket_begin_tls(channel)))
        channel_wake(channel);
    else
        channel_close(channel);
}
