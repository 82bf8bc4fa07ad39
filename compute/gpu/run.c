// Each phase returns false when memory is short or the GPU has a fault.
#include "compute/gpu/run.h"

#include <stdio.h>

#include "compute/base/checked.h"
#include "compute/gpu/mirror.h"
#include "compute/plan/values.h"

void gpu_run_clear(GpuRun *run) {
    if (!run->job)
        return;
    gpu_cancel_downloads(run);
    gpu_stage_clear(&run->stage);
    values_destroy(run->values, &run->job->program);
    for (size_t i = 0; i < run->download_count; i++)
        tensor_release(run->downloads[i].to);
    tensor_release(run->indices);
    tensor_release(run->verdict);
    *run = (GpuRun){0};
}

static void finish(GpuRun *run) {
    Job *job = run->job;
    gpu_run_clear(run);
    job->finished = true;
}

void gpu_run_fail(GpuRun *run, GpuFault fault) {
    Error *error = &run->job->error;
    if (fault.out_of_memory)
        error_set(error, ERROR_OUT_OF_MEMORY, NULL,
                  "the GPU is out of memory; try again, delete stored tensors, or ask for "
                  "\"device\": \"cpu\"");
    else if (fault.cause)
        error_set(error, ERROR_INTERNAL, NULL, "the GPU failed: %s", fault.cause);
    else
        error_set_out_of_memory(error);
    finish(run);
}

static bool begin_stage(GpuRun *run, const Step *first) {
    if (first->to.quantisation.automatic && !run->verdict &&
        !(run->verdict = mirror_create(DTYPE_INT32, &(Shape){0})))
        return false;
    return gpu_stage_begin(&run->stage, &run->job->program, first, run->values, run->verdict);
}

static bool begin_computing(GpuRun *run) {
    Job *job = run->job;
    const Program *program = &job->program;
    job->batch_requests = 1;
    job->batch_rows = program->rows;
    snprintf(job->kernel, sizeof job->kernel, "cuda %s", OPS[program->steps[0].op].name);
    if (!(run->values = values_create(program)))
        return false;
    run->phase = RUN_COMPUTING;
    return begin_stage(run, program->steps);
}

static Transfer upload_step(const Step *step) {
    const Tensor *tensors[] = {step->operand.tensor,
                               step->addend.tensor,
                               step->top_k.mask,
                               step->top_k.allow,
                               step->top_k.deny,
                               step->quantisation.scale,
                               step->quantisation.zero_point};
    Transfer state = TRANSFER_DONE;
    for (size_t i = 0; i < COUNT_OF(tensors) && state == TRANSFER_DONE; i++)
        state = mirror_upload(tensors[i]);
    return state;
}

static bool upload(GpuRun *run) {
    const Program *program = &run->job->program;
    Transfer state = mirror_upload(program->input);
    while (state == TRANSFER_DONE && run->uploaded_steps < program->step_count) {
        state = upload_step(&program->steps[run->uploaded_steps]);
        run->uploaded_steps += state == TRANSFER_DONE;
    }
    return state == TRANSFER_DONE ? begin_computing(run) : state == TRANSFER_UNDER_WAY;
}

static bool add_download(GpuRun *run, const Tensor *from) {
    if (!from)
        return true;
    Error error = {0};
    Tensor *to = tensor_create(from->dtype, &from->shape, &error);
    run->downloads[run->download_count].from = from;
    run->downloads[run->download_count++].to = to;
    return to;
}

static const Tensor *answer_of(const GpuRun *run) {
    return run->values[run->job->program.step_count];
}

static bool begin_downloading(GpuRun *run) {
    const Program *program = &run->job->program;
    const Quantisation *fitted = &answer_of(run)->quantisation;
    run->phase = RUN_DOWNLOADING;
    return add_download(run, answer_of(run)) && add_download(run, run->indices) &&
           add_download(run, run->verdict) &&
           (!program->steps[program->step_count - 1].to.quantisation.automatic ||
            (add_download(run, fitted->scale) && add_download(run, fitted->zero_point)));
}

static bool end_stage(GpuRun *run) {
    const Step *last = run->stage.last;
    Tensor *result = tensor_retain(run->stage.output);
    if (run->stage.indices)
        run->indices = tensor_retain(run->stage.indices);
    gpu_stage_clear(&run->stage);
    const Step *next = values_advance(run->values, &run->job->program, last, result);
    return next ? begin_stage(run, next) : begin_downloading(run);
}

static bool compute(GpuRun *run) {
    if (!gpu_stage_is_done(&run->stage) && !gpu_run_awaits_product(run) && !gpu_is_backlogged())
        gpu_stage_map(&run->stage);
    return !gpu_stage_is_done(&run->stage) || end_stage(run);
}

// The host's copy of a tensor, which may be the tensor itself. Borrowed.
static Tensor *on_host(const GpuRun *run, const Tensor *tensor) {
    for (size_t i = 0; i < run->download_count; i++)
        if (run->downloads[i].from == tensor)
            return run->downloads[i].to;
    return (Tensor *)tensor;
}

static void hand_over(GpuRun *run) {
    Job *job = run->job;
    int32_t blamed = run->verdict ? *(int32_t *)on_host(run, run->verdict)->data : 0;
    if (blamed) {
        step_refuse_non_finite(&job->program.steps[blamed - 1], &job->error);
    } else {
        Quantisation quantisation = answer_of(run)->quantisation;
        quantisation.scale = on_host(run, quantisation.scale);
        quantisation.zero_point = on_host(run, quantisation.zero_point);
        job->result = tensor_retain(on_host(run, answer_of(run)));
        job->result->quantisation = quantisation_share(&quantisation);
        job->indices = tensor_retain(on_host(run, run->indices));
    }
    finish(run);
}

// True once everything has arrived.
static bool download(GpuRun *run) {
    for (size_t i = 0; i < run->download_count; i++) {
        Tensor *to = run->downloads[i].to;
        size_t *queued = &run->downloads[i].queued, bytes = tensor_bytes(to);
        if (*queued < bytes)
            *queued += gpu_download(run, (char *)to->data + *queued,
                                    (char *)mirror_data(run->downloads[i].from) + *queued,
                                    bytes - *queued);
        if (*queued < bytes)
            return false;
    }
    return !gpu_is_downloading(run);
}

void gpu_run_advance(GpuRun *run) {
    bool going = run->phase != RUN_UPLOADING || upload(run);
    if (going && run->phase == RUN_COMPUTING)
        going = compute(run);
    bool arrived = going && run->phase == RUN_DOWNLOADING && download(run);
    if (!going || gpu_has_fault())
        gpu_run_fail(run, gpu_take_fault());
    else if (arrived)
        hand_over(run);
}
