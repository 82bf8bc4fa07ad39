// All that a job keeps for its plan lies in one block.
#include "compute/run/job.h"

#include "compute/base/memory.h"

const char *const DEVICE_NAMES[DEVICE_COUNT] = {"auto", "cpu", "cuda", "opencl"};

bool job_start(Job *job, Plan *plan, Error *error) {
    const Graph *graph = plan->graph;
    size_t tensors = graph->input_count + graph->output_count;
    Tensor **block = memory_alloc_zeroed(
        tensors * sizeof(Tensor *) + graph->formula_count * sizeof(int64_t) +
        (plan->slot_count + 1) * sizeof(size_t) + plan->stage_count * sizeof(StageProfile));
    if (!block)
        return fail_out_of_memory(error);
    job->plan = plan_retain(plan);
    job->inputs = block;
    job->outputs = block + graph->input_count;
    job->sizes = (int64_t *)(block + tensors);
    job->slot_offsets = (size_t *)(job->sizes + graph->formula_count);
    job->profile = (StageProfile *)(job->slot_offsets + plan->slot_count + 1);
    return true;
}

void job_clear(Job *job) {
    const Graph *graph = job->plan ? job->plan->graph : NULL;
    for (size_t i = 0; graph && i < graph->input_count + graph->output_count; i++)
        tensor_release(job->inputs[i]);
    memory_free(job->inputs);
    memory_free(job->likeness);
    plan_release(job->plan);
    *job = (Job){0};
}
