// The compute thread: it does as the policy says, a slice at a time.
#include "server/scheduler.h"

#include <pthread.h>
#include <stdlib.h>

#include "compute/checked.h"
#include "compute/clock.h"

struct Scheduler {
    // The loop's.
    uv_prepare_t before_poll;
    uv_async_t returned;
    TaskList submitted;
    pthread_t thread;
    Engine *loop_engine; // of one thread, for trivial tasks

    // Shared, under the mutex.
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    TaskList inbox, outbox;
    atomic_bool has_news; // the engine also reads it, to end a long slice
    bool stopping;

    // The compute thread's.
    Engine *engine;
    Policy policy;
    Job *jobs[MAX_BATCH_TASKS]; // of the batch being opened
    _Atomic uint64_t busy_ns;
};

// The compute thread

// Sleeps until there is news or `wake_time` comes, and takes the new tasks. False when stopping.
static bool receive(Scheduler *scheduler, uint64_t wake_time) {
    TaskList arrived = TAILQ_HEAD_INITIALIZER(arrived);
    pthread_mutex_lock(&scheduler->mutex);
    if (!scheduler->has_news && wake_time == NEVER) {
        pthread_cond_wait(&scheduler->changed, &scheduler->mutex);
    } else if (!scheduler->has_news && wake_time > 0) {
        struct timespec until = {(time_t)(wake_time / NS_PER_S), (long)(wake_time % NS_PER_S)};
        pthread_cond_clockwait(&scheduler->changed, &scheduler->mutex, CLOCK_MONOTONIC, &until);
    }
    TAILQ_CONCAT(&arrived, &scheduler->inbox, link);
    scheduler->has_news = false;
    bool stopping = scheduler->stopping;
    pthread_mutex_unlock(&scheduler->mutex);

    for (Task *task = TAILQ_FIRST(&arrived), *next; task; task = next) {
        next = TAILQ_NEXT(task, link);
        policy_add(&scheduler->policy, task);
    }
    return !stopping;
}

static void hand_back(Scheduler *scheduler, TaskList *done) {
    if (TAILQ_EMPTY(done))
        return;
    for (Task *task = TAILQ_FIRST(done); task; task = TAILQ_NEXT(task, link))
        if (TAILQ_EMPTY(&task->lane->running) && task->lane->batch) {
            batch_destroy(task->lane->batch);
            task->lane->batch = NULL;
        }
    pthread_mutex_lock(&scheduler->mutex);
    TAILQ_CONCAT(&scheduler->outbox, done, link);
    pthread_mutex_unlock(&scheduler->mutex);
    uv_async_send(&scheduler->returned);
}

static void drop_expired(Scheduler *scheduler, uint64_t now) {
    TaskList expired = TAILQ_HEAD_INITIALIZER(expired);
    policy_expire(&scheduler->policy, now, &expired);
    for (Task *task = TAILQ_FIRST(&expired); task; task = TAILQ_NEXT(task, link)) {
        if (task->started)
            batch_drop(task->lane->batch, task->job);
        // Nobody reads this for a cancelled task.
        error_set(&task->job->error, ERROR_DEADLINE_EXCEEDED, "timeout_ms",
                  "the job was still %s when its timeout passed; raise timeout_ms, or set it to 0",
                  task->started ? "running" : "queued");
    }
    hand_back(scheduler, &expired);
}

static Batch *open_batch(Scheduler *scheduler, const TaskList *tasks) {
    Job **jobs = scheduler->jobs;
    size_t count = 0;
    for (Task *task = TAILQ_FIRST(tasks); task; task = TAILQ_NEXT(task, link))
        jobs[count++] = task->job;
    Batch *batch = batch_create(scheduler->engine, jobs, count);
    for (size_t i = 0; !batch && i < count; i++) {
        (void)fail_out_of_memory(&jobs[i]->error);
        jobs[i]->finished = true;
    }
    return batch;
}

static void run_slice(Scheduler *scheduler, Lane *lane) {
    uint64_t start = clock_now();
    if (!lane->batch)
        lane->batch = open_batch(scheduler, &lane->running);
    if (lane->batch && policy_is_only_lane(&scheduler->policy, lane))
        batch_run_until(lane->batch, &scheduler->has_news);
    else if (lane->batch)
        batch_run_slice(lane->batch);
    uint64_t elapsed = clock_now() - start;
    policy_charge(lane, elapsed);
    atomic_fetch_add_explicit(&scheduler->busy_ns, elapsed, memory_order_relaxed);

    TaskList finished = TAILQ_HEAD_INITIALIZER(finished);
    for (Task *task = TAILQ_FIRST(&lane->running), *next; task; task = next) {
        next = TAILQ_NEXT(task, link);
        if (task->job->finished)
            policy_remove(task, &finished);
    }
    hand_back(scheduler, &finished);
}

static void *compute(void *argument) {
    Scheduler *scheduler = argument;
    uint64_t wake_time = NEVER;
    while (receive(scheduler, wake_time)) {
        uint64_t now = clock_now();
        drop_expired(scheduler, now);
        Lane *lane = policy_next(&scheduler->policy, now);
        if (lane)
            run_slice(scheduler, lane);
        wake_time = lane ? 0 : policy_wake_time(&scheduler->policy);
    }
    return NULL;
}

// The loop

static void notify(Scheduler *scheduler, bool stopping) {
    pthread_mutex_lock(&scheduler->mutex);
    TAILQ_CONCAT(&scheduler->inbox, &scheduler->submitted, link);
    scheduler->has_news = true;
    scheduler->stopping = stopping;
    pthread_mutex_unlock(&scheduler->mutex);
    pthread_cond_signal(&scheduler->changed);
}

// All that one turn of the loop submitted goes over together: one wake-up, and fuller batches.
static void on_before_poll(uv_prepare_t *handle) {
    uv_prepare_stop(handle);
    notify(handle->data, false);
}

static void on_returned(uv_async_t *handle) {
    Scheduler *scheduler = handle->data;
    TaskList done = TAILQ_HEAD_INITIALIZER(done);
    pthread_mutex_lock(&scheduler->mutex);
    TAILQ_CONCAT(&done, &scheduler->outbox, link);
    pthread_mutex_unlock(&scheduler->mutex);
    for (Task *task = TAILQ_FIRST(&done), *next; task; task = next) {
        next = TAILQ_NEXT(task, link);
        task->on_done(task);
    }
}

static void run_on_loop(Scheduler *scheduler, Task *task) {
    engine_run(scheduler->loop_engine, task->job);
    task->stacked_rows = size_max(task->job->program.rows, 1);
    task->compute_ns = clock_now() - task->arrival;
    atomic_fetch_add_explicit(&scheduler->busy_ns, task->compute_ns, memory_order_relaxed);
    task->on_done(task);
}

void scheduler_submit(Scheduler *scheduler, Task *task) {
    if (policy_is_trivial(task) && task->arrival < task->deadline) {
        run_on_loop(scheduler, task);
        return;
    }
    TAILQ_INSERT_TAIL(&scheduler->submitted, task, link);
    uv_prepare_start(&scheduler->before_poll, on_before_poll);
}

void scheduler_cancel(Scheduler *scheduler, Task *task) {
    atomic_store(&task->cancelled, true);
    uv_prepare_start(&scheduler->before_poll, on_before_poll);
}

uint64_t scheduler_busy_ns(const Scheduler *scheduler) {
    return atomic_load_explicit(&scheduler->busy_ns, memory_order_relaxed);
}

static void free_scheduler(uv_handle_t *handle) {
    Scheduler *scheduler = handle->data;
    engine_destroy(scheduler->loop_engine);
    free(scheduler);
}

static void close_returned(uv_handle_t *handle) {
    Scheduler *scheduler = handle->data;
    uv_close((uv_handle_t *)&scheduler->returned, free_scheduler);
}

Scheduler *scheduler_create(uv_loop_t *loop, Engine *engine, const PolicyOptions *options,
                            Error *error) {
    Scheduler *scheduler = malloc(sizeof *scheduler);
    if (!scheduler) {
        (void)fail_out_of_memory(error);
        return NULL;
    }
    *scheduler = (Scheduler){
        .mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER, .engine = engine};
    scheduler->loop_engine =
        engine_create(&(EngineOptions){1, engine_info(engine)->isa, DEVICE_CPU}, error);
    if (!scheduler->loop_engine) {
        free(scheduler);
        return NULL;
    }
    TAILQ_INIT(&scheduler->submitted);
    TAILQ_INIT(&scheduler->inbox);
    TAILQ_INIT(&scheduler->outbox);
    policy_init(&scheduler->policy, options);
    // These cannot fail: the loop made its wake-up descriptor when it was set up.
    uv_async_init(loop, &scheduler->returned, on_returned);
    uv_prepare_init(loop, &scheduler->before_poll);
    scheduler->returned.data = scheduler->before_poll.data = scheduler;

    int status = pthread_create(&scheduler->thread, NULL, compute, scheduler);
    if (status != 0) {
        error_set(error, ERROR_INTERNAL, NULL, "cannot start the compute thread: %s",
                  uv_strerror(uv_translate_sys_error(status)));
        uv_close((uv_handle_t *)&scheduler->before_poll, close_returned);
        return NULL;
    }
    pthread_setname_np(scheduler->thread, "gemmd-compute");
    return scheduler;
}

void scheduler_destroy(Scheduler *scheduler) {
    if (!scheduler)
        return;
    notify(scheduler, true);
    pthread_join(scheduler->thread, NULL);
    uv_close((uv_handle_t *)&scheduler->before_poll, close_returned);
}
