// Keeps a thread for each errand that has started, and lets only those with a turn run.
#include "server/schedule/errands.h"

#include <pthread.h>
#include <stdlib.h>

#include "compute/base/checked.h"
#include "compute/base/clock.h"
#include "compute/base/pace.h"

static const uint64_t TURN_NS = NS_PER_MS;

// Work that does not reach pace() for so long, in a large copy or behind a lock, runs on beside the
// others and no longer takes up a turn. Deadlines of waiting errands are checked as often.
static const uint64_t LAPSE_NS = 4 * NS_PER_MS;

// A thread, and the errand that it serves.
struct Runner {
    Errands *errands;
    pthread_t thread;
    pthread_cond_t woken;
    Errand *errand; // NULL while idle
    uint64_t turn_start;
    bool lapsed;
    SLIST_ENTRY(Runner) all, idle;
};

typedef TAILQ_HEAD(, Errand) ErrandList;

struct Errands {
    pthread_t watchman;

    pthread_mutex_t mutex; // for all below, and for the errands and runners
    pthread_cond_t crowded;
    Turns turns;
    size_t open_count, turn_count; // errands under way, and those of them with a turn
    size_t lapsed_count;           // of the turns
    ErrandList open;
    SLIST_HEAD(, Runner) runners, idle_runners;
    bool watching, stopping;
};

static void *serve(void *argument);

static Runner *hire_runner(Errands *errands) {
    Runner *runner = SLIST_FIRST(&errands->idle_runners);
    if (runner) {
        SLIST_REMOVE_HEAD(&errands->idle_runners, idle);
        return runner;
    }
    runner = malloc(sizeof *runner);
    if (!runner)
        return NULL;
    *runner = (Runner){.errands = errands, .woken = PTHREAD_COND_INITIALIZER};
    if (pthread_create(&runner->thread, NULL, serve, runner) != 0) {
        free(runner);
        return NULL;
    }
    SLIST_INSERT_HEAD(&errands->runners, runner, all);
    return runner;
}

static void hand_back(Errands *errands, Errand *errand) {
    turns_remove(&errands->turns, &errand->place);
    errand->is_open = false;
    errands->open_count--;
    TAILQ_REMOVE(&errands->open, errand, link);
    loop_post(errand->home, &errand->letter); // from here on, it may be gone
}

static void deal_turns(Errands *errands) {
    while (errands->turn_count - errands->lapsed_count < errands->turns.width) {
        Errand *errand = (Errand *)turns_begin(&errands->turns);
        if (!errand)
            break;
        if (!errand->runner)
            errand->runner = hire_runner(errands);
        if (!errand->runner) {
            errand->fate = ERRAND_NO_THREAD;
            hand_back(errands, errand);
            continue;
        }
        errand->runner->errand = errand;
        errand->runner->turn_start = clock_now();
        errands->turn_count++;
        pthread_cond_signal(&errand->runner->woken);
    }
    if (errands->open_count > errands->turn_count && !errands->watching)
        pthread_cond_signal(&errands->crowded);
}

static void end_turn(Runner *runner) {
    Errands *errands = runner->errands;
    Place *place = &runner->errand->place;
    if (!place->has_turn)
        return;
    turns_end(&errands->turns, place, clock_now() - runner->turn_start);
    errands->turn_count--;
    errands->lapsed_count -= runner->lapsed;
    runner->lapsed = false;
}

// One that has started needs no turn to clean up.
static void abandon(Errands *errands, Errand *errand, ErrandFate fate) {
    if (errand->fate)
        return;
    errand->fate = fate;
    if (errand->runner)
        pthread_cond_signal(&errand->runner->woken);
    else
        hand_back(errands, errand);
}

// An errand's thread

// Ends the turn, moves to `priority` unless that is UNRANKED, and waits for the next turn.
static bool give_way(Runner *runner, int priority) {
    Errands *errands = runner->errands;
    Errand *errand = runner->errand;
    if (clock_now() >= errand->deadline)
        abandon(errands, errand, ERRAND_EXPIRED);
    if (errand->fate)
        return false;
    end_turn(runner);
    if (priority != UNRANKED)
        turns_rank(&errands->turns, &errand->place, priority);
    deal_turns(errands);
    while (!errand->place.has_turn && !errand->fate)
        pthread_cond_wait(&runner->woken, &errands->mutex);
    return !errand->fate;
}

// What a thread knows of its turn without the mutex.
typedef struct {
    Runner *runner;
    uint64_t turn_end;
    bool wanted;
} Stint;

static bool take_turns(void *context) {
    Stint *stint = context;
    if (!stint->wanted || clock_now() < stint->turn_end)
        return stint->wanted;
    pthread_mutex_lock(&stint->runner->errands->mutex);
    stint->wanted = give_way(stint->runner, UNRANKED);
    pthread_mutex_unlock(&stint->runner->errands->mutex);
    stint->turn_end = clock_now() + TURN_NS;
    return stint->wanted;
}

static uint64_t deadline_of(const Errand *errand, uint64_t timeout_us) {
    return timeout_us ? size_add(errand->arrival, size_mul(timeout_us, NS_PER_US)) : NEVER;
}

static void take_rank(void *context, int priority, uint64_t timeout_us) {
    Stint *stint = context;
    Errand *errand = stint->runner->errand;
    pthread_mutex_lock(&stint->runner->errands->mutex);
    errand->deadline = deadline_of(errand, timeout_us);
    stint->wanted = give_way(stint->runner, priority);
    pthread_mutex_unlock(&stint->runner->errands->mutex);
    stint->turn_end = clock_now() + TURN_NS;
}

// False if the work was told to stop.
static bool work_on(Runner *runner, Errand *errand) {
    Stint stint = {runner, clock_now() + TURN_NS, .wanted = true};
    const Pacer pacer = {take_turns, take_rank, &stint};
    pace_use(&pacer);
    errand->work(errand);
    pace_use(NULL);
    return stint.wanted;
}

static void *serve(void *argument) {
    Runner *runner = argument;
    Errands *errands = runner->errands;
    pthread_setname_np(pthread_self(), "gemmd-errand");
    pthread_mutex_lock(&errands->mutex);
    while (!errands->stopping) {
        Errand *errand = runner->errand;
        if (!errand) {
            pthread_cond_wait(&runner->woken, &errands->mutex);
            continue;
        }
        pthread_mutex_unlock(&errands->mutex);
        bool whole = work_on(runner, errand);
        pthread_mutex_lock(&errands->mutex);
        if (whole)
            errand->fate = ERRAND_WANTED; // it was abandoned too late to matter, if at all
        end_turn(runner);
        hand_back(errands, errand);
        runner->errand = NULL;
        SLIST_INSERT_HEAD(&errands->idle_runners, runner, idle);
        deal_turns(errands);
    }
    pthread_mutex_unlock(&errands->mutex);
    return NULL;
}

// The watchman, who is awake while an errand waits

static void inspect(Errands *errands, uint64_t now) {
    for (Errand *errand = TAILQ_FIRST(&errands->open), *next; errand; errand = next) {
        next = TAILQ_NEXT(errand, link);
        Runner *runner = errand->runner;
        if (errand->place.has_turn && !runner->lapsed && now >= runner->turn_start + LAPSE_NS) {
            runner->lapsed = true;
            errands->lapsed_count++;
        }
        if (now >= errand->deadline)
            abandon(errands, errand, ERRAND_EXPIRED);
    }
    deal_turns(errands);
}

static void *watch(void *argument) {
    Errands *errands = argument;
    pthread_setname_np(pthread_self(), "gemmd-watchman");
    pthread_mutex_lock(&errands->mutex);
    while (!errands->stopping) {
        errands->watching = errands->open_count > errands->turn_count;
        if (!errands->watching) {
            pthread_cond_wait(&errands->crowded, &errands->mutex);
            continue;
        }
        uint64_t due = clock_now() + LAPSE_NS;
        struct timespec until = {(time_t)(due / NS_PER_S), (long)(due % NS_PER_S)};
        pthread_cond_clockwait(&errands->crowded, &errands->mutex, CLOCK_MONOTONIC, &until);
        inspect(errands, clock_now());
    }
    pthread_mutex_unlock(&errands->mutex);
    return NULL;
}

// The loops

static void on_returned(void *context) {
    Errand *errand = context;
    errand->on_done(errand);
}

void errands_submit(Errands *errands, Errand *errand, Effort effort) {
    pthread_mutex_lock(&errands->mutex);
    errand->fate = ERRAND_WANTED;
    errand->runner = NULL;
    errand->home = loop_current();
    errand->letter = (Letter){on_returned, .context = errand};
    errand->deadline = deadline_of(errand, effort.timeout_us);
    errand->is_open = true;
    errands->open_count++;
    TAILQ_INSERT_TAIL(&errands->open, errand, link);
    turns_add(&errands->turns, &errand->place, effort.cost, effort.priority);
    deal_turns(errands);
    pthread_mutex_unlock(&errands->mutex);
}

void errands_cancel(Errands *errands, Errand *errand) {
    pthread_mutex_lock(&errands->mutex);
    if (errand->is_open) {
        abandon(errands, errand, ERRAND_CANCELLED);
        deal_turns(errands);
    }
    pthread_mutex_unlock(&errands->mutex);
}

Errands *errands_create(size_t cpus, Error *error) {
    Errands *errands = malloc(sizeof *errands);
    if (!errands) {
        error_set_out_of_memory(error);
        return NULL;
    }
    *errands = (Errands){.mutex = PTHREAD_MUTEX_INITIALIZER, .crowded = PTHREAD_COND_INITIALIZER};
    TAILQ_INIT(&errands->open);
    // On a large machine, half of the cores are left to the engine.
    turns_init(&errands->turns, size_min(cpus, size_max(4, cpus / 2)));
    int status = pthread_create(&errands->watchman, NULL, watch, errands);
    if (status != 0) {
        error_set(error, ERROR_INTERNAL, NULL, "cannot start a thread: %s",
                  uv_strerror(uv_translate_sys_error(status)));
        free(errands);
        return NULL;
    }
    return errands;
}

void errands_destroy(Errands *errands) {
    if (!errands)
        return;
    pthread_mutex_lock(&errands->mutex);
    errands->stopping = true;
    pthread_mutex_unlock(&errands->mutex);
    pthread_cond_signal(&errands->crowded);
    pthread_join(errands->watchman, NULL);
    for (Runner *runner = SLIST_FIRST(&errands->runners), *next; runner; runner = next) {
        next = SLIST_NEXT(runner, all);
        pthread_cond_signal(&runner->woken);
        pthread_join(runner->thread, NULL);
        free(runner);
    }
    free(errands);
}
