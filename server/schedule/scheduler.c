// The compute thread: it does as the policy says, a slice at a time.
#include "server/schedule/scheduler.h"

#include <pthread.h>
#include <stdlib.h>

#include "compute/base/checked.h"
#include "compute/base/clock.h"

struct Scheduler {
    // The loop's.
    uv_prepare_t before_poll;
    uv_async_t returned;
    TicketList submitted;
    pthread_t thread;
    Engine *loop_engine; // of one thread, for trivial tickets

    // Shared, under the mutex.
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    TicketList inbox, outbox;
    atomic_bool has_news; // the engine also reads it, to end a long slice
    bool stopping;

    // The compute thread's.
    Engine *engine;
    Policy policy;
    Job *jobs[MAX_BATCH_TICKETS]; // of the batch being opened
    _Atomic uint64_t busy_ns;
};

// The compute thread

// Sleeps until there is news or `wake_time` comes, and takes the new tickets. False when stopping.
static bool receive(Scheduler *scheduler, uint64_t wake_time) {
    TicketList arrived = TAILQ_HEAD_INITIALIZER(arrived);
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

    for (Ticket *ticket = TAILQ_FIRST(&arrived), *next; ticket; ticket = next) {
        next = TAILQ_NEXT(ticket, link);
        policy_add(&scheduler->policy, ticket);
    }
    return !stopping;
}

static void hand_back(Scheduler *scheduler, TicketList *done) {
    if (TAILQ_EMPTY(done))
        return;
    for (Ticket *ticket = TAILQ_FIRST(done); ticket; ticket = TAILQ_NEXT(ticket, link))
        if (TAILQ_EMPTY(&ticket->track->running) && ticket->track->batch) {
            batch_destroy(ticket->track->batch);
            ticket->track->batch = NULL;
        }
    pthread_mutex_lock(&scheduler->mutex);
    TAILQ_CONCAT(&scheduler->outbox, done, link);
    pthread_mutex_unlock(&scheduler->mutex);
    uv_async_send(&scheduler->returned);
}

static void drop_expired(Scheduler *scheduler, uint64_t now) {
    TicketList expired = TAILQ_HEAD_INITIALIZER(expired);
    policy_expire(&scheduler->policy, now, &expired);
    for (Ticket *ticket = TAILQ_FIRST(&expired); ticket; ticket = TAILQ_NEXT(ticket, link)) {
        if (ticket->started)
            batch_drop(ticket->track->batch, ticket->job);
        // Nobody reads this for a cancelled ticket.
        error_set(&ticket->job->error, ERROR_DEADLINE_EXCEEDED, "timeout_ms",
                  "the job was still %s when its timeout passed; raise timeout_ms, or set it to 0",
                  ticket->started ? "running" : "queued");
    }
    hand_back(scheduler, &expired);
}

static Batch *open_batch(Scheduler *scheduler, const TicketList *tickets) {
    Job **jobs = scheduler->jobs;
    size_t count = 0;
    for (Ticket *ticket = TAILQ_FIRST(tickets); ticket; ticket = TAILQ_NEXT(ticket, link))
        jobs[count++] = ticket->job;
    Batch *batch = batch_create(scheduler->engine, jobs, count);
    for (size_t i = 0; !batch && i < count; i++) {
        (void)fail_out_of_memory(&jobs[i]->error);
        jobs[i]->finished = true;
    }
    return batch;
}

static void run_slice(Scheduler *scheduler, Track *track) {
    uint64_t start = clock_now();
    if (!track->batch)
        track->batch = open_batch(scheduler, &track->running);
    if (track->batch && policy_is_only_track(&scheduler->policy, track))
        batch_run_until(track->batch, &scheduler->has_news);
    else if (track->batch)
        batch_run_slice(track->batch);
    uint64_t elapsed = clock_now() - start;
    policy_charge(track, elapsed);
    atomic_fetch_add_explicit(&scheduler->busy_ns, elapsed, memory_order_relaxed);

    TicketList finished = TAILQ_HEAD_INITIALIZER(finished);
    for (Ticket *ticket = TAILQ_FIRST(&track->running), *next; ticket; ticket = next) {
        next = TAILQ_NEXT(ticket, link);
        if (ticket->job->finished)
            policy_remove(ticket, &finished);
    }
    hand_back(scheduler, &finished);
}

static void *compute(void *argument) {
    Scheduler *scheduler = argument;
    uint64_t wake_time = NEVER;
    engine_start_threads(scheduler->engine);
    while (receive(scheduler, wake_time)) {
        uint64_t now = clock_now();
        drop_expired(scheduler, now);
        Track *track = policy_next(&scheduler->policy, now);
        if (track)
            run_slice(scheduler, track);
        wake_time = track ? 0 : policy_wake_time(&scheduler->policy);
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
    TicketList done = TAILQ_HEAD_INITIALIZER(done);
    pthread_mutex_lock(&scheduler->mutex);
    TAILQ_CONCAT(&done, &scheduler->outbox, link);
    pthread_mutex_unlock(&scheduler->mutex);
    for (Ticket *ticket = TAILQ_FIRST(&done), *next; ticket; ticket = next) {
        next = TAILQ_NEXT(ticket, link);
        ticket->on_done(ticket);
    }
}

static void run_on_loop(Scheduler *scheduler, Ticket *ticket) {
    engine_run(scheduler->loop_engine, ticket->job);
    ticket->stacked_rows = size_max(ticket->job->cost.rows, 1);
    ticket->compute_ns = clock_now() - ticket->arrival;
    atomic_fetch_add_explicit(&scheduler->busy_ns, ticket->compute_ns, memory_order_relaxed);
    ticket->on_done(ticket);
}

void scheduler_submit(Scheduler *scheduler, Ticket *ticket) {
    if (policy_is_trivial(ticket) && ticket->arrival < ticket->deadline) {
        run_on_loop(scheduler, ticket);
        return;
    }
    TAILQ_INSERT_TAIL(&scheduler->submitted, ticket, link);
    uv_prepare_start(&scheduler->before_poll, on_before_poll);
}

void scheduler_cancel(Scheduler *scheduler, Ticket *ticket) {
    atomic_store(&ticket->cancelled, true);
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
