// Each thread has a share of a round's tasks, and helps the others once it has done its own. The
// shares are the same from round to round, so a thread mostly reads what it wrote itself.
//
// Tasks are opened a window at a time, and all that are open get done. So whenever a round stops,
// the tasks that are complete are the first ones.
#include "compute/cpu/team.h"

#include <math.h>
#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "compute/base/checked.h"
#include "compute/base/clock.h"
#include "compute/base/memory.h"

// A round's tasks are numbered through all its works. Thread i starts at task i.
typedef struct {
    alignas(CACHE_LINE) atomic_size_t next; // it goes up by the number of threads
    Scratch *scratch;
} Share;

typedef struct {
    const Work *works;
    const Deadline *deadline;
    size_t tasks, window;
    alignas(CACHE_LINE) atomic_size_t open; // how many tasks; with CLOSED, for good
} Round;

struct Team {
    size_t threads;
    bool is_held;
    uint64_t last_held_ns;
    pthread_mutex_t lock;
    pthread_cond_t wake_up;
    Round round;
    // It counts up as each round starts and ends, and so is odd during one.
    alignas(CACHE_LINE) atomic_size_t signal;
    alignas(CACHE_LINE) atomic_size_t working, sleeping;
    Share shares[];
};

static const size_t CLOSED = SIZE_MAX / 2 + 1, DISMISSED = SIZE_MAX - 1;

// By default libgomp's idle threads spin for milliseconds, which starves the HTTP thread of a core.
// Its own constructor reads the variable; this one runs earlier because libgomp is linked in.
__attribute__((constructor(101))) static void limit_spinning(void) {
    setenv("GOMP_SPINCOUNT", "1000", 0);
}

// The least work that repays sharing, with threads that are waiting for a round, that are still
// spinning in libgomp, and that are asleep.
static const double WORTH_SIGNALLING_US = 4, WORTH_GATHERING_US = 8, WORTH_WAKING_US = 60;

// How long threads spin in libgomp, and how long they wait for the next round before they sleep.
static const uint64_t SPINNING_NS = 20 * NS_PER_US, WAITING_NS = NS_PER_MS / 2;

// A window lasts about this long, unless that takes very many tasks. It delays a slice's end.
static const double WINDOW_US = 400, MAX_WINDOW_TASKS = 16;

// Keeps the numbering of a round from overflowing.
static const size_t MAX_ROUND_TASKS = (size_t)1 << 32;

Team *team_create(size_t threads) {
    Team *team = aligned_alloc(CACHE_LINE, sizeof *team + threads * sizeof(Share));
    if (!team)
        return NULL;
    *team = (Team){.lock = PTHREAD_MUTEX_INITIALIZER, .wake_up = PTHREAD_COND_INITIALIZER};
    for (; team->threads < threads; team->threads++) {
        if (!(team->shares[team->threads].scratch = memory_alloc(sizeof(Scratch)))) {
            team_destroy(team);
            return NULL;
        }
    }
    return team;
}

void team_destroy(Team *team) {
    for (size_t i = 0; team && i < team->threads; i++)
        memory_free(team->shares[i].scratch);
    free(team);
}

void team_start(Team *team) {
    // The store keeps the compiler from dropping the region.
#pragma omp parallel num_threads((int)team->threads)
    team->shares[omp_get_thread_num()].scratch->source.bytes[0] = 0;
}

// Tasks

static size_t tasks_left(const Work *work) {
    return size_min(work->count - work->next, MAX_ROUND_TASKS);
}

// A place in a round's list of works. It only moves on.
typedef struct {
    const Work *work;
    size_t first; // the number of its next task
} Cursor;

static void move_to(Cursor *at, size_t task) {
    for (; at->work->later && task - at->first >= tasks_left(at->work); at->work = at->work->later)
        at->first += tasks_left(at->work);
}

static void run_task(const Team *team, Cursor *at, size_t task, Scratch *scratch) {
    move_to(at, task);
    const Work *work = at->work;
    size_t turn = work->next + task - at->first;
    work->run(work->context, work->keeps_order ? turn : deal(turn, work->count, team->threads),
              scratch);
}

static void drain(const Team *team, Share *share, Cursor at, size_t open, Scratch *scratch) {
    size_t task = atomic_load(&share->next);
    while (task < open) {
        if (atomic_compare_exchange_weak(&share->next, &task, task + team->threads)) {
            run_task(team, &at, task, scratch);
            task += team->threads;
        }
    }
}

static size_t one_window_more(const Round *round, size_t open) {
    return open + round->window < round->tasks ? open + round->window : round->tasks | CLOSED;
}

// Returns once every task that the round will run has been taken.
static void share_tasks(Team *team, size_t thread) {
    Round *round = &team->round;
    Cursor at = {round->works, 0};
    for (;;) {
        size_t open = atomic_load(&round->open);
        for (size_t i = 0; i < team->threads; i++)
            drain(team, &team->shares[(thread + i) % team->threads], at, open & ~CLOSED,
                  team->shares[thread].scratch);
        if (open & CLOSED)
            return;
        move_to(&at, open);
        bool is_late = deadline_has_passed(round->deadline);
        atomic_compare_exchange_strong(&round->open, &open,
                                       is_late ? open | CLOSED : one_window_more(round, open));
    }
}

// Holding the threads

static void send_signal(Team *team, size_t signal, bool wakes) {
    atomic_store(&team->signal, signal);
    if (!wakes || atomic_load(&team->sleeping) == 0)
        return;
    pthread_mutex_lock(&team->lock);
    pthread_cond_broadcast(&team->wake_up);
    pthread_mutex_unlock(&team->lock);
}

// A waiting thread gives way to any other that wants its core.
static size_t await_signal(Team *team, size_t seen) {
    uint64_t patience_ns = clock_now() + WAITING_NS;
    while (atomic_load(&team->signal) == seen && clock_now() < patience_ns)
        sched_yield();
    if (atomic_load(&team->signal) == seen) {
        pthread_mutex_lock(&team->lock);
        atomic_fetch_add(&team->sleeping, 1);
        while (atomic_load(&team->signal) == seen)
            pthread_cond_wait(&team->wake_up, &team->lock);
        atomic_fetch_sub(&team->sleeping, 1);
        pthread_mutex_unlock(&team->lock);
    }
    return atomic_load(&team->signal);
}

static void attend_rounds(Team *team, size_t thread) {
    for (size_t signal = 0; (signal = await_signal(team, signal)) != DISMISSED;) {
        if (signal % 2 == 0)
            continue;
        // A round cannot end while a thread is counted, but it may have ended just before.
        atomic_fetch_add(&team->working, 1);
        if (atomic_load(&team->signal) == signal)
            share_tasks(team, thread);
        atomic_fetch_sub(&team->working, 1);
    }
}

static bool is_worth_sharing(const Team *team, double cost_us) {
    if (team->threads == 1 || cost_us < WORTH_SIGNALLING_US)
        return false;
    if (cost_us >= WORTH_WAKING_US)
        return true;
    return team->is_held
               ? atomic_load(&team->sleeping) == 0
               : cost_us >= WORTH_GATHERING_US && clock_now() - team->last_held_ns < SPINNING_NS;
}

static void hold(Team *team, void (*lead)(void *context), void *context) {
    team->is_held = true;
    atomic_store(&team->signal, 0);
    // Always the whole team: libgomp ends the threads that a smaller one leaves out.
#pragma omp parallel num_threads((int)team->threads)
    if (omp_get_thread_num() == 0) {
        lead(context);
        send_signal(team, DISMISSED, true);
    } else {
        attend_rounds(team, (size_t)omp_get_thread_num());
    }
    team->is_held = false;
    team->last_held_ns = clock_now();
}

void team_hold(Team *team, double cost_us, void (*lead)(void *context), void *context) {
    if (is_worth_sharing(team, cost_us))
        hold(team, lead, context);
    else
        lead(context);
}

// Rounds

// A thread that comes late takes no task, and so nobody waits for it.
static void lead_round(void *context) {
    Team *team = context;
    size_t signal = atomic_load(&team->signal);
    for (size_t i = 0; i < team->threads; i++)
        atomic_store_explicit(&team->shares[i].next, i, memory_order_relaxed);
    send_signal(team, signal + 1, true);
    share_tasks(team, 0);
    send_signal(team, signal + 2, false);
    while (atomic_load(&team->working) > 0)
        sched_yield();
}

// Both return how many tasks they ran.
static size_t run_together(Team *team, const Work *works, size_t tasks, double longest_us,
                           const Deadline *deadline) {
    Round *round = &team->round;
    double turns =
        deadline_has_passed(deadline) ? 1 : fmin(WINDOW_US / longest_us + 1, MAX_WINDOW_TASKS);
    *round = (Round){works, deadline, tasks, .window = (size_t)turns * team->threads};
    atomic_init(&round->open, one_window_more(round, 0));
    if (team->is_held)
        lead_round(team);
    else
        hold(team, lead_round, team);
    return atomic_load(&round->open) & ~CLOSED;
}

static size_t run_alone(const Team *team, const Work *works, size_t tasks,
                        const Deadline *deadline) {
    Cursor at = {works, 0};
    size_t done = 0;
    do
        run_task(team, &at, done++, team->shares[0].scratch);
    while (done < tasks && !deadline_has_passed(deadline));
    return done;
}

void team_run(Team *team, Work *works, const Deadline *deadline) {
    size_t tasks = 0;
    double cost_us = 0, longest_us = 0;
    for (const Work *work = works; work; work = work->later) {
        tasks += tasks_left(work);
        cost_us += (double)tasks_left(work) * work->task_us;
        longest_us = work->task_us > longest_us ? work->task_us : longest_us;
    }
    size_t taken = tasks > 1 && is_worth_sharing(team, cost_us)
                       ? run_together(team, works, tasks, longest_us, deadline)
                       : run_alone(team, works, tasks, deadline);
    for (Work *work = works; work; work = work->later) {
        size_t done = size_min(taken, tasks_left(work));
        work->next += done;
        work->is_listed = false;
        taken -= done;
    }
}

// Copies

enum { COPIED_BYTES = 64 << 10 }; // by a task

typedef struct {
    char *to;
    const char *from;
    size_t bytes;
} Copying;

static void copy_part(void *context, size_t task, Scratch *scratch) {
    (void)scratch;
    const Copying *all = context;
    size_t first = task * COPIED_BYTES;
    memcpy(all->to + first, all->from + first, size_min(COPIED_BYTES, all->bytes - first));
}

void team_copy(Team *team, void *to, const void *from, size_t bytes) {
    static const atomic_bool UNINTERRUPTED = false;
    Work work = {copy_part, &(Copying){to, from, bytes}, .count = ceil_div(bytes, COPIED_BYTES),
                 .task_us = COPIED_BYTES / MEMORY_BYTES_PER_US};
    team_run(team, &work, &(Deadline){NEVER, NEVER, &UNINTERRUPTED});
}
