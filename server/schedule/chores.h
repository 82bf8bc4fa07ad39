// Changes to the store wait for its lock and for the disk. They take turns at a part of libuv's
// pool, so that the rest is always there to write the uploads that arrive. Call it on the loop
// only.
#pragma once

#include "server/http/exchange.h"

enum { CHORE_THREADS = 2 }; // the pool has 4

typedef struct {
    uv_loop_t *loop;
    size_t running;
    STAILQ_HEAD(, Chore) waiting;
} Chores;

void chores_init(Chores *chores, uv_loop_t *loop);

// As exchange_run for heavy work. Chores start in the order of these calls.
void chores_run(Chores *chores, Exchange *exchange, void (*work)(Exchange *),
                void (*then)(Exchange *));
