// Changes to the store must leave some of libuv's pool to jobs.
#include "tests/support/suite.h"

#include "server/schedule/chores.h"

enum { CHORE_COUNT = 8 };

static uv_sem_t store_is_free;
static size_t finished;

static void wait_for_the_store(Exchange *exchange) {
    (void)exchange;
    uv_sem_wait(&store_is_free);
}

static void count_finished(Exchange *exchange) {
    (void)exchange;
    finished++;
}

static void free_the_store(uv_work_t *job) {
    (void)job;
    for (size_t i = 0; i < CHORE_COUNT; i++)
        uv_sem_post(&store_is_free);
}

// It would hang if the chores took every thread.
START_TEST(a_job_passes_chores_that_are_stuck) {
    Loop loop;
    ck_assert(loop_init(&loop, 0, &(Error){0}));
    loop_enter(&loop);
    Chores chores;
    uv_work_t job;
    chores_init(&chores, CHORE_THREADS);
    uv_sem_init(&store_is_free, 0);
    for (size_t i = 0; i < CHORE_COUNT; i++)
        chores_run(&chores, NULL, wait_for_the_store, count_finished);
    uv_queue_work(&loop.uv, &job, free_the_store, NULL);
    loop_close(&loop);
    ck_assert_uint_eq(finished, CHORE_COUNT);
}
END_TEST

SUITE(chores) {
    tcase_add_test(tests, a_job_passes_chores_that_are_stuck);
}
