// Reads a stream's headers, and cuts its bytes into the messages of its calls.
#include "compute/base/checked.h"
#include "compute/base/clock.h"
#include "compute/base/memory.h"
#include "server/grpc/internal.h"

Stream *stream_open(Channel *channel, int32_t id) {
    Stream *stream =
        memory_resize_for(channel->call_count ? USE_WORK : USE_NOTICE, NULL, sizeof *stream);
    if (!stream)
        return NULL;
    *stream = (Stream){channel, id, .path = ""};
    STAILQ_INIT(&stream->calls);
    LIST_INSERT_HEAD(&channel->streams, stream, link);
    return stream;
}

// nghttp2 ends both with a NUL, and lets none stand within.
void stream_add_header(Stream *stream, nghttp2_vec name, nghttp2_vec value) {
    Buffer *headers = &stream->headers;
    stream->has_long_headers |= headers->size + name.len + value.len + 2 > MAX_HEADER_BYTES;
    if (stream->has_long_headers)
        return;
    buffer_append(headers, name.base, name.len + 1);
    buffer_append(headers, value.base, value.len + 1);
}

static bool read_headers(Stream *stream, Error *error) {
    const char *verb = "", *type = NULL, *timeout = NULL, *coding = NULL;
    const char *name = stream->headers.bytes, *end = name + stream->headers.size;
    for (const char *value; name < end; name = value + strlen(value) + 1) {
        size_t length = strlen(name);
        value = name + length + 1;
        if (strcmp(name, ":path") == 0)
            stream->path = value;
        else if (strcmp(name, ":method") == 0)
            verb = value;
        else if (strcmp(name, "content-type") == 0)
            type = value;
        else if (strcmp(name, "grpc-timeout") == 0)
            timeout = value;
        else if (strcmp(name, "grpc-encoding") == 0)
            coding = value;
        else
            headers_note(&stream->given, name, length, value);
    }
    for (const Method *method = METHODS; method->path && !stream->method; method++)
        if (strcmp(method->path, stream->path) == 0)
            stream->method = method;
    if (stream->has_long_headers)
        return fail(error, ERROR_TOO_LARGE, NULL, "the call's metadata has over %d bytes",
                    MAX_HEADER_BYTES);
    stream->is_foreign = strcmp(verb, "POST") != 0 || !grpc_is_content_type(type);
    if (stream->is_foreign)
        return fail(
            error, ERROR_BAD_REQUEST, "content-type",
            "this port takes only gRPC, as POST with application/grpc; HTTP is at --listen");
    uint64_t allowed;
    if (!grpc_read_timeout(timeout, &allowed, error))
        return false;
    stream->deadline = allowed ? size_add(clock_now(), allowed) : 0;
    return grpc_read_coding(coding, &stream->coding, error);
}

// `refusal` may be NULL.
static void open_call(Stream *stream, const Error *refusal) {
    Call *call = call_open(stream, false);
    if (!call) {
        // Only a stream of which nothing was served may be tried again unasked.
        bool is_unserved = stream->call_count == 0 && !stream->has_responded;
        stream_reset(stream, is_unserved ? NGHTTP2_REFUSED_STREAM : NGHTTP2_ENHANCE_YOUR_CALM);
        return;
    }
    if (refusal)
        call->exchange.error = *refusal;
    call_admit(call);
}

// Each message of a streaming method is admitted as it comes, so a revoked key ends its streams.
void stream_begin(Stream *stream) {
    Error error;
    if (stream->headers.failed)
        stream_reset(stream, NGHTTP2_REFUSED_STREAM);
    else if (!read_headers(stream, &error))
        open_call(stream, &error);
    else if (!stream->method || stream->method->flow != STREAMING)
        open_call(stream, NULL);
}

static size_t fill_call(Call *call, const char *bytes, size_t size) {
    Exchange *exchange = &call->exchange;
    Stream *stream = call->stream;
    size_t taken = 0;
    if (call->arrival.is_whole) {
        error_set(&exchange->error, ERROR_BAD_REQUEST, NULL,
                  "this method takes one message, but more bytes follow it");
        call_refuse(call);
    } else if (!arrival_take(&call->arrival, &exchange->body, bytes, size, &taken,
                             &exchange->error)) {
        call_refuse(call);
    }
    exchange->received += taken;
    if (stream->incoming && call->arrival.is_whole && stream->method->flow == STREAMING) {
        stream->is_deaf = stream->farewell;
        call_dispatch(call);
    }
    return taken;
}

// Returns how many bytes it used up. The client may then send so many more.
static size_t feed(Stream *stream, const char *bytes, size_t size) {
    size_t used = 0;
    while (used < size && !stream->is_deaf) {
        if (stream->incoming)
            used += fill_call(stream->incoming, bytes + used, size - used);
        else if (stream->call_count < MAX_STREAM_CALLS)
            open_call(stream, NULL);
        else
            break;
    }
    if (stream->is_deaf)
        return size;
    nghttp2_session_consume_stream(stream->channel->session, stream->id, used);
    return used;
}

void stream_take(Stream *stream, const char *bytes, size_t size) {
    size_t used = stream->backlog.size ? 0 : feed(stream, bytes, size);
    if (used < size)
        buffer_append(&stream->backlog, bytes + used, size - used);
    if (stream->backlog.failed)
        stream_reset(stream, NGHTTP2_ENHANCE_YOUR_CALM);
}

static void feed_backlog(Stream *stream) {
    Buffer *backlog = &stream->backlog;
    size_t used = feed(stream, backlog->bytes, backlog->size);
    backlog->size -= used;
    if (backlog->size == 0)
        buffer_clear(backlog);
    else if (used > 0)
        memmove(backlog->bytes, backlog->bytes + used, backlog->size);
}

static void end_input(Stream *stream) {
    stream->is_deaf = true;
    stream->is_watching = stream->method->flow == WATCHING && !stream->farewell;
    stream->channel->has_watch |= stream->is_watching;
    if (stream->incoming)
        call_dispatch(stream->incoming);
}

void stream_recheck(Stream *stream) {
    if (!stream->is_watching || stream->is_closed || stream->call_count > 0 ||
        stream->health == HEALTH_NO_SERVICE)
        return;
    Call *call = call_open(stream, true);
    if (call && call_admit(call)) {
        call->arrival.is_whole = true;
        call_dispatch(call);
    }
}

void stream_end(Stream *stream, const char *reason) {
    const Method *method = stream->method;
    if (!method || method->flow == UNARY || (stream->is_deaf && !stream->is_watching))
        return;
    stream_recheck(stream);
    stream->is_watching = false;
    stream->is_deaf |= !stream->incoming;
    stream->farewell = reason;
    stream_wake(stream);
}

static void free_when_answered(Stream *stream) {
    for (Call *call = STAILQ_FIRST(&stream->calls), *next; call; call = next) {
        next = STAILQ_NEXT(call, link);
        if (call->is_ready || call == stream->incoming)
            call_close(call);
        else
            passage_abandon(&call->exchange);
    }
    stream->incoming = NULL;
    if (stream->call_count > 0 || stream->is_awake)
        return;
    LIST_REMOVE(stream, link);
    buffer_clear(&stream->headers);
    buffer_clear(&stream->backlog);
    memory_free(stream);
}

void stream_advance(Stream *stream) {
    channel_wake(stream->channel);
    if (stream->is_closed) {
        free_when_answered(stream);
        return;
    }
    if (stream->backlog.size > 0)
        feed_backlog(stream);
    if (stream->input_ended && !stream->is_deaf && stream->backlog.size == 0)
        end_input(stream);
    if (!stream->is_closed)
        response_advance(stream);
}
