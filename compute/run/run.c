// Begins each stage as the one before it ends, and finishes the job after the last.
#include "compute/run/run.h"

#include <stdalign.h>
#include <string.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"

static size_t call_bytes(const Backend *backend) {
    return round_up(backend->call_size, alignof(max_align_t));
}

static size_t trip_bytes(const Backend *backend) {
    return backend->trips ? round_up(backend->trips->size, alignof(max_align_t)) : 0;
}

size_t run_bytes(const Backend *backend, const Job *job) {
    return call_bytes(backend) + trip_bytes(backend) +
           round_up(operands_bytes(job->plan), alignof(max_align_t));
}

void run_init(Run *run, Backend *backend, Job *job, void *memory) {
    char *trip = (char *)memory + call_bytes(backend);
    *run = (Run){.backend = backend, .job = job, .call = memory};
    if (backend->trips)
        run->trip = memset(trip, 0, trip_bytes(backend));
    operands_init(&run->operands, job, trip + trip_bytes(backend));
}

void run_clear(Run *run) {
    if (run->phase == RUN_OVER)
        return;
    if (run->phase == RUN_COMPUTING)
        run->backend->end(run->call);
    if (run->trip && run->backend->trips)
        run->backend->trips->close(run);
    else
        memory_free(run->operands.arena);
    operands_clear(&run->operands);
    run->phase = RUN_OVER;
    run->job = NULL;
}

static void finish(Run *run) {
    Job *job = run->job;
    run_clear(run);
    job->finished = true;
}

static void name_kernel(const Run *run) {
    Job *job = run->job;
    const Node *first = job->plan->graph->nodes;
    if (first && first->primitive == PRIMITIVE_FIT_SCALES && first->next)
        first = first->next;
    job->batch_requests = 1 + job->merged_in;
    job->batch_rows = job->cost.rows;
    stpcpy(stpcpy(stpcpy(job->kernel, run->backend->name), " "), first ? node_name(first) : "copy");
}

static bool take_arena(Run *run, Error *error) {
    const Job *job = run->job;
    const Plan *plan = job->plan;
    if (run->trip)
        return run->backend->trips->open(run, error);
    if (job->only_packs || plan->slot_count == plan->output_slots)
        return true;
    run->operands.arena = memory_alloc(job->slot_offsets[plan->slot_count]);
    return run->operands.arena || fail_out_of_memory(error);
}

void run_start(Run *run, bool can_wait) {
    Error ignored;
    if (take_arena(run, can_wait ? &ignored : &run->job->error)) {
        name_kernel(run);
        run->phase = RUN_UPLOADING;
    } else if (!can_wait) {
        finish(run);
    }
}

static bool has_work(const Job *job, const Stage *stage, const BoundStage *bound) {
    if (!job->only_packs)
        return shape_count(&bound->outputs[0]->shape) > 0;
    return stage_head(stage)->primitive == PRIMITIVE_PRODUCT && bound->inputs[1]->stored &&
           shape_count(&bound->inputs[1]->shape) > 0;
}

// From `stage` on. No call is open.
static void begin_stage(Run *run) {
    Job *job = run->job;
    Call *call = run->call;
    for (; run->stage < job->plan->stage_count; run->stage++) {
        const Stage *stage = &job->plan->stages[run->stage];
        if (!operands_bind(&run->operands, stage, &call->bound, &job->error)) {
            finish(run);
            return;
        }
        if (!has_work(job, stage, &call->bound))
            continue;
        call->job = job;
        call->trip = run->trip;
        call->reports = stage_head(stage)->primitive == PRIMITIVE_PRODUCT && !run->has_multiplied;
        run->has_multiplied |= call->reports;
        run->phase = RUN_COMPUTING;
        run->backend->begin(run->backend, call);
        return;
    }
    run->phase = RUN_DOWNLOADING;
}

// False if the run has to wait, or is over.
static bool take_step(Run *run) {
    const Trips *trips = run->backend->trips;
    Job *job = run->job;
    if (run->phase == RUN_UPLOADING) {
        Transfer state = trips ? trips->upload(run) : TRANSFER_DONE;
        if (state == TRANSFER_DONE)
            begin_stage(run);
        if (state != TRANSFER_FAILED)
            return state == TRANSFER_DONE;
    } else if (run->phase == RUN_DOWNLOADING) {
        Transfer state = trips ? trips->download(run) : TRANSFER_DONE;
        if (state == TRANSFER_UNDER_WAY)
            return false;
        if (state == TRANSFER_DONE && !job->only_packs)
            operands_hand_over(&run->operands, job);
    } else if (run->call->state == CALL_DONE) {
        run->backend->end(run->call);
        run->phase = RUN_UPLOADING; // which has no call to end, should the next stage not begin
        run->stage++;
        begin_stage(run);
        return true;
    } else if (run->call->state != CALL_FAILED) {
        return false;
    }
    finish(run);
    return false;
}

void run_settle(Run *run) {
    while (run->phase != RUN_NEW && run->phase != RUN_OVER && take_step(run))
        continue;
}
