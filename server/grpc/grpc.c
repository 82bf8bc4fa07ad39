// Keeps a loop's channels, and advances those that were woken.
#include <assert.h>
#include <stdlib.h>

#include "server/grpc/internal.h"

// Streams come first, so that a channel writes all that they have.
static void advance(uv_prepare_t *before_sleep) {
    Grpc *grpc = before_sleep->data;
    for (;;) {
        Stream *stream = STAILQ_FIRST(&grpc->woken_streams);
        Channel *channel = STAILQ_FIRST(&grpc->woken_channels);
        if (stream) {
            STAILQ_REMOVE_HEAD(&grpc->woken_streams, wake_link);
            stream->is_awake = false;
            stream_advance(stream);
        } else if (channel) {
            STAILQ_REMOVE_HEAD(&grpc->woken_channels, wake_link);
            channel->is_awake = false;
            channel_advance(channel);
        } else {
            return;
        }
    }
}

static void adopt(void *grpc, int socket) {
    channel_open(grpc, socket);
}

// A channel holds the drain too, as its last answers may still be on their way.
static void drain(void *server) {
    Grpc *grpc = server;
    for (Channel *channel = LIST_FIRST(&grpc->channels), *next; channel; channel = next) {
        next = LIST_NEXT(channel, link);
        channel->holds_drain = true;
        grpc->desk->drain_holds++;
        channel_end(channel, "the server is stopping; try again");
    }
}

static const Route *find_route(const Route *route, const Method *method) {
    while (route->method && (strcmp(route->method, method->verb) != 0 ||
                             strcmp(route->pattern, method->pattern) != 0))
        route++;
    assert(route->method);
    return route;
}

static void free_grpc(Grpc *grpc) {
    nghttp2_session_callbacks_del(grpc->callbacks);
    nghttp2_option_del(grpc->options);
    free(grpc);
}

Grpc *grpc_create(Desk *desk, Error *error) {
    const FrontOptions *options = &desk->front->options;
    Grpc *grpc = calloc(1, sizeof *grpc);
    if (!grpc || !sessions_prepare(grpc)) {
        if (grpc)
            free_grpc(grpc);
        error_set_out_of_memory(error);
        return NULL;
    }
    grpc->desk = desk;
    grpc->config = options->config;
    for (size_t i = 0; METHODS[i].path; i++) {
        grpc->routes[i] = find_route(options->routes, &METHODS[i]);
        metrics_declare_route(options->metrics, METHODS[i].path);
    }
    STAILQ_INIT(&grpc->woken_streams);
    STAILQ_INIT(&grpc->woken_channels);
    uv_prepare_init(&desk->loop->uv, &grpc->before_sleep);
    grpc->before_sleep.data = grpc;
    uv_prepare_start(&grpc->before_sleep, advance);
    desk->doors[PROTOCOL_GRPC] = (Door){grpc, adopt, drain};
    return grpc;
}

static void on_closed(uv_handle_t *handle) {
    free_grpc(handle->data);
}

// Any calls that are left came after the drain began, and none of those waits for a handler.
void grpc_destroy(Grpc *grpc) {
    if (!grpc)
        return;
    advance(&grpc->before_sleep);
    while (!LIST_EMPTY(&grpc->channels))
        channel_close(LIST_FIRST(&grpc->channels));
    advance(&grpc->before_sleep);
    uv_close((uv_handle_t *)&grpc->before_sleep, on_closed);
}
