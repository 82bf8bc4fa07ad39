// An event loop, and the way for other threads to have something done on it.
#pragma once

#include <pthread.h>
#include <sys/queue.h>
#include <uv.h>

#include "compute/base/error.h"

enum { MAX_LOOPS = 64 };

// It belongs to the loop from loop_post until `open` is called.
typedef struct Letter {
    void (*open)(void *context);
    void *context;
    STAILQ_ENTRY(Letter) link;
} Letter;

typedef struct {
    uv_loop_t uv;
    size_t index; // among the service's loops

    // Private.
    uv_async_t bell;
    pthread_mutex_t mutex;
    STAILQ_HEAD(, Letter) letters;
} Loop;

bool loop_init(Loop *loop, size_t index, Error *error);

// From now on the calling thread acts for this loop, and no other thread may.
void loop_enter(Loop *loop);

// NULL on a thread that runs no loop.
Loop *loop_current(void);

// Any thread. Letters are opened in order, and never before this returns to the loop.
void loop_post(Loop *loop, Letter *letter);

// Opens the letters that have come, for a loop that has stopped.
void loop_open_letters(Loop *loop);

// Runs it until its other handles have closed, and its work on libuv's pool is done.
void loop_close(Loop *loop);
