// What a job's inputs make of its plan: every size, and the time and memory that it will take.
#pragma once

#include "compute/run/job.h"

// What top_k holds for each place of its result while it runs.
enum { TOP_K_PLACE_BYTES = 24 };

// Checks the inputs against the graph's, and fills in `sizes`.
bool job_bind_inputs(Job *job, Error *error);

// For a job that only packs, whose sizes do not matter.
void job_assume_inputs(Job *job);

// Fills in the cost. No stage may store over `max_result` bytes. Leaves the size of each slot in
// `slot_offsets`, for job_lay_out.
bool job_measure(Job *job, size_t max_result, Error *error);

// Puts the slots one after another. Outputs have tensors of their own unless `holds_outputs`.
void job_lay_out(Job *job, bool holds_outputs);
