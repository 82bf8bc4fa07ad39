// A graph computes with indices, which are checked here before they are spelled out.
#include "proto/model/labels.h"

const Port *job_labels(const Job *job, size_t output) {
    const Graph *graph = job->plan->graph;
    return output < graph->output_count && graph->outputs[output].labels ? &graph->outputs[output]
                                                                         : NULL;
}

bool job_check_labels(const Job *job, Error *error) {
    for (size_t output = 0; output < job->plan->graph->output_count; output++) {
        const Port *port = job_labels(job, output);
        const Tensor *tensor = job_output(job, output);
        for (size_t i = 0, count = port ? shape_count(&tensor->shape) : 0; i < count; i++)
            if (((const uint64_t *)tensor->data)[i] >= port->label_count)
                return fail(error, ERROR_INVALID_DATA, NULL,
                            "the output \"%.80s\" is none of the model's %zu labels", port->name,
                            port->label_count);
    }
    return true;
}
