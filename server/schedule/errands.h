// Runs work that is too long for the loop and is not the engine's: decoding, encoding, tokenising.
// Call it on any loop; an errand comes back to the loop that sent it.
//
// An errand is a plain function on a thread of its own, which compute/base/pace.h slices. So it
// obeys priorities, deadlines and departures as a job does. libuv's pool is left to the disk.
#pragma once

#include "server/schedule/loop.h"
#include "server/schedule/turns.h"

typedef struct Errands Errands;
typedef struct Runner Runner;

// How work is queued. A zeroed one has neither a rank nor a deadline yet: see pace_rank.
typedef struct {
    double cost;         // about how many microseconds of one core it takes
    int priority;        // 1 is the highest
    uint64_t timeout_us; // 0 is none
} Effort;

typedef enum {
    ERRAND_WANTED,  // its work ran to the end
    ERRAND_EXPIRED, // from here on, its work was cut short or never called
    ERRAND_CANCELLED,
    ERRAND_NO_THREAD,
} ErrandFate;

// Start from a zeroed one.
typedef struct Errand {
    Place place; // private; first, so that a place leads back to its errand
    void (*work)(struct Errand *);
    void (*on_done)(struct Errand *); // on the loop
    void *context;
    uint64_t arrival; // what its timeout counts from
    ErrandFate fate;  // for on_done

    // Private.
    bool is_open;
    uint64_t deadline;
    Runner *runner;
    Loop *home;
    Letter letter;
    TAILQ_ENTRY(Errand) link;
} Errand;

Errands *errands_create(size_t cpus, Error *error);

// No errand may be under way. Accepts NULL.
void errands_destroy(Errands *errands);

// The errand belongs to `errands` until its on_done, which never comes before this returns.
void errands_submit(Errands *errands, Errand *errand, Effort effort);

// Has it come back soon. Accepts one that is not under way.
void errands_cancel(Errands *errands, Errand *errand);
