// Begins each stage as the one before it ends, and finishes the job after the last.
#include "compute/run/run.h"

#include <stdalign.h>
#include <string.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"

static size_t call_bytes(const Backend *backend) {
    return round_up(backend->call_size, alignof(max_align_t));
}

size_t run_bytes(const Backend *backend, const Job *job) {
    return call_bytes(backend) + round_up(operands_bytes(job->plan), alignof(max_align_t));
}

void run_init(Run *run, Backend *backend, Job *job, void *memory) {
    *run = (Run){.backend = backend, .job = job, .call = memory};
    operands_init(&run->operands, job, (char *)memory + call_bytes(backend));
    run->operands.on_device = backend->memory;
}

void run_clear(Run *run) {
    const DeviceMemory *device = run->backend->memory;
    if (run->phase == RUN_OVER)
        return;
    if (run->phase == RUN_COMPUTING)
        run->backend->end(run->call);
    if (device)
        device->cancel_downloads(run);
    (device ? device->free : memory_free)(run->operands.arena);
    operands_clear(&run->operands);
    run->phase = RUN_OVER;
    run->job = NULL;
}

static void finish(Run *run) {
    Job *job = run->job;
    run_clear(run);
    job->finished = true;
}

static void explain_shortage(Run *run, Error *error) {
    const DeviceMemory *device = run->backend->memory;
    if (!device || !device->take_fault(error))
        error_set_out_of_memory(error);
}

static void name_kernel(const Run *run) {
    Job *job = run->job;
    const Node *first = job->plan->graph->nodes;
    if (first && first->primitive == PRIMITIVE_FIT_SCALES && first->next)
        first = first->next;
    job->batch_requests = 1;
    job->batch_rows = job->cost.rows;
    stpcpy(stpcpy(stpcpy(job->kernel, run->backend->name), " "), first ? node_name(first) : "copy");
}

void run_start(Run *run, bool can_wait) {
    const DeviceMemory *device = run->backend->memory;
    Job *job = run->job;
    size_t bytes = job->slot_offsets[job->plan->slot_count];
    if (!job->only_packs && (device || job->plan->slot_count > job->plan->output_slots)) {
        if (!(run->operands.arena = (device ? device->alloc : memory_alloc)(bytes))) {
            Error ignored;
            explain_shortage(run, can_wait ? &ignored : &job->error);
            if (!can_wait)
                finish(run);
            return;
        }
    }
    name_kernel(run);
    run->next_constant = job->plan->graph->constants;
    run->phase = RUN_UPLOADING;
}

static Transfer upload(Run *run) {
    const DeviceMemory *device = run->backend->memory;
    const Job *job = run->job;
    Transfer state = TRANSFER_DONE;
    while (device && state == TRANSFER_DONE && run->next_constant) {
        state = device->upload(run->next_constant->constant);
        if (state == TRANSFER_DONE)
            run->next_constant = run->next_constant->next_constant;
    }
    while (device && state == TRANSFER_DONE && run->next_tensor < job->plan->graph->input_count) {
        state = device->upload(job->inputs[run->next_tensor]);
        run->next_tensor += state == TRANSFER_DONE;
    }
    return state;
}

static bool has_work(const Job *job, const Stage *stage, const BoundStage *bound) {
    if (!job->only_packs)
        return shape_count(&bound->outputs[0]->shape) > 0;
    return stage_head(stage)->primitive == PRIMITIVE_PRODUCT && bound->inputs[1]->stored &&
           shape_count(&bound->inputs[1]->shape) > 0;
}

static void end_computing(Run *run) {
    run->next_tensor = 0;
    run->phase = RUN_DOWNLOADING;
    for (const Node *node = run->job->plan->graph->nodes;
         node && run->backend->memory && !run->job->only_packs; node = node->next) {
        for (size_t i = 0; i < MAX_NODE_OUTPUTS; i++) {
            if (!operands_create_output(&run->operands, node->outputs[i], &run->job->error)) {
                finish(run);
                return;
            }
        }
    }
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
        call->reports = stage_head(stage)->primitive == PRIMITIVE_PRODUCT && !run->has_multiplied;
        run->has_multiplied |= call->reports;
        run->phase = RUN_COMPUTING;
        run->backend->begin(run->backend, call);
        return;
    }
    end_computing(run);
}

static Transfer download(Run *run) {
    const DeviceMemory *device = run->backend->memory;
    const Job *job = run->job;
    if (!device || job->only_packs)
        return TRANSFER_DONE;
    for (; run->next_tensor < job->plan->output_slots; run->next_tensor++, run->queued_bytes = 0) {
        const Tensor *to = run->operands.output_slots[run->next_tensor];
        const char *from = run->operands.arena + job->slot_offsets[run->next_tensor];
        size_t done = run->queued_bytes, bytes = tensor_bytes(to);
        if (done < bytes)
            run->queued_bytes +=
                device->download(run, (char *)to->data + done, from + done, bytes - done);
        if (run->queued_bytes < bytes)
            return TRANSFER_UNDER_WAY;
    }
    return device->is_downloading(run) ? TRANSFER_UNDER_WAY : TRANSFER_DONE;
}

// False if the run has to wait, or is over.
static bool take_step(Run *run) {
    const DeviceMemory *device = run->backend->memory;
    Job *job = run->job;
    if (run->phase == RUN_UPLOADING) {
        Transfer state = upload(run);
        if (state == TRANSFER_DONE)
            begin_stage(run);
        if (state != TRANSFER_FAILED)
            return state == TRANSFER_DONE;
        explain_shortage(run, &job->error);
    } else if (run->phase == RUN_DOWNLOADING) {
        Transfer state = download(run);
        bool failed = device && device->take_fault(&job->error);
        if (!failed && state != TRANSFER_DONE)
            return false;
        if (!failed && !job->only_packs)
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
