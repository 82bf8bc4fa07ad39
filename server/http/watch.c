// Watches for what libmicrohttpd does not: slow uploads, and clients that leave while suspended.
//
// Sweeps on a timer cost a quick request no system call, and they stop when the server is idle.
#include <poll.h>
#include <sys/socket.h>

#include "server/clock.h"
#include "server/http/internal.h"

enum { UPLOAD_SWEEP_MS = 50, CLIENT_SWEEP_MS = 5, QUIET_MS = 1000, POLL_GROUP = 256 };

// An upload that keeps up this many bytes a second never runs out of time.
enum { SLOWEST_UPLOAD = 1 << 20 };

static void arm(uv_timer_t *timer, uv_timer_cb sweep, uint64_t milliseconds) {
    if (!uv_is_active((uv_handle_t *)timer))
        uv_timer_start(timer, sweep, milliseconds, 0);
}

// The library's epoll is edge-triggered, and misses a close that came together with the last bytes
// it read. Shutting the reading side makes a new edge.
static void repeat_missed_close(int descriptor) {
    char byte;
    if (recv(descriptor, &byte, 1, MSG_PEEK | MSG_DONTWAIT) == 0)
        shutdown(descriptor, SHUT_RD);
}

static void sweep_uploads(uv_timer_t *timer) {
    Http *http = timer->data;
    size_t timeout_ms = http->options.config->upload_timeout_ms;
    uint64_t now = clock_now();
    for (Exchange *exchange = LIST_FIRST(&http->exchanges); exchange;
         exchange = LIST_NEXT(exchange, link)) {
        if (exchange->stage != STAGE_RECEIVING)
            continue;
        uint64_t allowed = timeout_ms * NS_PER_MS + exchange->received / SLOWEST_UPLOAD * NS_PER_S;
        if (now - exchange->started_at < allowed) {
            repeat_missed_close(exchange_socket(exchange));
            watch_uploads(http);
            continue;
        }
        if (!exchange->error.code)
            error_set(&exchange->error, ERROR_UPLOAD_TIMEOUT, NULL,
                      "only %zu bytes of the body came in %.1f s; send it faster, or raise "
                      "--upload-timeout-ms",
                      exchange->received, as_seconds(allowed));
        response_interrupt(exchange);
    }
}

void watch_uploads(Http *http) {
    arm(&http->timers[TIMER_UPLOADS], sweep_uploads, UPLOAD_SWEEP_MS);
}

// Polls a group of the exchanges from `next` on, and returns where it stopped.
static Exchange *poll_clients(Exchange *next) {
    Exchange *exchanges[POLL_GROUP];
    struct pollfd sockets[POLL_GROUP];
    size_t count = 0;
    for (; next && count < POLL_GROUP; next = LIST_NEXT(next, link))
        if (next->suspended && !next->client_left) {
            exchanges[count] = next;
            sockets[count++] = (struct pollfd){.fd = exchange_socket(next), .events = POLLRDHUP};
        }
    if (count == 0)
        return next;
    watch_clients(exchanges[0]->http);
    poll(sockets, count, 0);
    for (size_t i = 0; i < count; i++) {
        exchanges[i]->client_left = sockets[i].revents != 0;
        if (exchanges[i]->client_left && exchanges[i]->on_client_left)
            exchanges[i]->on_client_left(exchanges[i]);
    }
    return next;
}

static void sweep_clients(uv_timer_t *timer) {
    const Http *http = timer->data;
    for (Exchange *next = LIST_FIRST(&http->exchanges); next;)
        next = poll_clients(next);
}

void watch_clients(Http *http) {
    arm(&http->timers[TIMER_CLIENTS], sweep_clients, CLIENT_SWEEP_MS);
}

static void on_quiet(uv_timer_t *timer) {
    const Http *http = timer->data;
    if (LIST_EMPTY(&http->exchanges))
        http->options.on_quiet(http->options.context);
}

void watch_for_quiet(Http *http) {
    uv_timer_start(&http->timers[TIMER_QUIET], on_quiet, QUIET_MS, 0);
}
