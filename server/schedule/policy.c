// Weighted fair queueing among the tracks, and the forming of batches within one.
#include "server/schedule/policy.h"

#include <math.h>

#include "compute/base/checked.h"
#include "compute/base/clock.h"

static const struct {
    double max_cost;   // microseconds of one core
    uint64_t slice_ns; // how long a slice tends to be: the shorter, the sooner its turn
} SIZE_CLASSES[SIZE_CLASS_COUNT] = {
    {250, 50 * NS_PER_US},
    {20e3, NS_PER_MS},
    {500e3, 2 * NS_PER_MS},
    {INFINITY, 2 * NS_PER_MS},
};

// Each priority gets four times the share of the next.
static const uint64_t STRIDES[PRIORITY_COUNT] = {1, 4, 16};

// Unrelated jobs join a batch until each thread has this many microseconds of work.
static const double SIDE_BY_SIDE_COST = 1000;

// About what the trip to the compute thread costs the loop.
static const double TRIVIAL_COST = 10;

void policy_init(Policy *policy, const PolicyOptions *options) {
    *policy = (Policy){.options = *options};
    for (size_t i = 0; i < 2 * TRACK_COUNT; i++) {
        Track *track = &policy->tracks[i];
        TAILQ_INIT(&track->waiting);
        TAILQ_INIT(&track->running);
        track->stride = STRIDES[i % PRIORITY_COUNT];
        track->quantum = track->stride * SIZE_CLASSES[i % TRACK_COUNT / PRIORITY_COUNT].slice_ns;
    }
}

size_t policy_size_class(double cost) {
    size_t size_class = 0;
    while (cost > SIZE_CLASSES[size_class].max_cost)
        size_class++;
    return size_class;
}

uint64_t policy_stride(int priority) {
    return STRIDES[priority - 1];
}

double policy_share(int priority) {
    double total = 0;
    for (size_t i = 0; i < PRIORITY_COUNT; i++)
        total += (double)STRIDES[priority - 1] / (double)STRIDES[i];
    return 1 / total;
}

// Stored weights are packed by the compute thread alone, and their jobs gain from stacking.
bool policy_is_trivial(const Ticket *ticket) {
    const Job *job = ticket->job;
    return job->cost.microseconds <= TRIVIAL_COST && !job->cost.weights &&
           job->device == DEVICE_CPU;
}

void policy_add(Policy *policy, Ticket *ticket) {
    size_t size_class = policy_size_class(ticket->job->cost.microseconds);
    ticket->track = &policy->tracks[size_class * PRIORITY_COUNT + (size_t)ticket->priority - 1];
    TAILQ_INSERT_TAIL(&ticket->track->waiting, ticket, link);
}

void policy_remove(Ticket *ticket, TicketList *out) {
    TicketList *list = ticket->started ? &ticket->track->running : &ticket->track->waiting;
    TAILQ_REMOVE(list, ticket, link);
    TAILQ_INSERT_TAIL(out, ticket, link);
}

static void expire_list(TicketList *list, uint64_t now, TicketList *out) {
    for (Ticket *ticket = TAILQ_FIRST(list), *next; ticket; ticket = next) {
        next = TAILQ_NEXT(ticket, link);
        if (now >= ticket->deadline ||
            atomic_load_explicit(&ticket->cancelled, memory_order_relaxed))
            policy_remove(ticket, out);
    }
}

void policy_expire(Policy *policy, uint64_t now, TicketList *out) {
    for (Track *track = policy->tracks; track < policy->tracks + 2 * TRACK_COUNT; track++) {
        expire_list(&track->running, now, out);
        expire_list(&track->waiting, now, out);
    }
}

static size_t rows_of(const Ticket *ticket) {
    return size_max(ticket->job->cost.rows, 1);
}

static size_t max_rows_of(const PolicyOptions *options, const Ticket *ticket) {
    return ticket->max_rows ? ticket->max_rows : options->max_batch_rows;
}

// The next ticket of the list that can be stacked with this one.
static Ticket *next_peer(const Ticket *ticket) {
    const Job *job = ticket->job;
    Ticket *peer = job->cost.weights ? TAILQ_NEXT(ticket, link) : NULL;
    while (peer &&
           (peer->job->cost.weights != job->cost.weights || peer->job->device != job->device))
        peer = TAILQ_NEXT(peer, link);
    return peer;
}

// A ticket with stored weights is held back for the batch delay, or until its stack is full.
static bool is_ready(const PolicyOptions *options, const Ticket *ticket, uint64_t now) {
    if (!ticket->job->cost.weights || ticket->goes_alone ||
        now >= ticket->arrival + options->batch_delay_ns)
        return true;
    size_t rows = 0, max_rows = max_rows_of(options, ticket);
    for (; ticket && rows < max_rows; ticket = next_peer(ticket))
        rows = size_add(rows, rows_of(ticket));
    return rows >= max_rows;
}

static Ticket *first_ready(const PolicyOptions *options, const Track *track, uint64_t now) {
    Ticket *ticket = TAILQ_FIRST(&track->waiting);
    while (ticket && !is_ready(options, ticket, now))
        ticket = TAILQ_NEXT(ticket, link);
    return ticket;
}

// What a batch that is being formed can still take.
typedef struct {
    size_t tickets;
    double cost;
} Room;

// Starts `first` and its peers. False if one was left over: the batch must then close, or the
// engine would stack that one too.
static bool start_stack(Ticket *first, size_t max_rows, Room *room) {
    for (Ticket *ticket = first, *next; ticket; ticket = next) {
        size_t rows = size_add(first->stacked_rows, rows_of(ticket));
        if (ticket != first && (rows > max_rows || room->tickets == 0))
            return false;
        next = next_peer(ticket);
        policy_remove(ticket, &ticket->track->running);
        ticket->started = true;
        first->stacked_rows = rows;
        room->tickets--;
        room->cost -= ticket->job->cost.microseconds;
    }
    return true;
}

static void form_batch(const PolicyOptions *options, Track *track, uint64_t now) {
    Room room = {MAX_BATCH_TICKETS, SIDE_BY_SIDE_COST * (double)options->threads};
    Ticket *ticket = first_ready(options, track, now);
    Device device = ticket->job->device;
    while (start_stack(ticket, max_rows_of(options, ticket), &room) && room.tickets > 0) {
        ticket = first_ready(options, track, now);
        if (!ticket || ticket->job->device != device || ticket->job->cost.microseconds > room.cost)
            break;
    }
}

Track *policy_next(Policy *policy, uint64_t now) {
    Track *best = NULL;
    uint64_t earliest = NEVER;
    for (Track *track = policy->tracks; track < policy->tracks + 2 * TRACK_COUNT; track++) {
        if (TAILQ_EMPTY(&track->running) && !first_ready(&policy->options, track, now)) {
            // A track saves up no credit while it has nothing to run.
            if (track->virtual_time < policy->virtual_time)
                track->virtual_time = policy->virtual_time;
            continue;
        }
        if (track->virtual_time < earliest)
            earliest = track->virtual_time;
        if (!best || track->virtual_time + track->quantum < best->virtual_time + best->quantum)
            best = track;
    }
    if (!best)
        return NULL;
    policy->virtual_time = earliest;
    if (TAILQ_EMPTY(&best->running))
        form_batch(&policy->options, best, now);
    return best;
}

uint64_t policy_wake_time(const Policy *policy) {
    uint64_t wake = NEVER;
    for (const Track *track = policy->tracks; track < policy->tracks + 2 * TRACK_COUNT; track++)
        for (Ticket *ticket = TAILQ_FIRST(&track->waiting); ticket;
             ticket = TAILQ_NEXT(ticket, link)) {
            uint64_t ready = ticket->arrival + policy->options.batch_delay_ns;
            uint64_t due = ready < ticket->deadline ? ready : ticket->deadline;
            wake = due < wake ? due : wake;
        }
    return wake;
}

bool policy_is_only_track(const Policy *policy, const Track *track) {
    for (const Track *other = policy->tracks; other < policy->tracks + 2 * TRACK_COUNT; other++)
        if (other != track && !(TAILQ_EMPTY(&other->waiting) && TAILQ_EMPTY(&other->running)))
            return false;
    return true;
}

// Nothing waits on a siding, so none is looked for beyond it.
bool policy_can_set_aside(const Track *track) {
    return !TAILQ_EMPTY(&track->waiting) && TAILQ_EMPTY(&track[TRACK_COUNT].running);
}

void policy_set_aside(Track *track) {
    Track *siding = track + TRACK_COUNT;
    TAILQ_CONCAT(&siding->running, &track->running, link);
    for (Ticket *ticket = TAILQ_FIRST(&siding->running); ticket; ticket = TAILQ_NEXT(ticket, link))
        ticket->track = siding;
    siding->batch = track->batch;
    siding->virtual_time = track->virtual_time;
    track->batch = NULL;
}

void policy_charge(Track *track, uint64_t nanoseconds) {
    track->virtual_time += nanoseconds * track->stride;
    for (Ticket *ticket = TAILQ_FIRST(&track->running); ticket; ticket = TAILQ_NEXT(ticket, link))
        ticket->compute_ns += nanoseconds;
}
