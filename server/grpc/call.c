// Leads one message through its route, as an exchange. The stages follow in the order of this file.
#include "compute/base/checked.h"
#include "compute/base/clock.h"
#include "compute/base/memory.h"
#include "server/grpc/internal.h"

// For a message that holds only names. So little is always read on the loop.
enum { SMALL_MESSAGE_BYTES = 16 << 10 };

// What one core gets through in LIGHT_COST. A compressed message can inflate a thousandfold.
static const double LIGHT_PLAIN_BYTES = 128 << 10, LIGHT_COMPRESSED_BYTES = 256;
static const double LIGHT_REWRITTEN_BYTES = 2 << 10;

static const Transport GRPC_TRANSPORT;

static Arrival arrival_for(const Stream *stream) {
    switch (stream->method ? stream->method->limit : SIZE_SMALL) {
    case SIZE_OF_BODY:
        return (Arrival){stream->channel->grpc->config->max_body,
                         .advice = "send less, or raise --max-body"};
    case SIZE_OF_MEMORY: return (Arrival){INT32_MAX, .advice = "use PUT /v1/models/NAME"};
    default: return (Arrival){SMALL_MESSAGE_BYTES, .advice = "this method takes only names"};
    }
}

Call *call_open(Stream *stream, bool is_recheck) {
    Channel *channel = stream->channel;
    // As over HTTP, a connection can always have one request, if only to be told of the shortage.
    Call *call = memory_resize_for(channel->call_count ? USE_WORK : USE_NOTICE, NULL, sizeof *call);
    if (!call)
        return NULL;
    memset(&call->stream, 0, sizeof *call - offsetof(Call, stream));
    call->stream = stream;
    call->arrival = arrival_for(stream);
    call->is_recheck = is_recheck;
    STAILQ_INSERT_TAIL(&stream->calls, call, link);
    stream->call_count++;
    stream->incoming = call;
    if (!is_recheck && channel->call_count++ == 0)
        peer_stop_waiting(&channel->peer);

    Exchange *exchange = &call->exchange;
    passage_open(exchange, &GRPC_TRANSPORT, &channel->peer);
    exchange->is_protobuf = true;
    exchange->method = "gRPC";
    exchange->path = stream->path;
    exchange->given = stream->given;
    exchange->deadline = stream->deadline;
    if (stream->method) {
        exchange->route = channel->grpc->routes[stream->method - METHODS];
        exchange->label = stream->method->path;
    }
    passage_watch(exchange);
    return call;
}

void call_refuse(Call *call) {
    call->stream->incoming = NULL;
    call->stream->is_deaf = call->ends_stream = call->is_ready = true;
    call->exchange.progress = EXCHANGE_ANSWERED;
    buffer_clear(&call->exchange.body);
    stream_wake(call->stream);
}

bool call_admit(Call *call) {
    Exchange *exchange = &call->exchange;
    Error *error = &exchange->error;
    const Method *method = call->stream->method;
    if (passage_admit(exchange) && !method)
        error_set(error, ERROR_METHOD_NOT_ALLOWED, NULL,
                  "gemmd has no method %.200s; reflection lists those that it has", exchange->path);
    // The error of such a probe waits for its message.
    if (!error->code || (method && method->is_probe &&
                         (error->code == ERROR_LOADING || error->code == ERROR_STOPPING)))
        return true;
    call_refuse(call);
    return false;
}

static void read_message(Exchange *exchange) {
    Call *call = (Call *)exchange;
    const Stream *stream = call->stream;
    Error cause = {0};
    if (call->arrival.is_compressed &&
        !compression_inflate(&exchange->body, stream->coding, call->arrival.limit, &cause)) {
        exchange->error = cause;
        if (cause.code == ERROR_BAD_REQUEST)
            error_set(&exchange->error, cause.code, "grpc-encoding",
                      "grpc-encoding is %s, but the message is not:%s",
                      CODING_NAMES[stream->coding], strchr(cause.message, ':') + 1);
        return;
    }
    stream->method->read(call);
}

// The intake of a change sets up its state. It expects to come before the body.
static bool begin_change(Exchange *exchange) {
    const Route *route = exchange->route;
    if (!route->changes || !route->intake)
        return true;
    Buffer message = exchange->body;
    exchange->body = (Buffer){0};
    bool begun = route->intake->begin(exchange, 0, &exchange->error);
    buffer_clear(&exchange->body);
    exchange->body = message;
    return begun;
}

static void handle(Exchange *exchange) {
    const Method *method = ((Call *)exchange)->stream->method;
    if (exchange->error.code || exchange->client_left || !begin_change(exchange))
        exchange_answer(exchange);
    else
        (method->handle ? method->handle : exchange->route->handle)(exchange);
}

static bool check_whole(const Call *call, uint64_t now, Error *error) {
    const Stream *stream = call->stream;
    if (!call->arrival.is_whole)
        return fail(error, ERROR_BAD_REQUEST, NULL, "the stream ended %s",
                    call->exchange.received ? "within a message" : "without a message");
    if (call->arrival.is_compressed && !stream->coding)
        return fail(error, ERROR_BAD_REQUEST, "grpc-encoding",
                    "the message is marked as compressed, but grpc-encoding does not say how");
    return !stream->deadline || now < stream->deadline ||
           fail(error, ERROR_DEADLINE_EXCEEDED, "grpc-timeout",
                "the call's deadline passed before its message was in");
}

void call_dispatch(Call *call) {
    Exchange *exchange = &call->exchange;
    exchange->received_at = clock_now();
    if (!check_whole(call, exchange->received_at, &exchange->error)) {
        call_refuse(call);
        return;
    }
    call->stream->incoming = NULL;
    exchange->progress = EXCHANGE_HANDLING;
    double light = call->arrival.is_compressed ? LIGHT_COMPRESSED_BYTES : LIGHT_PLAIN_BYTES;
    double cost = LIGHT_COST * (double)exchange->body.size / light;
    exchange_work(exchange, (Effort){.cost = call->stream->method->limit == SIZE_SMALL ? 0 : cost},
                  read_message, handle);
}

// A reply is compressed as the stream's messages are.
static void write_message(Exchange *exchange) {
    Call *call = (Call *)exchange;
    const Stream *stream = call->stream;
    Buffer *reply = &exchange->reply;
    bool had_failed = call->ends_stream = exchange->error.code;
    if (stream->method->write)
        stream->method->write(call);
    call->ends_stream |= !had_failed && exchange->error.code;
    if (!call->ends_stream)
        call->ends_stream = !((!reply->failed || fail_out_of_memory(&exchange->error)) &&
                              compression_deflate(reply, stream->coding, &exchange->error));
    grpc_write_prefix(call->prefix, stream->coding, reply->size);
    call->is_written = true;
}

static void on_written(Exchange *exchange) {
    Call *call = (Call *)exchange;
    call->ends_stream |= !call->is_written;
    if (call->ends_stream)
        buffer_clear(&exchange->reply);
    call->is_ready = true;
    stream_wake(call->stream);
}

static void answer(Exchange *exchange) {
    const Stream *stream = ((Call *)exchange)->stream;
    exchange->on_client_left = NULL;
    if (exchange->error.code)
        buffer_clear(&exchange->reply);
    double size = (double)exchange->reply.size, cost = 0;
    if (stream->coding || stream->method->reply_type)
        cost = LIGHT_COST * size / LIGHT_REWRITTEN_BYTES;
    else if (stream->method->write)
        cost = LIGHT_COST * size / LIGHT_PLAIN_BYTES;
    // A drain does not wait for a call that came after it began, so that one must not leave the
    // loop.
    exchange_work(exchange, (Effort){.cost = exchange->holds_drain ? cost : 0}, write_message,
                  on_written);
}

void call_close(Call *call) {
    Stream *stream = call->stream;
    Channel *channel = stream->channel;
    if (call->is_recheck)
        call->exchange.progress = EXCHANGE_SENDING; // so that it does not count as abandoned
    else if (--channel->call_count == 0 && channel->state != CHANNEL_CLOSED)
        peer_await_request(&channel->peer);
    passage_close(&call->exchange);
    STAILQ_REMOVE(&stream->calls, call, Call, link);
    stream->call_count--;
    buffer_clear(&call->id);
    memory_free(call);
}

static const char *find_header(const Exchange *exchange, const char *name) {
    const Buffer *headers = &((const Call *)exchange)->stream->headers;
    for (const char *key = headers->bytes; key < headers->bytes + headers->size;) {
        const char *value = key + strlen(key) + 1;
        if (strcasecmp(key, name) == 0)
            return value;
        key = value + strlen(value) + 1;
    }
    return NULL;
}

static void interrupt(Exchange *exchange) {
    call_refuse((Call *)exchange);
}

static void abort_stream(Exchange *exchange) {
    stream_reset(((Call *)exchange)->stream, NGHTTP2_CANCEL);
}

static const Transport GRPC_TRANSPORT = {
    .header = find_header, .answer = answer, .interrupt = interrupt, .abort = abort_stream};
