// Sends a stream's answers in order: headers, a message for each call, and the status as trailers.
#include "compute/base/checked.h"
#include "proto/text/decimal.h"
#include "server/grpc/internal.h"

typedef struct {
    nghttp2_nv fields[8 + MAX_EXTRA_HEADERS];
    size_t count;
    char status[DECIMAL_SIZE];
    StatusText message;
} Fields;

// nghttp2 copies both strings, and makes the name lower case.
static void add(Fields *fields, const char *name, const char *value, uint8_t flags) {
    fields->fields[fields->count++] =
        (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), flags};
}

static void add_headers(Fields *fields, const Stream *stream, const Call *first) {
    add(fields, ":status", stream->is_foreign ? "415" : "200", 0);
    add(fields, "content-type", "application/grpc", 0);
    add(fields, "grpc-accept-encoding", "identity,deflate,gzip", 0);
    if (stream->coding)
        add(fields, "grpc-encoding", CODING_NAMES[stream->coding], 0);
    if (!first)
        return;
    // These differ each time, and would only push the others out of HPACK's table.
    const Exchange *exchange = &first->exchange;
    add(fields, "x-request-id", exchange->request_id, NGHTTP2_NV_FLAG_NO_INDEX);
    bool is_unary = stream->method && stream->method->flow == UNARY;
    for (size_t i = 0; is_unary && i < MAX_EXTRA_HEADERS && exchange->headers[i].name; i++)
        add(fields, exchange->headers[i].name, exchange->headers[i].value,
            NGHTTP2_NV_FLAG_NO_INDEX);
}

// `failed` is the call that ends the stream, or NULL.
static void add_status(Fields *fields, const Stream *stream, const Call *failed) {
    const char *message = failed ? failed->exchange.error.message : stream->farewell;
    ErrorCode code = failed ? failed->exchange.error.code : message ? ERROR_STOPPING : ERROR_NONE;
    *decimal_write_unsigned(fields->status, grpc_status(code)) = '\0';
    add(fields, "grpc-status", fields->status, 0);
    if (message) {
        grpc_spell_message(message, &fields->message);
        add(fields, "grpc-message", fields->message.text, NGHTTP2_NV_FLAG_NO_INDEX);
    }
    if (failed)
        add(fields, "gemmd-error", error_code_name(code), 0);
}

// The call whose answer is to be sent now, or NULL. From here on its client must read in time.
static Call *next_answer(Stream *stream) {
    Call *call;
    while ((call = STAILQ_FIRST(&stream->calls)) && call->is_ready) {
        if (call->exchange.progress == EXCHANGE_SENDING)
            return call;
        if (!call->is_recheck || call->ends_stream || call->health != stream->health) {
            stream->health = call->health;
            passage_conclude(&call->exchange);
            return call;
        }
        call_close(call);
    }
    return NULL;
}

static bool is_over(const Stream *stream, const Call *next) {
    return next ? next->ends_stream
                : stream->call_count == 0 && stream->is_deaf && !stream->is_watching;
}

// Returns how much of the call's prefix and reply it copied.
static size_t copy_part(Call *call, uint8_t *to, size_t room) {
    const Buffer *reply = &call->exchange.reply;
    bool in_prefix = call->sent < PREFIX_SIZE;
    size_t size = size_min(PREFIX_SIZE + (in_prefix ? 0 : reply->size) - call->sent, room);
    memcpy(to, in_prefix ? call->prefix + call->sent : reply->bytes + call->sent - PREFIX_SIZE,
           size);
    call->sent += size;
    return size;
}

static ssize_t provide(nghttp2_session *session, int32_t id, uint8_t *frame, size_t room,
                       uint32_t *flags, nghttp2_data_source *source, void *channel) {
    (void)source, (void)channel;
    Stream *stream = nghttp2_session_get_stream_user_data(session, id);
    if (!stream)
        return NGHTTP2_ERR_DEFERRED; // its reset is on the way
    size_t size = 0;
    Call *call;
    while ((call = next_answer(stream)) && !call->ends_stream && size < room) {
        size += copy_part(call, frame + size, room - size);
        if (call->sent == PREFIX_SIZE + call->exchange.reply.size)
            call_close(call);
    }
    if (stream->backlog.size > 0 && stream->call_count < MAX_STREAM_CALLS)
        stream_wake(stream);
    if (!is_over(stream, call))
        return size > 0 ? (ssize_t)size : NGHTTP2_ERR_DEFERRED;
    Fields trailers;
    trailers.count = 0;
    add_status(&trailers, stream, call);
    *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
    return nghttp2_submit_trailer(session, id, trailers.fields, trailers.count) == 0
               ? (ssize_t)size
               : NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

void response_advance(Stream *stream) {
    nghttp2_session *session = stream->channel->session;
    const Call *call = next_answer(stream);
    bool has_only_status = is_over(stream, call);
    if (!call && !has_only_status)
        return;
    if (stream->has_responded) {
        nghttp2_session_resume_data(session, stream->id);
        return;
    }
    stream->has_responded = true;
    Fields fields;
    fields.count = 0;
    add_headers(&fields, stream, call);
    if (has_only_status)
        add_status(&fields, stream, call);
    nghttp2_data_provider messages = {.read_callback = provide};
    if (nghttp2_submit_response(session, stream->id, fields.fields, fields.count,
                                has_only_status ? NULL : &messages) != 0)
        stream_reset(stream, NGHTTP2_INTERNAL_ERROR);
}
