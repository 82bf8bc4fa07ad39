// Loads the models of --model and the data directory at start. At SIGHUP, and every --reload-s, it
// follows the directory and rereads the keys and the certificate. On the first loop.
#pragma once

#include "server/collections/collections.h"
#include "server/transport/desk.h"

typedef struct {
    Store *store;
    Collections *collections;
    Front *front;
    const Log *log;
    bool (*load_first)(void *context); // off the loop; false leaves the rest unloaded
    void (*on_loaded)(void *context);  // after the first load
    void *context;
    atomic_bool secrets_failed; // at the last reload

    // Private.
    uv_signal_t hangup;
    uv_timer_t timer;
    uv_async_t spoilt; // a mapped file has changed
    uv_work_t work;
    bool has_directory, is_running, is_wanted, must_withdraw, is_closing;
} Reloader;

// Comes first; the public fields must be set before the loop runs.
void reloader_init(Reloader *reloader, uv_loop_t *loop);

void reloader_start(Reloader *reloader, const Config *config);

// Runs the loop until a load under way has ended. The loop must then run once more.
void reloader_close(Reloader *reloader);
