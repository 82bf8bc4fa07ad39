// Counts the open jobs. In a crowd, a lower priority is held to its share of the places.
#include "server/schedule/admission.h"

enum { KEPT_FRACTION = 8 };

Admission admission_start(size_t places, int default_priority) {
    return (Admission){.places = places, .highest = default_priority};
}

bool admission_enter(Admission *admission, Error *error) {
    size_t open = admission->open;
    while (open < admission->places)
        if (atomic_compare_exchange_weak(&admission->open, &open, open + 1))
            return true;
    admission->overflowing = true;
    return fail(error, ERROR_QUEUE_FULL, NULL,
                "the queue is full at %zu jobs; try again, or raise --max-queue", open);
}

static bool must_yield(const Admission *admission, int priority) {
    for (int higher = 1; higher < priority; higher++)
        if (admission->overflowing && admission->held[higher - 1] > 0)
            return true;
    return priority > admission->highest &&
           admission->open > admission->places - admission->places / KEPT_FRACTION;
}

bool admission_rank(Admission *admission, int priority, Error *error) {
    size_t held = admission->held[priority - 1]++;
    if (priority < admission->highest)
        admission->highest = priority;
    return !must_yield(admission, priority) ||
           (double)held < policy_share(priority) * (double)admission->places ||
           fail(error, ERROR_QUEUE_FULL, NULL,
                "the queue is crowded, and priority %d has its share of it; try again, or raise "
                "--max-queue",
                priority);
}

void admission_leave(Admission *admission, int priority) {
    if (--admission->open == 0 && admission->overflowing)
        admission->overflowing = false;
    if (priority)
        admission->held[priority - 1]--;
}
