// A list under a mutex, and libuv's async handle to wake the loop.
#include "server/schedule/loop.h"

static _Thread_local Loop *current;

void loop_enter(Loop *loop) {
    current = loop;
}

Loop *loop_current(void) {
    return current;
}

void loop_post(Loop *loop, Letter *letter) {
    pthread_mutex_lock(&loop->mutex);
    STAILQ_INSERT_TAIL(&loop->letters, letter, link);
    uv_async_send(&loop->bell); // under the mutex, as the letter may lead the loop to close
    pthread_mutex_unlock(&loop->mutex);
}

void loop_open_letters(Loop *loop) {
    pthread_mutex_lock(&loop->mutex);
    Letter *letter = STAILQ_FIRST(&loop->letters);
    STAILQ_INIT(&loop->letters);
    pthread_mutex_unlock(&loop->mutex);
    for (Letter *next; letter; letter = next) {
        next = STAILQ_NEXT(letter, link);
        letter->open(letter->context);
    }
}

static void on_bell(uv_async_t *bell) {
    loop_open_letters(bell->data);
}

bool loop_init(Loop *loop, size_t index, Error *error) {
    *loop = (Loop){.index = index, .mutex = PTHREAD_MUTEX_INITIALIZER};
    STAILQ_INIT(&loop->letters);
    int status = uv_loop_init(&loop->uv);
    if (status != 0)
        return fail(error, ERROR_INTERNAL, NULL, "cannot start a loop: %s", uv_strerror(status));
    // This cannot fail: the loop made its wake-up descriptor when it was set up.
    uv_async_init(&loop->uv, &loop->bell, on_bell);
    loop->bell.data = loop;
    return true;
}

void loop_close(Loop *loop) {
    uv_unref((uv_handle_t *)&loop->bell);
    uv_run(&loop->uv, UV_RUN_DEFAULT);
    uv_close((uv_handle_t *)&loop->bell, NULL);
    uv_run(&loop->uv, UV_RUN_DEFAULT);
    uv_loop_close(&loop->uv);
}
