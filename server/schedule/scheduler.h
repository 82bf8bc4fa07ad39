// Carries tickets from the loop to the one compute thread and back. Call it on the loop only.
#pragma once

#include <uv.h>

#include "server/schedule/policy.h"

typedef struct Scheduler Scheduler;

Scheduler *scheduler_create(uv_loop_t *loop, Engine *engine, const PolicyOptions *options,
                            Error *error);

// No ticket may be under way. The loop must run once more, to free it. Accepts NULL.
void scheduler_destroy(Scheduler *scheduler);

// The ticket and its job belong to the scheduler until its on_done. For a trivial ticket, that is
// called before this returns.
void scheduler_submit(Scheduler *scheduler, Ticket *ticket);

// Makes the ticket come back after the current slice, finished or not.
void scheduler_cancel(Scheduler *scheduler, Ticket *ticket);

uint64_t scheduler_busy_ns(const Scheduler *scheduler);
