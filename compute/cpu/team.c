// Threads draw tasks from one counter, so a slow or late thread simply takes fewer.
#include "compute/cpu/team.h"

#include <omp.h>
#include <sched.h>
#include <stdlib.h>

#include "compute/base/checked.h"
#include "compute/base/clock.h"
#include "compute/base/memory.h"

struct Team {
    size_t threads;
    uint64_t last_parallel_ns;
    Scratch *scratch[];
};

// By default libgomp's idle threads spin for milliseconds, which starves the HTTP thread of a core.
// Its own constructor reads the variable; this one runs earlier because libgomp is linked in.
__attribute__((constructor(101))) static void limit_spinning(void) {
    setenv("GOMP_SPINCOUNT", "1000", 0);
}

// The least work that repays a parallel round: waking threads costs more than finding them
// spinning.
static const double WORTH_SHARING_US = 8, WORTH_WAKING_US = 60;

// How long threads spin after a round, and how long one without a task stays awake for the others
// to finish theirs.
static const uint64_t SPINNING_NS = 20 * NS_PER_US, WAITING_NS = NS_PER_MS;

// Keeps the numbering of a round from overflowing.
static const size_t MAX_ROUND_TASKS = (size_t)1 << 32;

Team *team_create(size_t threads) {
    Team *team = calloc(1, sizeof *team + threads * sizeof(Scratch *));
    for (; team && team->threads < threads; team->threads++) {
        team->scratch[team->threads] = memory_alloc(sizeof(Scratch));
        if (!team->scratch[team->threads]) {
            team_destroy(team);
            return NULL;
        }
    }
    return team;
}

void team_destroy(Team *team) {
    for (size_t i = 0; team && i < team->threads; i++)
        memory_free(team->scratch[i]);
    free(team);
}

void team_start(Team *team) {
    // The store keeps the compiler from dropping the region.
#pragma omp parallel num_threads((int)team->threads)
    team->scratch[omp_get_thread_num()]->source.bytes[0] = 0;
}

typedef struct {
    const Work *works;
    const Deadline *deadline;
    size_t threads;
    alignas(CACHE_LINE) atomic_size_t taken, limit, working;
} Round;

static size_t tasks_left(const Work *work) {
    return size_min(work->count - work->next, MAX_ROUND_TASKS);
}

static bool take_task(Round *round, size_t *task) {
    *task = atomic_load(&round->taken);
    while (*task < atomic_load(&round->limit))
        if (atomic_compare_exchange_weak(&round->taken, task, *task + 1))
            return true;
    return false;
}

// Stops at a multiple of the thread count, so that equal tasks leave no thread waiting.
static void close_round(Round *round) {
    size_t limit = round_up(atomic_load(&round->taken), round->threads);
    if (limit < atomic_load(&round->limit))
        atomic_store(&round->limit, limit);
}

static void run_tasks(Round *round, Scratch *scratch) {
    const Work *work = round->works;
    size_t first = 0, task;
    while (take_task(round, &task)) {
        for (; task - first >= tasks_left(work); work = work->later)
            first += tasks_left(work);
        work->run(work->context, work->next + task - first, scratch);
        if (task + 1 < atomic_load(&round->limit) && deadline_has_passed(round->deadline))
            close_round(round);
    }
}

// A thread that fell asleep in OpenMP's barrier would need waking twice before the next round. So
// it waits here, where it gives way to any thread that wants the core.
static void share_tasks(Round *round, Scratch *scratch) {
    atomic_fetch_add(&round->working, 1);
    run_tasks(round, scratch);
    atomic_fetch_sub(&round->working, 1);
    uint64_t patience_ns = clock_now() + WAITING_NS;
    while (atomic_load(&round->working) > 0 && clock_now() < patience_ns)
        sched_yield();
}

static bool is_worth_sharing(const Team *team, size_t tasks, double cost_us) {
    if (team->threads == 1 || tasks == 1 || cost_us < WORTH_SHARING_US)
        return false;
    return cost_us >= WORTH_WAKING_US || clock_now() - team->last_parallel_ns < SPINNING_NS;
}

void team_run(Team *team, Work *works, const Deadline *deadline) {
    size_t tasks = 0;
    double cost_us = 0;
    for (const Work *work = works; work; work = work->later) {
        tasks += tasks_left(work);
        cost_us += (double)tasks_left(work) * work->task_us;
    }
    Round round = {.works = works, .deadline = deadline, .threads = 1, .limit = tasks};
    if (is_worth_sharing(team, tasks, cost_us)) {
        // Always the whole team: libgomp ends the threads that a smaller one leaves out.
        round.threads = team->threads;
#pragma omp parallel num_threads((int)team->threads)
        share_tasks(&round, team->scratch[omp_get_thread_num()]);
        team->last_parallel_ns = clock_now();
    } else {
        run_tasks(&round, team->scratch[0]);
    }
    size_t taken = round.taken;
    for (Work *work = works; work; work = work->later) {
        size_t done = size_min(taken, tasks_left(work));
        work->next += done;
        work->is_listed = false;
        taken -= done;
    }
}
