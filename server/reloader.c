// One load runs at a time, on a pool thread. A signal that comes meanwhile starts another after it.
#include "server/reloader.h"

#include <signal.h>

enum { MS_PER_S = 1000 };

static void load(uv_work_t *work) {
    Reloader *reloader = work->data;
    if (reloader->load_first(reloader->context) && reloader->has_directory)
        store_load(reloader->store);
}

static void reload(uv_work_t *work) {
    store_reload(((Reloader *)work->data)->store);
}

static void withdraw(uv_work_t *work) {
    store_withdraw_spoilt(((Reloader *)work->data)->store);
}

static void begin_reload(Reloader *reloader);
static void begin_withdrawal(Reloader *reloader);

static void on_reloaded(uv_work_t *work, int status) {
    (void)status;
    Reloader *reloader = work->data;
    reloader->is_running = false;
    if (reloader->is_wanted)
        begin_reload(reloader);
    else if (reloader->must_withdraw)
        begin_withdrawal(reloader);
}

static void on_loaded(uv_work_t *work, int status) {
    Reloader *reloader = work->data;
    reloader->on_loaded(reloader->context);
    reloader->front->loading = false;
    on_reloaded(work, status);
}

static void run(Reloader *reloader, uv_work_cb work, uv_after_work_cb then) {
    reloader->is_running = true;
    uv_queue_work(reloader->timer.loop, &reloader->work, work, then);
}

static void begin_reload(Reloader *reloader) {
    reloader->is_wanted = reloader->is_running;
    if (reloader->is_running || reloader->is_closing)
        return;
    Error error;
    reloader->secrets_failed = !front_reload_secrets(reloader->front, &error);
    if (reloader->secrets_failed)
        LOG(reloader->log, LOG_ERROR, "not_reloaded", {"error", .text = error.message});
    collections_reload(reloader->collections);
    run(reloader, reload, on_reloaded);
}

static void begin_withdrawal(Reloader *reloader) {
    reloader->must_withdraw = reloader->is_running;
    if (!reloader->is_running && !reloader->is_closing)
        run(reloader, withdraw, on_reloaded);
}

static void on_spoilt(uv_async_t *handle) {
    begin_withdrawal(handle->data);
}

static void wake(void *handle) {
    uv_async_send(handle);
}

static void on_hangup(uv_signal_t *handle, int number) {
    (void)number;
    Reloader *reloader = handle->data;
    LOG(reloader->log, LOG_INFO, "reloading", {"signal", .text = "SIGHUP"});
    begin_reload(reloader);
}

static void on_time(uv_timer_t *handle) {
    Reloader *reloader = handle->data;
    if (!reloader->is_running)
        begin_reload(reloader);
}

void reloader_init(Reloader *reloader, uv_loop_t *loop) {
    *reloader = (Reloader){0};
    uv_signal_init(loop, &reloader->hangup);
    uv_timer_init(loop, &reloader->timer);
    uv_async_init(loop, &reloader->spoilt, on_spoilt);
    reloader->hangup.data = reloader->timer.data = reloader->spoilt.data = reloader;
    reloader->work.data = reloader;
    mapping_observe(wake, &reloader->spoilt);
    uv_signal_start(&reloader->hangup, on_hangup, SIGHUP);
}

void reloader_start(Reloader *reloader, const Config *config) {
    uint64_t interval = config->reload_s * MS_PER_S;
    if (interval > 0)
        uv_timer_start(&reloader->timer, on_time, interval, interval);
    reloader->has_directory = config->data_dir;
    if (!config->data_dir && config->models.count == 0)
        return;
    reloader->front->loading = true;
    run(reloader, load, on_loaded);
}

void reloader_close(Reloader *reloader) {
    reloader->is_closing = true;
    while (reloader->is_running)
        uv_run(reloader->timer.loop, UV_RUN_ONCE);
    mapping_observe(NULL, NULL);
    uv_close((uv_handle_t *)&reloader->spoilt, NULL);
    uv_close((uv_handle_t *)&reloader->timer, NULL);
    uv_close((uv_handle_t *)&reloader->hangup, NULL);
    signal(SIGHUP, SIG_IGN);
}
