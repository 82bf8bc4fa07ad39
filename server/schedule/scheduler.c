// The compute thread: it does as the policy says, a slice at a time.
#include "server/schedule/scheduler.h"

#include <pthread.h>
#include <stdlib.h>

#include "compute/base/checked.h"
#include "compute/base/clock.h"

// Where one loop hands tickets over, and gets them back.
typedef struct {
    Scheduler *scheduler;
    uv_prepare_t before_poll;
    uv_async_t returned;
    TicketList submitted;
    Engine *engine;    // of one thread, for trivial tickets
    TicketList outbox; // under the scheduler's mutex
} Dock;

struct Scheduler {
    pthread_t thread;
    Dock *docks[MAX_LOOPS];
    size_t dock_count;

    // Shared, under the mutex.
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    TicketList inbox;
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
    bool has_returns[MAX_LOOPS] = {false};
    pthread_mutex_lock(&scheduler->mutex);
    for (Ticket *ticket; (ticket = TAILQ_FIRST(done));) {
        TAILQ_REMOVE(done, ticket, link);
        TAILQ_INSERT_TAIL(&scheduler->docks[ticket->loop_index]->outbox, ticket, link);
        has_returns[ticket->loop_index] = true;
    }
    pthread_mutex_unlock(&scheduler->mutex);
    for (size_t i = 0; i < scheduler->dock_count; i++)
        if (has_returns[i])
            uv_async_send(&scheduler->docks[i]->returned);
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
    bool makes_way =
        TAILQ_FIRST(&track->running)->job->device != DEVICE_CPU && policy_can_set_aside(track);
    if (track->batch && !makes_way && policy_is_only_track(&scheduler->policy, track))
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
    if (makes_way && track->batch && batch_awaits_results(track->batch))
        policy_set_aside(track);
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

// The loops

static void notify(Dock *dock, bool stopping) {
    Scheduler *scheduler = dock->scheduler;
    pthread_mutex_lock(&scheduler->mutex);
    TAILQ_CONCAT(&scheduler->inbox, &dock->submitted, link);
    scheduler->has_news = true;
    scheduler->stopping = stopping;
    pthread_mutex_unlock(&scheduler->mutex);
    pthread_cond_signal(&scheduler->changed);
}

// All that one turn of a loop submitted goes over together: one wake-up, and fuller batches.
static void on_before_poll(uv_prepare_t *handle) {
    uv_prepare_stop(handle);
    notify(handle->data, false);
}

static void on_returned(uv_async_t *handle) {
    Dock *dock = handle->data;
    TicketList done = TAILQ_HEAD_INITIALIZER(done);
    pthread_mutex_lock(&dock->scheduler->mutex);
    TAILQ_CONCAT(&done, &dock->outbox, link);
    pthread_mutex_unlock(&dock->scheduler->mutex);
    for (Ticket *ticket = TAILQ_FIRST(&done), *next; ticket; ticket = next) {
        next = TAILQ_NEXT(ticket, link);
        ticket->on_done(ticket);
    }
}

static void run_on_loop(Scheduler *scheduler, Ticket *ticket) {
    engine_run(scheduler->docks[ticket->loop_index]->engine, ticket->job);
    ticket->stacked_rows = size_max(ticket->job->cost.rows, 1);
    ticket->compute_ns = clock_now() - ticket->arrival;
    atomic_fetch_add_explicit(&scheduler->busy_ns, ticket->compute_ns, memory_order_relaxed);
    ticket->on_done(ticket);
}

void scheduler_submit(Scheduler *scheduler, Ticket *ticket) {
    ticket->loop_index = loop_current()->index;
    if (policy_is_trivial(ticket) && ticket->arrival < ticket->deadline) {
        run_on_loop(scheduler, ticket);
        return;
    }
    Dock *dock = scheduler->docks[ticket->loop_index];
    TAILQ_INSERT_TAIL(&dock->submitted, ticket, link);
    uv_prepare_start(&dock->before_poll, on_before_poll);
}

void scheduler_cancel(Scheduler *scheduler, Ticket *ticket) {
    atomic_store(&ticket->cancelled, true);
    uv_prepare_start(&scheduler->docks[loop_current()->index]->before_poll, on_before_poll);
}

uint64_t scheduler_busy_ns(const Scheduler *scheduler) {
    return atomic_load_explicit(&scheduler->busy_ns, memory_order_relaxed);
}

static void free_dock(uv_handle_t *handle) {
    free(handle->data);
}

static void close_returned(uv_handle_t *handle) {
    Dock *dock = handle->data;
    uv_close((uv_handle_t *)&dock->returned, free_dock);
}

static bool add_dock(Scheduler *scheduler, Loop *loop, Error *error) {
    Dock *dock = malloc(sizeof *dock);
    if (!dock)
        return fail_out_of_memory(error);
    *dock = (Dock){.scheduler = scheduler};
    TAILQ_INIT(&dock->submitted);
    TAILQ_INIT(&dock->outbox);
    // These cannot fail: the loop made its wake-up descriptor when it was set up.
    uv_async_init(&loop->uv, &dock->returned, on_returned);
    uv_prepare_init(&loop->uv, &dock->before_poll);
    dock->returned.data = dock->before_poll.data = dock;
    scheduler->docks[scheduler->dock_count++] = dock;
    dock->engine = engine_create(
        &(EngineOptions){1, engine_info(scheduler->engine)->isa, DEVICE_CPU, NULL}, error);
    return dock->engine;
}

static bool start(Scheduler *scheduler, Loop *const *loops, size_t loop_count, Error *error) {
    for (size_t i = 0; i < loop_count; i++)
        if (!add_dock(scheduler, loops[i], error))
            return false;
    int status = pthread_create(&scheduler->thread, NULL, compute, scheduler);
    if (status != 0)
        return fail(error, ERROR_INTERNAL, NULL, "cannot start the compute thread: %s",
                    uv_strerror(uv_translate_sys_error(status)));
    pthread_setname_np(scheduler->thread, "gemmd-compute");
    return true;
}

static void free_scheduler(Scheduler *scheduler) {
    for (size_t i = 0; i < scheduler->dock_count; i++) {
        engine_destroy(scheduler->docks[i]->engine);
        uv_close((uv_handle_t *)&scheduler->docks[i]->before_poll, close_returned);
    }
    free(scheduler);
}

Scheduler *scheduler_create(Loop *const *loops, size_t loop_count, Engine *engine,
                            const PolicyOptions *options, Error *error) {
    Scheduler *scheduler = malloc(sizeof *scheduler);
    if (!scheduler) {
        error_set_out_of_memory(error);
        return NULL;
    }
    *scheduler = (Scheduler){
        .mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER, .engine = engine};
    TAILQ_INIT(&scheduler->inbox);
    policy_init(&scheduler->policy, options);
    if (start(scheduler, loops, loop_count, error))
        return scheduler;
    free_scheduler(scheduler);
    return NULL;
}

void scheduler_destroy(Scheduler *scheduler) {
    if (!scheduler)
        return;
    notify(scheduler->docks[0], true);
    pthread_join(scheduler->thread, NULL);
    free_scheduler(scheduler);
}
