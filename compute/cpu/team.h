// The threads that run tasks. This is the only use of OpenMP's runtime.
#pragma once

#include "compute/cpu/work.h"
#include "compute/run/backend.h"

typedef struct Team Team;

// NULL when memory is short.
Team *team_create(size_t threads);
void team_destroy(Team *team);

// Starts the threads of the calling thread's rounds now, and not in the first round that wants
// them.
void team_start(Team *team);

// One round: runs the tasks of a list of works, in order, until none is left or the deadline has
// passed. It always runs at least one.
void team_run(Team *team, Work *works, const Deadline *deadline);
