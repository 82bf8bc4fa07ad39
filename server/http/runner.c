// Runs libmicrohttpd from the libuv loop, for as long as it has something to do.
#include "compute/base/clock.h"
#include "server/http/internal.h"

// How often the library runs while it waits for handshakes, as it then tells no timeout of its own.
enum { HANDSHAKE_REST_MS = 50 };

static void run_daemon(uv_idle_t *runner);

static void on_timer(uv_timer_t *timer) {
    Http *http = timer->data;
    uv_idle_start(&http->runner, run_daemon);
}

// Returns the milliseconds until the library must run again.
static uint64_t run_once(Http *http) {
    MHD_run(http->daemon);
    // It has closed these for want of memory, without a word.
    for (; http->unopened > 0; http->unopened--)
        desk_lose_connection(http->desk);
    if (http->handshake_count > 0)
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
        uv_timer_stop(&http->runner_timer);
    else if (timeout_ms > 0)
        uv_timer_start(&http->runner_timer, on_timer, timeout_ms, 0);
    else
        uv_idle_start(runner, run_daemon);
}

void runner_wake(Http *http) {
    http->fruitless_runs = 0;
    uv_idle_start(&http->runner, run_daemon);
}
