// Begins each stage as the one before it ends, and finishes the job after the last.
#include "compute/cpu/run.h"

#include <string.h>

#include "compute/plan/values.h"

void run_clear(Run *run) {
    if (!run->job)
        return;
    stage_clear(&run->stage);
    values_destroy(run->values, &run->job->program);
    run->values = NULL;
    run->job = NULL;
}

static void finish(Run *run) {
    Job *job = run->job;
    if (run->values)
        job->result = tensor_retain(run->values[job->program.step_count]);
    run_clear(run);
    job->finished = true;
}

void run_fail_out_of_memory(Run *run) {
    error_set_out_of_memory(&run->job->error);
    finish(run);
}

static bool begin_stage(Run *run, const Step *first) {
    return stage_begin(&run->stage, run->kernels, &run->job->program, first, run->values,
                       &run->job->error);
}

// False when the job is over, for better or worse.
static bool begin_next_stage(Run *run) {
    const Step *last = run->stage.last;
    Tensor *result = tensor_retain(run->stage.output);
    if (run->stage.indices)
        run->job->indices = tensor_retain(run->stage.indices);
    stage_clear(&run->stage);
    const Step *next = values_advance(run->values, &run->job->program, last, result);
    return next && begin_stage(run, next);
}

// Goes on until there is something to compute.
static void settle(Run *run, bool going) {
    Stage *stage = &run->stage;
    while (going && stage->phase != PHASE_PRODUCT && work_is_done(&stage->work))
        going = stage->phase == PHASE_DONE ? begin_next_stage(run)
                                           : stage_advance(stage, &run->job->error);
    if (!going)
        finish(run);
}

void run_begin(Run *run, const Kernels *kernels, Job *job) {
    const Program *program = &job->program;
    run->job = job;
    run->kernels = kernels;
    job->batch_requests = 1;
    job->batch_rows = program->rows;
    stpcpy(stpcpy(stpcpy(job->kernel, kernels->name), " "), OPS[program->steps[0].op].name);
    run->values = values_create(program);
    if (!run->values) {
        run_fail_out_of_memory(run);
        return;
    }
    settle(run, begin_stage(run, program->steps));
}

void run_advance(Run *run) {
    settle(run, stage_advance(&run->stage, &run->job->error));
}
