// A queue in front of libuv's pool. A chore that had to wait is started by the loop that finished
// the one before it.
#include "server/schedule/chores.h"

#include <stdlib.h>

typedef struct Chore {
    uv_work_t request; // first, so that it leads back here
    Chores *chores;
    Exchange *exchange;
    void (*work)(Exchange *), (*then)(Exchange *);
    Loop *home;
    Letter letter;
    STAILQ_ENTRY(Chore) link;
} Chore;

void chores_init(Chores *chores, size_t threads) {
    *chores = (Chores){.mutex = PTHREAD_MUTEX_INITIALIZER, .threads = threads};
    STAILQ_INIT(&chores->waiting);
}

static void on_pool_thread(uv_work_t *request) {
    const Chore *chore = (Chore *)request;
    chore->work(chore->exchange);
}

static void on_done(uv_work_t *request, int status);

// `added` may be NULL.
static void start_next(Chores *chores, Chore *added, size_t ended) {
    pthread_mutex_lock(&chores->mutex);
    if (added)
        STAILQ_INSERT_TAIL(&chores->waiting, added, link);
    chores->running -= ended;
    Chore *chore = chores->running < chores->threads ? STAILQ_FIRST(&chores->waiting) : NULL;
    if (chore) {
        STAILQ_REMOVE_HEAD(&chores->waiting, link);
        chores->running++;
        uv_queue_work(&loop_current()->uv, &chore->request, on_pool_thread, on_done);
    }
    pthread_mutex_unlock(&chores->mutex);
}

static void on_home_loop(void *context) {
    Chore *chore = context;
    chore->then(chore->exchange);
    free(chore);
}

static void on_done(uv_work_t *request, int status) {
    (void)status;
    Chore *chore = (Chore *)request;
    start_next(chore->chores, NULL, 1);
    if (chore->home == loop_current())
        on_home_loop(chore);
    else
        loop_post(chore->home, &chore->letter);
}

void chores_run(Chores *chores, Exchange *exchange, void (*work)(Exchange *),
                void (*then)(Exchange *)) {
    Chore *chore = malloc(sizeof *chore);
    if (!chore) {
        work(exchange); // on the loop, which beats leaving a change half made
        then(exchange);
        return;
    }
    *chore = (Chore){.chores = chores,
                     .exchange = exchange,
                     .work = work,
                     .then = then,
                     .home = loop_current(),
                     .letter = {on_home_loop, .context = chore}};
    start_next(chores, chore, 0);
}
