// Watches for what libmicrohttpd does not: slow transfers, and the server falling idle.
//
// Sweeps on a timer cost a quick request no system call, and they stop when the server is idle.
#include "compute/base/clock.h"
#include "server/http/internal.h"

enum { TRANSFER_SWEEP_MS = 50, QUIET_MS = 1000 };

// A transfer that keeps up this many bytes a second never runs out of time.
enum { SLOWEST_TRANSFER = 1 << 20 };

void watch_after(uv_timer_t *timer, uv_timer_cb sweep, uint64_t milliseconds) {
    if (!uv_is_active((uv_handle_t *)timer))
        uv_timer_start(timer, sweep, milliseconds, 0);
}

static uint64_t time_allowed(size_t timeout_ms, size_t bytes) {
    return timeout_ms * NS_PER_MS + bytes / SLOWEST_TRANSFER * NS_PER_S;
}

static void check_upload(Exchange *exchange, uint64_t now) {
    const Config *config = exchange->http->options.config;
    uint64_t allowed = time_allowed(config->upload_timeout_ms, exchange->received);
    if (now - exchange->started_at < allowed)
        return;
    if (!exchange->error.code)
        error_set(&exchange->error, ERROR_UPLOAD_TIMEOUT, NULL,
                  "only %zu bytes of the body came in %.1f s; send it faster, or raise "
                  "--upload-timeout-ms",
                  exchange->received, as_seconds(allowed));
    response_interrupt(exchange);
}

static void check_download(Exchange *exchange, uint64_t now) {
    const HttpOptions *options = &exchange->http->options;
    size_t size = exchange->reply.size;
    if (exchange->client_left ||
        now - exchange->answered_at < time_allowed(options->config->download_timeout_ms, size))
        return;
    LOG(options->log, LOG_WARNING, "slow_reader", {"id", .text = exchange->request_id},
        {"bytes_out", .number = (double)size});
    exchange->client_left = true;
    connection_abort(exchange->connection);
}

static void sweep_transfers(uv_timer_t *timer) {
    Http *http = timer->data;
    uint64_t now = clock_now();
    for (Exchange *exchange = LIST_FIRST(&http->exchanges); exchange;
         exchange = LIST_NEXT(exchange, link)) {
        if (exchange->progress == EXCHANGE_RECEIVING)
            check_upload(exchange, now);
        else if (exchange->progress == EXCHANGE_SENDING)
            check_download(exchange, now);
        else
            continue;
        watch_transfers(http);
    }
}

void watch_transfers(Http *http) {
    watch_after(&http->timers[TIMER_TRANSFERS], sweep_transfers, TRANSFER_SWEEP_MS);
}

static void on_quiet(uv_timer_t *timer) {
    const Http *http = timer->data;
    if (LIST_EMPTY(&http->exchanges))
        http->options.on_quiet(http->options.context);
}

void watch_for_quiet(Http *http) {
    uv_timer_start(&http->timers[TIMER_QUIET], on_quiet, QUIET_MS, 0);
}
