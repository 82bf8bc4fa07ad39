// The executor. The jobs of a batch go through their stages in step: each round advances the
// current stage of all of them together.
//
// A job that reaches a product with stored weights waits until nothing else can run. All that wait
// for the same weights then become one product over their rows, end to end and without padding.
// Every other node sees only its own job's values, so stacking can change no answer.
//
// On a GPU, whole jobs are merged first.
#include <string.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"
#include "compute/run/merge.h"
#include "compute/run/run.h"

struct Batch {
    Backend *backend;
    size_t count;
    double cost_us;
    bool profiles;
    bool has_freed_memory; // since a run last found none
    Call **calls;          // those that are running; room for one of each run
    size_t call_count;
    Merger *mergers;
    Job **members; // room for all jobs, where there are mergers
    Batch *rest;   // the members of merged jobs that failed
    Run runs[];
};

static Batch *create(Backend *backend, Job *const *jobs, size_t count) {
    size_t head =
        round_up(sizeof(Batch) + count * (sizeof(Run) + sizeof(Call *)), sizeof(max_align_t));
    size_t bytes = head;
    for (size_t i = 0; i < count; i++)
        bytes = size_add(bytes, run_bytes(backend, jobs[i]));
    Batch *batch = memory_alloc(bytes);
    if (!batch)
        return NULL;
    *batch =
        (Batch){backend, count, .has_freed_memory = true, .calls = (Call **)&batch->runs[count]};
    char *memory = (char *)batch + head;
    for (size_t i = 0; i < count; i++) {
        run_init(&batch->runs[i], backend, jobs[i], memory);
        memory += run_bytes(backend, jobs[i]);
        batch->profiles |= jobs[i]->profiles;
        batch->cost_us += jobs[i]->cost.microseconds;
    }
    return batch;
}

Batch *batch_create_on(Backend *backend, Job *const *jobs, size_t count) {
    Job **merged = backend->trips ? memory_alloc(count * sizeof(Job *)) : NULL;
    if (!merged)
        return create(backend, jobs, count);
    Merger *mergers = mergers_create(memcpy(merged, jobs, count * sizeof(Job *)), &count);
    Batch *batch = create(backend, merged, count);
    if (batch) {
        batch->mergers = mergers;
        batch->members = merged;
    } else {
        mergers_destroy(mergers);
        memory_free(merged);
    }
    return batch;
}

static bool is_under_way(const Run *run) {
    return run->phase != RUN_NEW && run->phase != RUN_OVER;
}

static bool is_in(const Run *run, CallState state) {
    return run->phase == RUN_COMPUTING && run->call->state == state;
}

// A job that finds no memory for its arena waits for the others to give theirs back.
static void start_runs(Batch *batch) {
    Run *end = batch->runs + batch->count;
    bool any_under_way = false;
    for (const Run *run = batch->runs; run < end; run++)
        any_under_way |= is_under_way(run);
    batch->has_freed_memory = false;
    for (Run *run = batch->runs; run < end; run++) {
        if (run->phase != RUN_NEW)
            continue;
        run_start(run, any_under_way);
        if (run->phase == RUN_NEW)
            return;
        any_under_way |= is_under_way(run);
    }
}

static void join_waiting_calls(Batch *batch) {
    Run *end = batch->runs + batch->count;
    for (Run *first = batch->runs; first < end; first++) {
        size_t count = 0;
        for (Run *run = first; is_in(first, CALL_WAITING) && run < end; run++)
            if (run == first ||
                (is_in(run, CALL_WAITING) && batch->backend->stacks(first->call, run->call)))
                batch->calls[count++] = run->call;
        if (count > 0)
            batch->backend->join(batch->backend, batch->calls, count);
    }
}

// Lists the running calls. False once every job has finished.
static bool prepare_round(Batch *batch) {
    for (;;) {
        if (batch->has_freed_memory)
            start_runs(batch);
        bool any_waits = false, any_uploads = false, any_left = false;
        batch->call_count = 0;
        for (Run *run = batch->runs; run < batch->runs + batch->count; run++) {
            if (is_under_way(run)) {
                run_settle(run);
                batch->has_freed_memory |= run->phase == RUN_OVER;
            }
            if (is_in(run, CALL_RUNNING))
                batch->calls[batch->call_count++] = run->call;
            any_waits |= is_in(run, CALL_WAITING);
            any_uploads |= run->phase == RUN_UPLOADING;
            any_left |= run->phase != RUN_OVER;
        }
        if (!any_waits || batch->call_count > 0 || any_uploads)
            return any_left;
        join_waiting_calls(batch);
    }
}

static void note_time(const Batch *batch, uint64_t *since) {
    uint64_t now = clock_now();
    for (const Run *run = batch->runs; run < batch->runs + batch->count; run++)
        if (run->phase == RUN_COMPUTING && run->call->state != CALL_WAITING && run->job->profiles)
            run->job->profile[run->stage].nanoseconds += now - *since;
    *since = now;
}

typedef struct {
    Batch *batch;
    Deadline deadline;
    uint64_t start;
    bool any_left;
} Slice;

static void run_rounds(void *context) {
    Slice *slice = context;
    Batch *batch = slice->batch;
    uint64_t since = slice->start;
    do {
        batch->backend->advance(batch->backend, batch->calls, batch->call_count, &slice->deadline);
        if (batch->profiles)
            note_time(batch, &since);
        slice->any_left = prepare_round(batch);
    } while (slice->any_left && !deadline_has_passed(&slice->deadline));
}

// False once every job has finished.
static bool run_slice(Batch *batch, uint64_t start, const atomic_bool *interrupted) {
    Backend *backend = batch->backend;
    Slice slice = {batch,
                   {start + backend->slice_ns, start + backend->long_slice_ns, interrupted},
                   start,
                   prepare_round(batch)};
    if (slice.any_left && backend->hold_threads)
        backend->hold_threads(backend, batch->cost_us, run_rounds, &slice);
    else if (slice.any_left)
        run_rounds(&slice);
    return slice.any_left;
}

// Once all runs are over. True if no job is left.
static bool start_rest(Batch *batch) {
    size_t count = mergers_take_members(batch->mergers, batch->members);
    if (count > 0)
        batch->rest = create(batch->backend, batch->members, count);
    for (size_t i = 0; !batch->rest && i < count; i++) {
        error_set_out_of_memory(&batch->members[i]->error);
        batch->members[i]->finished = true;
    }
    return !batch->rest;
}

bool batch_run_until(Batch *batch, const atomic_bool *interrupted) {
    if (batch->rest)
        return batch_run_until(batch->rest, interrupted);
    Backend *backend = batch->backend;
    uint64_t start = clock_now();
    bool any_left = run_slice(batch, start, interrupted);
    if (!backend->trips)
        return !any_left;
    mergers_hand_out(batch->mergers);
    backend->busy_ns += clock_now() - start;
    return !any_left && start_rest(batch);
}

bool batch_run_slice(Batch *batch) {
    static const atomic_bool ALWAYS = true;
    return batch_run_until(batch, &ALWAYS);
}

bool batch_awaits_results(const Batch *batch) {
    // Beside a larger one, the next batch might fail for want of memory.
    static const size_t MOST_BYTES = 1 << 30;
    size_t bytes = 0;
    for (const Run *run = batch->runs; run < batch->runs + batch->count; run++) {
        if (run->phase == RUN_DOWNLOADING)
            bytes += run->job->slot_offsets[run->job->plan->slot_count];
        else if (run->phase != RUN_OVER)
            return false;
    }
    return !batch->rest && bytes <= MOST_BYTES;
}

void batch_drop(Batch *batch, Job *job) {
    if (batch->rest)
        batch_drop(batch->rest, job);
    const Job *emptied = mergers_drop(batch->mergers, job);
    for (Run *run = batch->runs; run < batch->runs + batch->count; run++)
        if (run->job == (emptied ? emptied : job))
            run_clear(run);
    batch->has_freed_memory = true;
}

void batch_destroy(Batch *batch) {
    if (!batch)
        return;
    for (size_t i = 0; i < batch->count; i++)
        run_clear(&batch->runs[i]);
    batch_destroy(batch->rest);
    mergers_destroy(batch->mergers);
    memory_free(batch->members);
    memory_free(batch);
}
