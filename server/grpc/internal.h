// What the files of grpc/ share. Each file calls only those that stand above it here.
//
// A channel is a client's connection. It carries streams, one for each RPC. A stream carries calls:
// one message with its answer, which is one exchange. A unary RPC has a single call.
//
// Whatever happens to a stream or a channel only wakes it. The work is done just before the loop
// sleeps, so nothing is freed under a caller, and many answers leave in one write.
#pragma once

#include <nghttp2/nghttp2.h>

#include "proto/grpc/call.h"
#include "server/grpc/grpc.h"
#include "server/transport/passage.h"

enum {
    MAX_STREAMS = 256,           // of a channel, at once
    MAX_STREAM_CALLS = 64,       // unanswered; further messages wait in the backlog
    MAX_HEADER_BYTES = 16 << 10, // of a stream
    STREAM_WINDOW = 1 << 20,     // bounds the backlog
    CHANNEL_WINDOW = 16 << 20,
    TRANSFER_BYTES = 64 << 10, // of one read or write
    MAX_METHODS = 20,
};

typedef struct Method Method;
typedef struct Stream Stream;
typedef struct Channel Channel;

// The values of grpc.health.v1.
typedef enum { HEALTH_UNTOLD, HEALTH_SERVING, HEALTH_NOT_SERVING, HEALTH_NO_SERVICE } Health;

typedef struct Call {
    Exchange exchange; // first, so that it leads back here
    Stream *stream;
    Arrival arrival;
    Buffer id;        // of a streamed inference, for its error
    Health health;    // that its reply tells
    bool is_recheck;  // of a health watch: no client sent it, and it is not recorded
    bool is_written;  // its errand was not cut short
    bool is_ready;    // its handler is done, and its reply is a message
    bool ends_stream; // it has no reply: its error is the stream's status
    char prefix[PREFIX_SIZE];
    size_t sent; // of the prefix and the reply
    STAILQ_ENTRY(Call) link;
} Call;

struct Stream {
    Channel *channel;
    int32_t id;
    Buffer headers;                    // NAME\0VALUE\0...
    bool has_long_headers, is_foreign; // a foreign one is not gRPC at all
    RequestHeaders given;
    const char *path;
    const Method *method; // NULL if there is none at the path
    Coding coding;
    uint64_t deadline; // or 0

    Buffer backlog;
    Call *incoming;            // the last call, until its message is in
    STAILQ_HEAD(, Call) calls; // in the order of their messages, and so of their answers
    size_t call_count;
    Health health;        // the last that was told
    const char *farewell; // why the server ends it, if it does

    bool input_ended; // by the client
    bool is_deaf;     // it takes no more messages
    bool is_watching, has_responded, is_closed, is_awake;
    LIST_ENTRY(Stream) link;
    STAILQ_ENTRY(Stream) wake_link;
};

typedef enum {
    CHANNEL_HANDSHAKING,
    CHANNEL_OPEN,
    CHANNEL_LINGERING, // all is sent, and the client is given time to read it
    CHANNEL_CLOSED     // it lasts until the handlers of its calls have answered
} ChannelState;

struct Channel {
    Peer peer; // first, so that it leads back here
    Grpc *grpc;
    ChannelState state;
    gnutls_session_t tls; // NULL without TLS
    nghttp2_session *session;
    uv_poll_t poll;
    uv_timer_t timer; // for health watches, or for its end
    int events, open_handles;
    char *unsent; // what the socket did not take
    size_t unsent_start, unsent_end;

    LIST_HEAD(, Stream) streams;
    size_t call_count; // without rechecks
    bool has_watch;    // that the timer is yet to be set for
    bool is_broken;    // nghttp2 gave up on what the client sent
    bool is_ending, is_dismissed, holds_drain, is_awake;
    LIST_ENTRY(Channel) link;
    STAILQ_ENTRY(Channel) wake_link;
};

struct Grpc {
    Desk *desk;
    const Config *config;
    const Route *routes[MAX_METHODS]; // of each method
    nghttp2_session_callbacks *callbacks;
    nghttp2_option *options;
    uv_prepare_t before_sleep;
    LIST_HEAD(, Channel) channels;
    STAILQ_HEAD(, Stream) woken_streams;
    STAILQ_HEAD(, Channel) woken_channels;
    char transfer[2 * TRANSFER_BYTES]; // a write may end with a whole frame more
};

// wake.c

void channel_wake(Channel *channel);
void stream_wake(Stream *stream);

// Parts the stream from nghttp2. Its calls are then abandoned.
void stream_close(Stream *stream);

// The same, and tells the client so with this code of HTTP/2.
void stream_reset(Stream *stream, uint32_t code);

// methods.c

typedef enum {
    UNARY,
    STREAMING, // many messages each way
    WATCHING,  // one message in, and an answer whenever it changes
} Flow;

typedef enum { SIZE_SMALL, SIZE_OF_BODY, SIZE_OF_MEMORY } SizeLimit;

struct Method {
    const char *path;
    const char *verb, *pattern; // of the route that serves it
    // Both may run off the loop. They turn the message into what the route expects, and the route's
    // answer or error into a message. An error that is left ends the stream.
    void (*read)(Call *call);
    void (*write)(Call *call);
    const char *reply_type, *reply_field; // see message_from_json
    void (*handle)(Exchange *exchange);   // in place of the route's
    Flow flow;
    SizeLimit limit;
    bool is_probe; // it answers "no" while the server loads or stops
};

extern const Method METHODS[]; // they end at one without a path

// call.c

// Adds an incoming call to the stream. NULL if memory is short.
Call *call_open(Stream *stream, bool is_recheck);

// Decides from the stream's headers whether it is served, and refuses it if not.
bool call_admit(Call *call);

// Ends the stream with the call's error, after the answers before it.
void call_refuse(Call *call);

// Hands a whole message to its route.
void call_dispatch(Call *call);

void call_close(Call *call);

// response.c

// Has nghttp2 send what the stream has ready.
void response_advance(Stream *stream);

// stream.c

// NULL if memory is short.
Stream *stream_open(Channel *channel, int32_t id);
void stream_add_header(Stream *stream, nghttp2_vec name, nghttp2_vec value);
void stream_begin(Stream *stream);
void stream_take(Stream *stream, const char *bytes, size_t size);

// Has a watch look at the health again.
void stream_recheck(Stream *stream);

// Takes no new message, and ends with UNAVAILABLE once the earlier ones are answered.
void stream_end(Stream *stream, const char *reason);

// For a woken stream. It frees one that is closed, once its handlers have answered.
void stream_advance(Stream *stream);

// session.c

bool sessions_prepare(Grpc *grpc);
bool session_open(Channel *channel);

// socket.c

bool socket_begin_tls(Channel *channel);

// These return false when the connection is lost.
bool socket_shake_hands(Channel *channel);
bool socket_read(Channel *channel);
bool socket_write(Channel *channel);

// channel.c

void channel_open(Grpc *grpc, int socket);

// Sends GOAWAY, and closes the channel once its calls are answered.
void channel_end(Channel *channel, const char *reason);
void channel_close(Channel *channel);

// For a woken channel. It frees one that is closed, once its streams are gone.
void channel_advance(Channel *channel);
