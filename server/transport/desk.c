// Counts a loop's connections, and tells when it falls quiet and when it has drained.
#include "server/transport/desk.h"

#include <sys/random.h>

#include "compute/base/clock.h"
#include "server/transport/secret.h"

enum { QUIET_MS = 1000 };

void desk_init(Desk *desk, Front *front, Loop *loop) {
    *desk = (Desk){.front = front, .loop = loop, .is_quiet = true};
    TAILQ_INIT(&desk->waiting);
    // A random start keeps the request ids of loops and replicas apart.
    if (getrandom(&desk->next_request_id, sizeof desk->next_request_id, GRND_NONBLOCK) < 0)
        desk->next_request_id = clock_now() << 32;
    for (size_t i = 0; i < DESK_TIMER_COUNT; i++) {
        uv_timer_init(&loop->uv, &desk->timers[i]);
        desk->timers[i].data = desk;
    }
    front->desks[front->desk_count++] = desk;
}

void desk_close(Desk *desk) {
    for (size_t i = 0; i < DESK_TIMER_COUNT; i++)
        uv_close((uv_handle_t *)&desk->timers[i], NULL);
}

void desk_lose_connection(Desk *desk) {
    Front *front = desk->front;
    desk->connections--;
    front->connections--;
    if (front->is_crowded)
        uv_async_send(&front->has_room);
    desk_watch_for_quiet(desk); // for the memory that it leaves
}

static void on_quiet(uv_timer_t *timer) {
    Desk *desk = timer->data;
    const Front *front = desk->front;
    if (!LIST_EMPTY(&desk->exchanges))
        return;
    desk->is_quiet = true;
    bool everywhere = true;
    for (size_t i = 0; i < front->desk_count; i++)
        everywhere &= front->desks[i]->is_quiet;
    front->options.on_quiet(front->options.context, everywhere);
}

void desk_watch_for_quiet(Desk *desk) {
    uv_timer_start(&desk->timers[DESK_TIMER_QUIET], on_quiet, QUIET_MS, 0);
}

void desk_release_hold(Desk *desk) {
    Front *front = desk->front;
    if (--desk->drain_holds > 0 || !desk->awaits_drain)
        return;
    desk->awaits_drain = false;
    if (--front->undrained_desks == 0)
        loop_post(front->desks[0]->loop, &front->drained);
}

static void begin_drain(void *context) {
    Desk *desk = context;
    desk->awaits_drain = true;
    desk->drain_holds++;
    for (const Door *door = desk->doors; door < desk->doors + PROTOCOL_COUNT; door++)
        if (door->drain)
            door->drain(door->server);
    desk_release_hold(desk);
}

void front_drain(Front *front) {
    front->drained = (Letter){front->options.on_drained, .context = front->options.context};
    front->undrained_desks = front->desk_count;
    front->draining = true;
    for (size_t i = 0; i < front->desk_count; i++) {
        Desk *desk = front->desks[i];
        desk->drain = (Letter){begin_drain, .context = desk};
        loop_post(desk->loop, &desk->drain);
    }
}

bool front_reload_secrets(Front *front, Error *error) {
    const Config *config = front->options.config;
    bool has_keys = !secret_can_be_reread(config->api_key_file) ||
                    guard_read_keys(&front->guard, config->api_key_file, error);
    bool has_identity = !secret_can_be_reread(config->tls_cert) ||
                        !secret_can_be_reread(config->tls_key) ||
                        certificate_read(&front->certificate, config, front->options.log, error);
    return has_keys && has_identity;
}
