// Passes what nghttp2 reads on to the streams. The library itself holds a client to the rules of
// HTTP/2, and ends a connection that floods it with resets, pings or CONTINUATION frames.
#include "compute/base/checked.h"
#include "server/grpc/internal.h"

static bool opens_stream(const nghttp2_frame *frame) {
    return frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST;
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *channel) {
    int32_t id = frame->hd.stream_id;
    if (!opens_stream(frame))
        return 0;
    Stream *stream = stream_open(channel, id);
    int status = stream ? nghttp2_session_set_stream_user_data(session, id, stream)
                        : nghttp2_submit_rst_stream(session, 0, id, NGHTTP2_REFUSED_STREAM);
    return status == 0 ? 0 : NGHTTP2_ERR_CALLBACK_FAILURE;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, nghttp2_rcbuf *name,
                     nghttp2_rcbuf *value, uint8_t flags, void *channel) {
    (void)flags, (void)channel;
    Stream *stream = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    if (stream && opens_stream(frame))
        stream_add_header(stream, nghttp2_rcbuf_get_buf(name), nghttp2_rcbuf_get_buf(value));
    return 0;
}

static bool ends_stream(const nghttp2_frame *frame) {
    return (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
           frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *channel) {
    (void)channel;
    Stream *stream = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    if (stream && opens_stream(frame))
        stream_begin(stream);
    if (stream && ends_stream(frame)) {
        stream->input_ended = true;
        stream_wake(stream);
    }
    return 0;
}

// Only a stream's own window holds its client back, so that it cannot stall the others.
static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *bytes,
                   size_t size, void *channel) {
    (void)flags, (void)channel;
    Stream *stream = nghttp2_session_get_stream_user_data(session, id);
    if (stream)
        stream_take(stream, (const char *)bytes, size);
    return nghttp2_session_consume_connection(session, size) == 0 ? 0
                                                                  : NGHTTP2_ERR_CALLBACK_FAILURE;
}

// After its status, a client that still sends is told to stop.
static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *channel) {
    (void)channel;
    Stream *stream = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    if (stream && ends_stream(frame) && !stream->input_ended)
        stream_reset(stream, NGHTTP2_NO_ERROR);
    return 0;
}

static int on_stream_closed(nghttp2_session *session, int32_t id, uint32_t code, void *channel) {
    (void)code, (void)channel;
    Stream *stream = nghttp2_session_get_stream_user_data(session, id);
    if (stream)
        stream_close(stream);
    return 0;
}

bool sessions_prepare(Grpc *grpc) {
    if (nghttp2_session_callbacks_new(&grpc->callbacks) != 0 ||
        nghttp2_option_new(&grpc->options) != 0)
        return false;
    nghttp2_session_callbacks *callbacks = grpc->callbacks;
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback2(callbacks, on_header);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
    nghttp2_option_set_no_auto_window_update(grpc->options, true);
    nghttp2_option_set_no_closed_streams(grpc->options, true);
    return true;
}

bool session_open(Channel *channel) {
    static const nghttp2_settings_entry SETTINGS[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, MAX_STREAMS},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, MAX_HEADER_BYTES},
        {NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, 1},
    };
    const Grpc *grpc = channel->grpc;
    nghttp2_session **session = &channel->session;
    return nghttp2_session_server_new2(session, grpc->callbacks, channel, grpc->options) == 0 &&
           nghttp2_submit_settings(*session, 0, SETTINGS, COUNT_OF(SETTINGS)) == 0 &&
           nghttp2_session_set_local_window_size(*session, 0, 0, CHANNEL_WINDOW) == 0;
}
