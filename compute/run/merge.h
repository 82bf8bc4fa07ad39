// Makes one job of those that differ only in their rows. On a GPU each stage of a job costs a
// launch, however small it is, so stacking the products alone would gain little.
//
// Small jobs are also padded to one of a few sizes, for which the device keeps their launches.
#pragma once

#include "compute/run/job.h"

typedef struct Merger Merger;

// At admission. A job that cannot merge simply runs by itself.
void job_prepare_to_merge(Job *job);

// Puts merged jobs in the place of their members, and lowers the count. Returns a list, or NULL.
Merger *mergers_create(Job **jobs, size_t *count);

// Finishes the members of the merged jobs that have succeeded.
void mergers_hand_out(Merger *mergers);

// Lets go of the members that are left, and returns how many it has listed. A merged job cannot
// tell which of them made it fail, so these have to run again.
size_t mergers_take_members(Merger *mergers, Job **members);

// Returns the merged job if this was the last of its members, and else NULL.
Job *mergers_drop(Merger *mergers, const Job *member);

// No batch may hold the merged jobs any longer. Accepts NULL.
void mergers_destroy(Merger *mergers);
