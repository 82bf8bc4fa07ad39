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

// Calls `lead`, which runs rounds of about this cost in all. If that repays it, the threads wait
// for each round in one parallel region.
void team_hold(Team *team, double cost_us, void (*lead)(void *context), void *context);

// One round: runs the tasks of a list of works until none is left or the deadline has
// passed. It always runs at least one.
void team_run(Team *team, Work *works, const Deadline *deadline);

// As memcpy, in one round.
void team_copy(Team *team, void *to, const void *from, size_t bytes);
