// A queue in front of libuv's pool.
#include "server/schedule/chores.h"

#include <stdlib.h>

typedef struct Chore {
    uv_work_t request; // first, so that it leads back here
    Chores *chores;
    Exchange *exchange;
    void (*work)(Exchange *), (*then)(Exchange *);
    STAILQ_ENTRY(Chore) link;
} Chore;

void chores_init(Chores *chores, uv_loop_t *loop, size_t threads) {
    *chores = (Chores){.loop = loop, .threads = threads};
    STAILQ_INIT(&chores->waiting);
}

static void on_pool_thread(uv_work_t *request) {
    const Chore *chore = (Chore *)request;
    chore->work(chore->exchange);
}

static void on_done(uv_work_t *request, int status);

static void start_next(Chores *chores) {
    Chore *chore = STAILQ_FIRST(&chores->waiting);
    if (!chore || chores->running == chores->threads)
        return;
    STAILQ_REMOVE_HEAD(&chores->waiting, link);
    chores->running++;
    uv_queue_work(chores->loop, &chore->request, on_pool_thread, on_done);
}

static void on_done(uv_work_t *request, int status) {
    (void)status;
    Chore *chore = (Chore *)request;
    chore->chores->running--;
    start_next(chore->chores);
    chore->then(chore->exchange);
    free(chore);
}

void chores_run(Chores *chores, Exchange *exchange, void (*work)(Exchange *),
                void (*then)(Exchange *)) {
    Chore *chore = malloc(sizeof *chore);
    if (!chore) {
        work(exchange); // on the loop, which beats leaving a change half made
        then(exchange);
        return;
    }
    *chore = (Chore){.chores = chores, .exchange = exchange, .work = work, .then = then};
    STAILQ_INSERT_TAIL(&chores->waiting, chore, link);
    start_next(chores);
}
