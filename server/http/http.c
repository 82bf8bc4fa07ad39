// Runs libmicrohttpd from the libuv loop, through its epoll descriptor, and ends it cleanly.
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "compute/base/checked.h"
#include "compute/base/clock.h"
#include "server/cgroup.h"
#include "server/http/internal.h"
#include "server/http/secret.h"
#include "server/observe/process.h"

enum {
    // The library zeroes this after each request, so more would slow small ones down. It must hold
    // a request's headers, and bodies are read in halves of it.
    CONNECTION_POOL_BYTES = 16 * 1024,
    // What a connection costs besides, as measured.
    PLAIN_OVERHEAD_BYTES = 2 * 1024,
    TLS_OVERHEAD_BYTES = 16 * 1024,
    DEFAULT_MAX_CONNECTIONS = 65536,
    SPARE_DESCRIPTORS = 32
};

// How often the library runs while it waits for handshakes, as it then tells no timeout of its own.
enum { HANDSHAKE_REST_MS = 50 };

static void run_daemon(uv_idle_t *runner);

static void on_daemon_timer(uv_timer_t *timer) {
    Http *http = timer->data;
    uv_idle_start(&http->runner, run_daemon);
}

// Returns the milliseconds until the library must run again.
static uint64_t run_once(Http *http) {
    MHD_run(http->daemon);
    handshakes_review(http);
    MHD_UNSIGNED_LONG_LONG timeout_ms;
    return MHD_get_timeout(http->daemon, &timeout_ms) == MHD_YES ? timeout_ms : NEVER;
}

static void run_daemon(uv_idle_t *runner) {
    Http *http = runner->data;
    uv_idle_stop(runner);
    // A reply takes the library one run to prepare and one to send.
    uint64_t timeout_ms = run_once(http);
    if (timeout_ms == 0)
        timeout_ms = run_once(http);
    if (timeout_ms == 0 && handshakes_are_all_that_waits(http))
        timeout_ms = HANDSHAKE_REST_MS;

    if (timeout_ms == NEVER)
        uv_timer_stop(&http->timers[TIMER_DAEMON]);
    else if (timeout_ms > 0)
        uv_timer_start(&http->timers[TIMER_DAEMON], on_daemon_timer, timeout_ms, 0);
    else
        uv_idle_start(runner, run_daemon);

    if (http->draining && http->drain_holds == 0)
        http->options.on_drained(http->options.context);
}

void http_wake(Http *http) {
    http->fruitless_runs = 0;
    uv_idle_start(&http->runner, run_daemon);
}

static void on_readable(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    http_wake(poll->data);
}

// A decoded %00 would cut the text short, and so name something else.
static size_t unescape(void *context, struct MHD_Connection *connection, char *text) {
    (void)context, (void)connection;
    return strstr(text, "%00") ? strlen(text) : MHD_http_unescape(text);
}

static struct MHD_Daemon *start_daemon(Http *http) {
    // The library insists on a pair of its own, though each connection is lent the current one.
    const Identity *first = http->identity;
    struct MHD_OptionItem tls[] = {
        {MHD_OPTION_HTTPS_MEM_CERT, 0, first ? first->certificate : NULL},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, first ? first->key : NULL},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES},
        {MHD_OPTION_END, 0, NULL}};
    unsigned flags = MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | (first ? MHD_USE_TLS : 0);
    // clang-format off
    return MHD_start_daemon(
        flags, 0, NULL, NULL, intake_on_request, http,
        MHD_OPTION_LISTEN_SOCKET, http->listener,
        MHD_OPTION_NOTIFY_COMPLETED, intake_on_completed, http,
        MHD_OPTION_NOTIFY_CONNECTION, connection_on_event, http,
        MHD_OPTION_UNESCAPE_CALLBACK, unescape, NULL,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)http->connection_limit,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_POOL_BYTES,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)http->options.config->idle_timeout_s,
        MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1,
        MHD_OPTION_ARRAY, first ? tls : &tls[COUNT_OF(tls) - 1],
        MHD_OPTION_END);
    // clang-format on
}

// Half of the memory that --max-memory leaves by default.
static size_t affordable_connections(const Http *http) {
    size_t each =
        CONNECTION_POOL_BYTES + (http->identity ? TLS_OVERHEAD_BYTES : PLAIN_OVERHEAD_BYTES);
    return size_min(usable_memory("") / 10 / each, DEFAULT_MAX_CONNECTIONS);
}

// The library would spin if it had no descriptor for its first connection.
static bool limit_connections(Http *http, Error *error) {
    size_t descriptors = process_raise_file_limit();
    if (descriptors <= SPARE_DESCRIPTORS)
        return fail(error, ERROR_INVALID_VALUE, NULL,
                    "the limit of %zu open files leaves none for connections; raise ulimit -n "
                    "above %d",
                    descriptors, SPARE_DESCRIPTORS);
    size_t wanted = http->options.config->max_connections;
    http->connection_limit =
        size_min(descriptors - SPARE_DESCRIPTORS, wanted ? wanted : affordable_connections(http));
    return true;
}

static bool start(Http *http, uv_loop_t *loop, Error *error) {
    const Config *config = http->options.config;
    if (!guard_init(&http->guard, config, error) ||
        (config->tls_cert && !identity_read(&http->identity, config, http->options.log, error)) ||
        !limit_connections(http, error))
        return false;
    http->listener = listener_open(&config->listen, &http->address, error);
    if (http->listener < 0)
        return false;
    guard_set_address(&http->guard, http->address.text, http->options.log);
    http->daemon = start_daemon(http);
    const union MHD_DaemonInfo *info =
        http->daemon ? MHD_get_daemon_info(http->daemon, MHD_DAEMON_INFO_EPOLL_FD) : NULL;
    if (!info || !departures_open(http, loop) ||
        uv_poll_init(loop, &http->poll, info->epoll_fd) != 0)
        return fail(error, ERROR_INTERNAL, NULL,
                    "cannot start libmicrohttpd with epoll; check the limit on open files");
    http->poll.data = http;
    uv_poll_start(&http->poll, UV_READABLE, on_readable);
    http_wake(http);
    return true;
}

Http *http_create(uv_loop_t *loop, const HttpOptions *options, Error *error) {
    Http *http = calloc(1, sizeof *http);
    if (!http) {
        (void)fail_out_of_memory(error);
        return NULL;
    }
    http->options = *options;
    TAILQ_INIT(&http->waiting);
    TAILQ_INIT(&http->handshakes);
    // A random start keeps the request ids of replicas apart.
    if (getrandom(&http->next_request_id, sizeof http->next_request_id, GRND_NONBLOCK) < 0)
        http->next_request_id = clock_now();
    uv_idle_init(loop, &http->runner);
    http->runner.data = http;
    for (size_t i = 0; i < TIMER_COUNT; i++) {
        uv_timer_init(loop, &http->timers[i]);
        http->timers[i].data = http;
    }
    if (start(http, loop, error))
        return http;
    http_destroy(http);
    return NULL;
}

const char *http_address(const Http *http) {
    return http->address.text;
}

size_t http_connection_count(const Http *http) {
    return http->connections;
}

void http_set_loading(Http *http, bool loading) {
    http->loading = loading;
}

bool http_reload_secrets(Http *http, Error *error) {
    const Config *config = http->options.config;
    bool has_keys = !secret_can_be_reread(config->api_key_file) ||
                    keys_read(&http->guard.keys, config->api_key_file, error);
    bool has_identity = !secret_can_be_reread(config->tls_cert) ||
                        !secret_can_be_reread(config->tls_key) ||
                        identity_read(&http->identity, config, http->options.log, error);
    return has_keys && has_identity;
}

void http_drain(Http *http) {
    http->draining = true;
    http_wake(http);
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
    identity_release(http->identity);
    close_handle(http, &http->runner);
    for (size_t i = 0; i < TIMER_COUNT; i++)
        close_handle(http, &http->timers[i]);
}
