// The part of an exchange's life that is the same for HTTP and gRPC.
//
// Transfers are watched by sweeps on a timer. Those cost a quick request no system call, and they
// stop when the loop is idle.
#include "server/transport/passage.h"

#include <ctype.h>
#include <string.h>

#include "compute/base/clock.h"
#include "server/transport/record.h"

enum { TRANSFER_SWEEP_MS = 50 };

// A transfer that keeps up this many bytes a second never runs out of time.
enum { SLOWEST_TRANSFER = 1 << 20 };

void passage_open(Exchange *exchange, const Transport *transport, const Peer *peer) {
    Desk *desk = peer->desk;
    memset(exchange, 0, offsetof(Exchange, error));
    exchange->error.code = ERROR_NONE;
    *exchange->error.field = *exchange->error.message = *exchange->name = '\0';
    *exchange->holder.name = *exchange->request_id = '\0';
    usage_reset(&exchange->usage);
    exchange->context = desk->front->options.context;
    exchange->transport = transport;
    exchange->desk = desk;
    exchange->peer = peer;
    exchange->label = "unmatched";
    exchange->started_at = clock_now();
    exchange->holds_drain = !desk->front->draining;
    desk->drain_holds += exchange->holds_drain;
    atomic_store_explicit(&desk->is_quiet, false, memory_order_relaxed);
    LIST_INSERT_HEAD(&desk->exchanges, exchange, link);
}

static void choose_request_id(Exchange *exchange) {
    const char *given = exchange->given.values[HEADER_REQUEST_ID];
    char *id = exchange->request_id;
    if (given && *given) {
        for (size_t i = 0; given[i] && i < REQUEST_ID_SIZE - 1; i++)
            *id++ = (char)(isprint((unsigned char)given[i]) ? given[i] : '_');
    } else {
        uint64_t number = exchange->desk->next_request_id++;
#pragma GCC unroll 16
        for (int shift = 60; shift >= 0; shift -= 4)
            *id++ = "0123456789abcdef"[number >> shift & 15];
    }
    *id = '\0';
}

static bool check_serving(const Exchange *exchange, Error *error) {
    if (!exchange->holds_drain)
        return fail(error, ERROR_STOPPING, NULL, "the server is stopping; try again");
    return !exchange->desk->front->loading ||
           fail(error, ERROR_LOADING, NULL,
                "the server is loading its models or its data directory; try again");
}

// Only the first line would be read, so a change could pass a condition that it should fail.
static bool check_conditions(const Exchange *exchange, Error *error) {
    return !exchange->given.two_conditions ||
           fail(error, ERROR_BAD_REQUEST, NULL,
                "If-Match or If-None-Match is given twice; send one line, with commas between "
                "its revisions");
}

bool passage_admit(Exchange *exchange) {
    const Route *route = exchange->route;
    Error *error = &exchange->error;
    choose_request_id(exchange);
    return !error->code && check_conditions(exchange, error) &&
           guard_admit(&exchange->desk->front->guard, route, &exchange->given, &exchange->holder,
                       error) &&
           (!route || route->while_stopping || check_serving(exchange, error));
}

static uint64_t time_allowed(size_t timeout_ms, size_t bytes) {
    return timeout_ms * NS_PER_MS + bytes / SLOWEST_TRANSFER * NS_PER_S;
}

static void check_upload(Exchange *exchange, uint64_t now) {
    const Config *config = exchange->desk->front->options.config;
    uint64_t allowed = time_allowed(config->upload_timeout_ms, exchange->received);
    if (now - exchange->started_at < allowed)
        return;
    if (!exchange->error.code)
        error_set(&exchange->error, ERROR_UPLOAD_TIMEOUT, NULL,
                  "only %zu bytes of the body came in %.1f s; send it faster, or raise "
                  "--upload-timeout-ms",
                  exchange->received, as_seconds(allowed));
    exchange->transport->interrupt(exchange);
}

static void check_download(Exchange *exchange, uint64_t now) {
    const FrontOptions *options = &exchange->desk->front->options;
    size_t size = exchange->reply.size;
    if (exchange->client_left ||
        now < exchange->answered_at + time_allowed(options->config->download_timeout_ms, size))
        return;
    LOG(options->log, LOG_WARNING, "slow_reader", {"id", .text = exchange->request_id},
        {"bytes_out", .number = (double)size});
    exchange->client_left = true;
    exchange->transport->abort(exchange);
}

// Neither `interrupt` nor `abort` closes an exchange before it returns.
static void sweep_transfers(uv_timer_t *timer) {
    Desk *desk = timer->data;
    uint64_t now = clock_now();
    for (Exchange *exchange = LIST_FIRST(&desk->exchanges); exchange;
         exchange = LIST_NEXT(exchange, link)) {
        if (exchange->progress == EXCHANGE_RECEIVING)
            check_upload(exchange, now);
        else if (exchange->progress == EXCHANGE_SENDING)
            check_download(exchange, now);
        else
            continue;
        passage_watch(exchange);
    }
}

void passage_watch(const Exchange *exchange) {
    desk_start_timer(exchange->desk, DESK_TIMER_TRANSFERS, sweep_transfers, TRANSFER_SWEEP_MS);
}

void passage_abandon(Exchange *exchange) {
    if (exchange->client_left)
        return;
    exchange->client_left = true;
    errands_cancel(exchange->desk->front->options.errands, &exchange->errand);
    if (exchange->on_client_left)
        exchange->on_client_left(exchange);
}

unsigned passage_conclude(Exchange *exchange) {
    buffer_clear(&exchange->body);
    exchange->progress = EXCHANGE_SENDING;
    exchange->answered_at = clock_now();
    passage_watch(exchange);
    return record_answer(exchange);
}

void passage_close(Exchange *exchange) {
    Desk *desk = exchange->desk;
    if (exchange->progress != EXCHANGE_SENDING)
        record_departure(exchange);
    if (exchange->release)
        exchange->release(exchange->state);
    buffer_clear(&exchange->body);
    buffer_clear(&exchange->reply);
    LIST_REMOVE(exchange, link);
    if (exchange->holds_drain)
        desk_release_hold(desk);
    if (LIST_EMPTY(&desk->exchanges))
        desk_watch_for_quiet(desk);
}
