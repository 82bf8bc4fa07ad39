// Carries tickets from any loop to the one compute thread, and back to that loop.
#pragma once

#include "server/schedule/loop.h"
#include "server/schedule/policy.h"

typedef struct Scheduler Scheduler;

Scheduler *scheduler_create(Loop *const *loops, size_t loop_count, Engine *engine,
                            const PolicyOptions *options, Error *error);

// No ticket may be under way, and no loop run. Each must then run once more. Accepts NULL.
void scheduler_destroy(Scheduler *scheduler);

// The ticket and its job belong to the scheduler until its on_done. For a trivial ticket, that is
// called before this returns.
void scheduler_submit(Scheduler *scheduler, Ticket *ticket);

// Makes the ticket come back after the current slice, finished or not. Any loop.
void scheduler_cancel(Scheduler *scheduler, Ticket *ticket);

uint64_t scheduler_busy_ns(const Scheduler *scheduler);
