// The threads that run tasks. This is the only use of OpenMP's runtime.
#pragma once

#include "compute/cpu/work.h"

typedef struct Team Team;

// NULL when memory is short.
Team *team_create(size_t threads);
void team_destroy(Team *team);

// By clock_now. Passes at `soft_ns` if the flag is set, and else at `hard_ns`.
typedef struct {
    uint64_t soft_ns, hard_ns;
    const atomic_bool *interrupted;
} Deadline;

// One round: runs the tasks of all works, in order, until none is left or the deadline has passed.
// It always runs at least one.
void team_run(Team *team, Work *const *works, size_t count, const Deadline *deadline);
