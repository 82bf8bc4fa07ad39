// What runs next. No threads and no clock here: the caller tells the time.
//
// Tickets queue on tracks, one for each priority and class of size. A track runs one batch at a
// time, in order of arrival, and the tracks share the compute thread slice by slice. So a short job
// never waits for the end of a long one, nothing starves, and few batches hold memory at once.
//
// Each track has a siding, where a batch can wait for a GPU's results while the next one starts.
#pragma once

#include <sys/queue.h>

#include "compute/run/engine.h"

enum {
    PRIORITY_COUNT = 3,
    SIZE_CLASS_COUNT = 4,
    TRACK_COUNT = SIZE_CLASS_COUNT * PRIORITY_COUNT,
    MAX_BATCH_TICKETS = 1024
};

typedef struct Track Track;

// A job on its way through the scheduler. Start from a zeroed one.
typedef struct Ticket {
    Job *job;                         // admitted
    void (*on_done)(struct Ticket *); // gets it back on its loop, with a result or an error
    int priority;                     // 1 is the highest
    uint64_t arrival, deadline;       // the deadline may be NEVER
    size_t max_rows;                  // of a stack that it leads; 0 for the policy's own
    bool goes_alone;                  // it does not wait out the batch delay
    atomic_bool cancelled;            // any thread

    // Set on the way.
    bool started;
    size_t stacked_rows; // on the first ticket of each stack, the rows of all of it; else 0
    uint64_t compute_ns;
    size_t loop_index;
    Track *track;
    TAILQ_ENTRY(Ticket) link;
} Ticket;

typedef TAILQ_HEAD(TicketList, Ticket) TicketList;

struct Track {
    TicketList waiting, running;
    Batch *batch;     // the caller's, for the running tickets
    uint64_t stride;  // what a nanosecond of work adds to `virtual_time`
    uint64_t quantum; // what the next slice is expected to add
    uint64_t virtual_time;
};

typedef struct {
    size_t threads, max_batch_rows;
    uint64_t batch_delay_ns;
} PolicyOptions;

typedef struct {
    PolicyOptions options;
    Track tracks[2 * TRACK_COUNT]; // and then their sidings
    uint64_t virtual_time;
} Policy;

void policy_init(Policy *policy, const PolicyOptions *options);

// The class of work that takes `cost` microseconds of one core.
size_t policy_size_class(double cost);

// What a nanosecond of work at this priority is charged.
uint64_t policy_stride(int priority);

// The part of the time that a priority gets while all are busy.
double policy_share(int priority);

// Whether the ticket costs less to run where it is than to hand to the compute thread and back.
bool policy_is_trivial(const Ticket *ticket);

void policy_add(Policy *policy, Ticket *ticket);

// Moves a waiting or running ticket to `out`.
void policy_remove(Ticket *ticket, TicketList *out);

// Moves the tickets that are cancelled or past their deadline to `out`.
void policy_expire(Policy *policy, uint64_t now, TicketList *out);

// The track whose running tickets get the next slice. If it had none, it now has a new batch of
// them. NULL when nothing is ready.
Track *policy_next(Policy *policy, uint64_t now);

// After policy_next gave NULL: when to ask again if no ticket comes. May be NEVER.
uint64_t policy_wake_time(const Policy *policy);

// Whether no other track has a ticket, so that only a new ticket can want the compute thread.
bool policy_is_only_track(const Policy *policy, const Track *track);

// Whether tickets wait behind the track's batch, and its siding is free.
bool policy_can_set_aside(const Track *track);

// Moves the batch and its tickets to the siding.
void policy_set_aside(Track *track);

// Books a slice to the track and its running tickets.
void policy_charge(Track *track, uint64_t nanoseconds);
