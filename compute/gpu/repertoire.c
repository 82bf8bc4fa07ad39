// A plan keeps a list, with what was last used first.
#include "compute/gpu/repertoire.h"

#include <stdlib.h>
#include <string.h>

#include "compute/gpu/gpu.h"

enum { MAX_PERFORMANCES = 256 };

typedef struct {
    Derived link;
    Performance *first;
    size_t count;
} Repertoire;

static char *theatre;
static bool theatre_is_held;

static void forget(Performance *performance) {
    gpu->forget(performance->recording);
    free(performance);
}

static void destroy(Derived *link) {
    for (Performance *performance = ((Repertoire *)link)->first, *next; performance;
         performance = next) {
        next = performance->next;
        forget(performance);
    }
    free(link);
}

static Repertoire *repertoire_of(const Plan *plan) {
    Derived *link = plan->derived;
    while (link && link->destroy != destroy)
        link = link->next;
    return (Repertoire *)link;
}

static size_t sizes_bytes(const Job *job) {
    return job->plan->graph->formula_count * sizeof *job->sizes;
}

Performance *repertoire_find(const Job *job) {
    Repertoire *repertoire = repertoire_of(job->plan);
    for (Performance **link = repertoire ? &repertoire->first : NULL; link && *link;
         link = &(*link)->next) {
        Performance *found = *link;
        if (found->precision != job->precision ||
            memcmp(found->sizes, job->sizes, sizes_bytes(job)) != 0)
            continue;
        *link = found->next;
        found->next = repertoire->first;
        return repertoire->first = found;
    }
    return NULL;
}

// Sizes that came only once go first, so that a stream of them pushes out no recording.
static void make_room(Repertoire *repertoire) {
    Performance **oldest = NULL, **oldest_unrecorded = NULL;
    for (Performance **link = &repertoire->first; *link; link = &(*link)->next) {
        oldest = link;
        oldest_unrecorded = (*link)->recording ? oldest_unrecorded : link;
    }
    Performance **link = oldest_unrecorded ? oldest_unrecorded : oldest;
    if (!link)
        return;
    Performance *evicted = *link;
    *link = evicted->next;
    forget(evicted);
    repertoire->count--;
}

void repertoire_note(const Job *job) {
    Plan *plan = job->plan;
    Repertoire *repertoire = repertoire_of(plan);
    if (!repertoire && (repertoire = malloc(sizeof *repertoire))) {
        *repertoire = (Repertoire){.link = {plan->derived, destroy}};
        plan->derived = &repertoire->link;
    }
    if (!repertoire || repertoire_find(job) ||
        (repertoire->count == MAX_PERFORMANCES && theatre_is_held))
        return;
    if (repertoire->count == MAX_PERFORMANCES)
        make_room(repertoire);
    Performance *performance = malloc(sizeof *performance + sizes_bytes(job));
    if (!performance)
        return;
    *performance = (Performance){.next = repertoire->first, .precision = job->precision};
    memcpy(performance->sizes, job->sizes, sizes_bytes(job));
    repertoire->first = performance;
    repertoire->count++;
}

char *theatre_take(void) {
    Error ignored;
    if (theatre_is_held)
        return NULL;
    if (!theatre && !(theatre = gpu->alloc(THEATRE_BYTES)))
        gpu_take_fault(&ignored);
    theatre_is_held = theatre;
    return theatre;
}

void theatre_leave(void) {
    theatre_is_held = false;
}
