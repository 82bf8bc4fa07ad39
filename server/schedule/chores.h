// Changes to the store wait for its lock and for the disk. They take turns at a part of libuv's
// pool, so that the rest is always there to write the uploads that arrive. Call it on any loop.
#pragma once

#include "server/transport/exchange.h"

enum { CHORE_THREADS = 2 }; // the pool has 4

typedef struct {
    pthread_mutex_t mutex;
    size_t running, threads;
    STAILQ_HEAD(, Chore) waiting;
} Chores;

void chores_init(Chores *chores, size_t threads);

// A body that costs more microseconds than this to decode is read by an errand first, so that a few
// large ones cannot take every thread from small changes.
enum { MOST_CHORE_COST = 3000 };

// Runs `work` on a thread of the pool, whether or not its client stays, and then `then` on the
// calling loop. Chores start in the order of these calls.
void chores_run(Chores *chores, Exchange *exchange, void (*work)(Exchange *),
                void (*then)(Exchange *));
