// Weighted fair queueing among the lanes, and the forming of batches within one.
#include "server/policy.h"

#include <math.h>

#include "compute/checked.h"
#include "compute/clock.h"

static const struct {
    double max_cost;   // microseconds of one core
    uint64_t slice_ns; // how long a slice tends to be: the shorter, the sooner its turn
} SIZE_CLASSES[SIZE_CLASS_COUNT] = {
    {250, 50 * NS_PER_US},
    {20e3, NS_PER_MS},
    {500e3, 2 * NS_PER_MS},
    {INFINITY, 2 * NS_PER_MS},
};

// Each priority gets four times the share of the next.
static const uint64_t STRIDES[PRIORITY_COUNT] = {1, 4, 16};

// Unrelated jobs join a batch until each thread has this many microseconds of work.
static const double SIDE_BY_SIDE_COST = 1000;

// About what the trip to the compute thread costs the loop.
static const double TRIVIAL_COST = 10;

void policy_init(Policy *policy, const PolicyOptions *options) {
    *policy = (Policy){.options = *options};
    for (size_t i = 0; i < LANE_COUNT; i++) {
        Lane *lane = &policy->lanes[i];
        TAILQ_INIT(&lane->waiting);
        TAILQ_INIT(&lane->running);
        lane->stride = STRIDES[i % PRIORITY_COUNT];
        lane->quantum = lane->stride * SIZE_CLASSES[i / PRIORITY_COUNT].slice_ns;
    }
}

double policy_share(int priority) {
    double total = 0;
    for (size_t i = 0; i < PRIORITY_COUNT; i++)
        total += (double)STRIDES[priority - 1] / (double)STRIDES[i];
    return 1 / total;
}

// Stored weights are packed by the compute thread alone, and their jobs gain from stacking.
bool policy_is_trivial(const Task *task) {
    const Job *job = task->job;
    return job->program.cost <= TRIVIAL_COST && !job->program.weights && job->device == DEVICE_CPU;
}

void policy_add(Policy *policy, Task *task) {
    size_t size_class = 0;
    while (task->job->program.cost > SIZE_CLASSES[size_class].max_cost)
        size_class++;
    task->lane = &policy->lanes[size_class * PRIORITY_COUNT + (size_t)task->priority - 1];
    TAILQ_INSERT_TAIL(&task->lane->waiting, task, link);
}

void policy_remove(Task *task, TaskList *out) {
    TaskList *list = task->started ? &task->lane->running : &task->lane->waiting;
    TAILQ_REMOVE(list, task, link);
    TAILQ_INSERT_TAIL(out, task, link);
}

static void expire_list(TaskList *list, uint64_t now, TaskList *out) {
    for (Task *task = TAILQ_FIRST(list), *next; task; task = next) {
        next = TAILQ_NEXT(task, link);
        if (now >= task->deadline || atomic_load_explicit(&task->cancelled, memory_order_relaxed))
            policy_remove(task, out);
    }
}

void policy_expire(Policy *policy, uint64_t now, TaskList *out) {
    for (Lane *lane = policy->lanes; lane < policy->lanes + LANE_COUNT; lane++) {
        expire_list(&lane->running, now, out);
        expire_list(&lane->waiting, now, out);
    }
}

static size_t rows_of(const Task *task) {
    return size_max(task->job->program.rows, 1);
}

// The next task of the list that can be stacked with this one.
static Task *next_peer(const Task *task) {
    const Job *job = task->job;
    Task *peer = job->program.weights ? TAILQ_NEXT(task, link) : NULL;
    while (peer &&
           (peer->job->program.weights != job->program.weights || peer->job->device != job->device))
        peer = TAILQ_NEXT(peer, link);
    return peer;
}

// A task with stored weights is held back for the batch delay, or until its stack is full.
static bool is_ready(const PolicyOptions *options, const Task *task, uint64_t now) {
    if (!task->job->program.weights || task->goes_alone ||
        now >= task->arrival + options->batch_delay_ns)
        return true;
    size_t rows = 0;
    for (; task && rows < options->max_batch_rows; task = next_peer(task))
        rows = size_add(rows, rows_of(task));
    return rows >= options->max_batch_rows;
}

static Task *first_ready(const PolicyOptions *options, const Lane *lane, uint64_t now) {
    Task *task = TAILQ_FIRST(&lane->waiting);
    while (task && !is_ready(options, task, now))
        task = TAILQ_NEXT(task, link);
    return task;
}

// What a batch that is being formed can still take.
typedef struct {
    size_t tasks;
    double cost;
} Room;

// Starts `first` and its peers. False if one was left over: the batch must then close, or the
// engine would stack that one too.
static bool start_stack(Task *first, size_t max_rows, Room *room) {
    for (Task *task = first, *next; task; task = next) {
        size_t rows = size_add(first->stacked_rows, rows_of(task));
        if (task != first && (rows > max_rows || room->tasks == 0))
            return false;
        next = next_peer(task);
        policy_remove(task, &task->lane->running);
        task->started = true;
        first->stacked_rows = rows;
        room->tasks--;
        room->cost -= task->job->program.cost;
    }
    return true;
}

static void form_batch(const PolicyOptions *options, Lane *lane, uint64_t now) {
    Room room = {MAX_BATCH_TASKS, SIDE_BY_SIDE_COST * (double)options->threads};
    Task *task = first_ready(options, lane, now);
    Device device = task->job->device;
    while (start_stack(task, options->max_batch_rows, &room) && room.tasks > 0) {
        task = first_ready(options, lane, now);
        if (!task || task->job->device != device || task->job->program.cost > room.cost)
            break;
    }
}

Lane *policy_next(Policy *policy, uint64_t now) {
    Lane *best = NULL;
    uint64_t earliest = NEVER;
    for (Lane *lane = policy->lanes; lane < policy->lanes + LANE_COUNT; lane++) {
        if (TAILQ_EMPTY(&lane->running) && !first_ready(&policy->options, lane, now)) {
            // A lane saves up no credit while it has nothing to run.
            if (lane->virtual_time < policy->virtual_time)
                lane->virtual_time = policy->virtual_time;
            continue;
        }
        if (lane->virtual_time < earliest)
            earliest = lane->virtual_time;
        if (!best || lane->virtual_time + lane->quantum < best->virtual_time + best->quantum)
            best = lane;
    }
    if (!best)
        return NULL;
    policy->virtual_time = earliest;
    if (TAILQ_EMPTY(&best->running))
        form_batch(&policy->options, best, now);
    return best;
}

uint64_t policy_wake_time(const Policy *policy) {
    uint64_t wake = NEVER;
    for (const Lane *lane = policy->lanes; lane < policy->lanes + LANE_COUNT; lane++)
        for (Task *task = TAILQ_FIRST(&lane->waiting); task; task = TAILQ_NEXT(task, link)) {
            uint64_t ready = task->arrival + policy->options.batch_delay_ns;
            uint64_t due = ready < task->deadline ? ready : task->deadline;
            wake = due < wake ? due : wake;
        }
    return wake;
}

bool policy_is_only_lane(const Policy *policy, const Lane *lane) {
    for (const Lane *other = policy->lanes; other < policy->lanes + LANE_COUNT; other++)
        if (other != lane && !(TAILQ_EMPTY(&other->waiting) && TAILQ_EMPTY(&other->running)))
            return false;
    return true;
}

void policy_charge(Lane *lane, uint64_t nanoseconds) {
    lane->virtual_time += nanoseconds * lane->stride;
    for (Task *task = TAILQ_FIRST(&lane->running); task; task = TAILQ_NEXT(task, link))
        task->compute_ns += nanoseconds;
}
