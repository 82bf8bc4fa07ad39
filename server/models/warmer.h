// Gets a model's weights packed before a client has to wait for that. On the first loop, unless
// said otherwise.
#pragma once

#include "server/models/models.h"
#include "server/schedule/scheduler.h"

typedef struct Warmup {
    Ticket ticket; // first, so that a ticket leads back to its warm-up
    Job job;
    void (*on_done)(void *context);
    void *context;
    pthread_mutex_t *list_mutex;
    LIST_ENTRY(Warmup) link;
} Warmup;

// Warms the cold models in the background, one at a time.
typedef struct {
    Models *models;
    Engine *engine;
    Scheduler *scheduler;
    size_t max_result;
    atomic_bool starting; // from warmer_start until no model is cold

    // Private.
    uv_async_t wake;
    Warmup warmup;
    pthread_mutex_t mutex; // of the list
    LIST_HEAD(, Warmup) under_way;
    bool running;
    atomic_bool stopping;
} Warmer;

// Comes first; the public fields must be set before the loop runs.
void warmer_init(Warmer *warmer, uv_loop_t *loop);

// Cuts short all warm-ups, and starts no more.
void warmer_stop(Warmer *warmer);

// Runs the loop until the background job is back. The loop must then run once more.
void warmer_close(Warmer *warmer);

// Has the warmer look for cold models. Any thread.
void warmer_wake(void *warmer);

// Call it once the models of the data directory are in.
void warmer_start(Warmer *warmer);

// Warms one model, and then calls on_done, even if its ticket is cancelled. False, with no call, if
// there is nothing to pack or the job cannot run: the first real job then packs what it needs. Any
// loop.
bool warmer_run(Warmer *warmer, Warmup *warmup, const Model *model, void (*on_done)(void *context),
                void *context);
