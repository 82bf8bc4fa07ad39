// Which jobs get one of the --max-queue places. Any loop. The count of places is exact; between
// loops, the shares may be off by a job.
//
// Jobs of a low priority stay longest, so under overload they would come to hold every place.
// They are therefore held to their share while a higher one competes for a queue that overflows.
// So that it gets in at all, the last few places are kept for the highest that clients use.
#pragma once

#include "server/schedule/policy.h"

typedef struct {
    size_t places;
    atomic_size_t open;                 // accepted and not yet answered
    atomic_size_t held[PRIORITY_COUNT]; // of those, the ones whose priority is known
    atomic_int highest;                 // the highest priority seen, or else the default
    atomic_bool overflowing;            // from a refusal until the queue is empty
} Admission;

Admission admission_start(size_t places, int default_priority);

// Takes a place before anything is decoded, so that a refusal costs little.
bool admission_enter(Admission *admission, Error *error);

// Once the job's priority is known. It keeps its place until it leaves, even if it is refused.
bool admission_rank(Admission *admission, int priority, Error *error);

// `priority` is 0 unless the job was ranked.
void admission_leave(Admission *admission, int priority);
