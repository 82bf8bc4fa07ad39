// What any part may do to a stream or a channel, at any time.
#include "server/grpc/internal.h"

void channel_wake(Channel *channel) {
    if (!channel->is_awake)
        STAILQ_INSERT_TAIL(&channel->grpc->woken_channels, channel, wake_link);
    channel->is_awake = true;
}

void stream_wake(Stream *stream) {
    if (!stream->is_awake)
        STAILQ_INSERT_TAIL(&stream->channel->grpc->woken_streams, stream, wake_link);
    stream->is_awake = true;
}

void stream_close(Stream *stream) {
    if (stream->is_closed)
        return;
    stream->is_closed = stream->is_deaf = true;
    nghttp2_session_set_stream_user_data(stream->channel->session, stream->id, NULL);
    stream_wake(stream);
}

void stream_reset(Stream *stream, uint32_t code) {
    if (!stream->is_closed)
        nghttp2_submit_rst_stream(stream->channel->session, 0, stream->id, code);
    stream_close(stream);
}
