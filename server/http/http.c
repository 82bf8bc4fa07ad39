// Starts a libmicrohttpd daemon without a socket of its own to listen on, and ends it cleanly.
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "compute/base/checked.h"
#include "server/http/internal.h"

// The library zeroes this after each request, so more would slow small ones down. It must hold a
// request's headers, and bodies are read in halves of it.
enum { CONNECTION_POOL_BYTES = 16 * 1024 };

static void on_readable(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    runner_wake(poll->data);
}

// The library needs an address, which nothing here asks it for.
static void adopt(void *server, int socket) {
    static const struct sockaddr_in NOWHERE = {.sin_family = AF_INET};
    Http *http = server;
    http->unopened++;
    MHD_add_connection(http->daemon, socket, (const struct sockaddr *)&NOWHERE, sizeof NOWHERE);
    runner_wake(http);
}

// A decoded %00 would cut the text short, and so name something else.
static size_t unescape(void *context, struct MHD_Connection *connection, char *text) {
    (void)context, (void)connection;
    return strstr(text, "%00") ? strlen(text) : MHD_http_unescape(text);
}

static struct MHD_Daemon *start_daemon(Http *http) {
    // The library insists on a pair of its own, though each connection is lent the current one.
    const Identity *first = http->desk->front->certificate.identity;
    struct MHD_OptionItem tls[] = {
        {MHD_OPTION_HTTPS_MEM_CERT, 0, first ? first->certificate : NULL},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, first ? first->key : NULL},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES},
        {MHD_OPTION_END, 0, NULL}};
    unsigned flags = MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME |
                     (first ? MHD_USE_TLS : 0);
    // clang-format off
    return MHD_start_daemon(
        flags, 0, NULL, NULL, intake_on_request, http,
        MHD_OPTION_NOTIFY_COMPLETED, intake_on_completed, http,
        MHD_OPTION_NOTIFY_CONNECTION, connection_on_event, http,
        MHD_OPTION_UNESCAPE_CALLBACK, unescape, NULL,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)INT_MAX, // the acceptor keeps the limit
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_POOL_BYTES,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)http->config->idle_timeout_s,
        MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1,
        MHD_OPTION_ARRAY, first ? tls : &tls[COUNT_OF(tls) - 1],
        MHD_OPTION_END);
    // clang-format on
}

static bool start(Http *http, uv_loop_t *loop, Error *error) {
    if (http->config->tls_cert && MHD_is_feature_supported(MHD_FEATURE_TLS) != MHD_YES)
        return fail(error, ERROR_INVALID_VALUE, "--tls-cert",
                    "this libmicrohttpd was built without TLS; end TLS in a proxy instead");
    http->daemon = start_daemon(http);
    const union MHD_DaemonInfo *info =
        http->daemon ? MHD_get_daemon_info(http->daemon, MHD_DAEMON_INFO_EPOLL_FD) : NULL;
    if (!info || !departures_open(http, loop) ||
        uv_poll_init(loop, &http->poll, info->epoll_fd) != 0)
        return fail(error, ERROR_INTERNAL, NULL,
                    "cannot start libmicrohttpd with epoll; check the limit on open files");
    http->poll.data = http;
    uv_poll_start(&http->poll, UV_READABLE, on_readable);
    http->desk->doors[PROTOCOL_HTTP] = (Door){http, .adopt = adopt};
    return true;
}

Http *http_create(Desk *desk, Error *error) {
    Http *http = malloc(sizeof *http);
    if (!http) {
        error_set_out_of_memory(error);
        return NULL;
    }
    *http = (Http){.desk = desk, .config = desk->front->options.config};
    TAILQ_INIT(&http->handshakes);
    uv_loop_t *loop = &desk->loop->uv;
    uv_idle_init(loop, &http->runner);
    uv_timer_init(loop, &http->runner_timer);
    uv_timer_init(loop, &http->departures_timer);
    http->runner.data = http->runner_timer.data = http->departures_timer.data = http;
    if (start(http, loop, error))
        return http;
    http_destroy(http);
    return NULL;
}

static void on_closed(uv_handle_t *handle) {
    Http *http = handle->data;
    if (--http->open_handles == 0)
        free(http);
}

static void close_handle(Http *http, void *handle) {
    http->open_handles++;
    uv_close(handle, on_closed);
}

void http_destroy(Http *http) {
    if (!http)
        return;
    if (http->poll.data)
        close_handle(http, &http->poll);
    // Stopping aborts if a connection is suspended. No request is: late ones are answered at once.
    if (http->daemon)
        MHD_stop_daemon(http->daemon);
    if (http->departures_poll.data) {
        close_handle(http, &http->departures_poll);
        close(http->departures);
    }
    close_handle(http, &http->runner);
    close_handle(http, &http->runner_timer);
    close_handle(http, &http->departures_timer);
}
