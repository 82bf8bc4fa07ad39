// Outputs that stand for strings: each of their values is the index of a label.
#pragma once

#include "compute/run/job.h"

// The port of that output of a job if it has labels, else NULL.
const Port *job_labels(const Job *job, size_t output);

// Fails if an output of the finished job has an index that is no label's.
bool job_check_labels(const Job *job, Error *error);

static inline const char *label_at(const Port *labels, const Tensor *output, size_t index) {
    return labels->labels[((const int64_t *)output->data)[index]];
}
