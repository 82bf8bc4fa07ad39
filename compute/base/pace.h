// Lets long work outside the engine, such as parsing or tokenising, be scheduled like a job.
//
// The work calls pace() every millisecond or sooner. That is where it waits while others have their
// turn, and where it learns that nobody wants its result. On a thread without a pacer, these
// functions do nothing and the work always goes on.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// False, and false from then on, once the work is abandoned. It should then fail in any way that
// frees its memory: whoever runs it replaces its error.
bool pace(void);

// For a loop over values, which are too quick to look at the clock for each.
static inline bool pace_at(size_t index) {
    enum { VALUES_PER_LOOK = 1024 };
    return index % VALUES_PER_LOOK != VALUES_PER_LOOK - 1 || pace();
}

// A reader tells these as soon as it knows them. A timeout of 0 is none.
void pace_rank(int priority, uint64_t timeout_us);

// The scheduler's side of the two.
typedef struct {
    bool (*pace)(void *context);
    void (*rank)(void *context, int priority, uint64_t timeout_us);
    void *context;
} Pacer;

// From now on the calling thread is paced by it, or by nothing if it is NULL.
void pace_use(const Pacer *pacer);
