// Counts the open jobs. Near the limit, a lower priority is held to its share of the places.
#include "server/admission.h"

enum { KEPT_FRACTION = 8 };

Admission admission_start(size_t places, int default_priority) {
    return (Admission){.places = places, .highest = default_priority};
}

bool admission_enter(Admission *admission, Error *error) {
    if (admission->open == admission->places)
        return fail(error, ERROR_QUEUE_FULL, NULL,
                    "the queue is full at %zu jobs; try again, or raise --max-queue",
                    admission->open);
    admission->open++;
    return true;
}

bool admission_rank(Admission *admission, int priority, Error *error) {
    size_t held = admission->held[priority - 1]++, places = admission->places;
    if (priority < admission->highest)
        admission->highest = priority;
    return priority == admission->highest || admission->open <= places - places / KEPT_FRACTION ||
           (double)held < policy_share(priority) * (double)places ||
           fail(error, ERROR_QUEUE_FULL, NULL,
                "the queue is nearly full, and its last places are kept for priority %d; try "
                "again, or raise --max-queue",
                admission->highest);
}

void admission_leave(Admission *admission, int priority) {
    admission->open--;
    if (priority)
        admission->held[priority - 1]--;
}
