// Weighted fair queueing among errands.
#include "server/schedule/turns.h"

#include "proto/v1/request.h"

// An errand that has started keeps a thread. Past this many of a size, further bodies stay unread.
enum { MOST_STARTED = 32 };

static Queue *queue_of(Turns *turns, const Place *place) {
    return &turns->queues[(size_t)place->priority * SIZE_CLASS_COUNT + place->size_class];
}

static uint64_t stride_of(const Place *place) {
    return policy_stride(place->priority == UNRANKED ? DEFAULT_PRIORITY : place->priority);
}

void turns_init(Turns *turns, size_t width) {
    *turns = (Turns){.width = width};
    for (size_t i = 0; i < QUEUE_COUNT; i++)
        TAILQ_INIT(&turns->queues[i].places);
}

static void enqueue(Turns *turns, Place *place) {
    Queue *queue = queue_of(turns, place);
    // A queue saves up no credit while it has nothing to run.
    if (TAILQ_EMPTY(&queue->places) && queue->virtual_time < turns->virtual_time)
        queue->virtual_time = turns->virtual_time;
    TAILQ_INSERT_TAIL(&queue->places, place, link);
}

void turns_add(Turns *turns, Place *place, double cost, int priority) {
    *place = (Place){.size_class = policy_size_class(cost), .priority = priority};
    enqueue(turns, place);
}

void turns_remove(Turns *turns, Place *place) {
    TAILQ_REMOVE(&queue_of(turns, place)->places, place, link);
    turns->started[place->size_class] -= place->started;
}

void turns_rank(Turns *turns, Place *place, int priority) {
    TAILQ_REMOVE(&queue_of(turns, place)->places, place, link);
    place->priority = priority;
    enqueue(turns, place);
}

static bool may_run(const Turns *turns, const Place *place) {
    return !place->has_turn && (place->started || place->priority != UNRANKED ||
                                turns->started[place->size_class] < MOST_STARTED);
}

static Place *first_waiting(const Turns *turns, const Queue *queue) {
    Place *place = TAILQ_FIRST(&queue->places);
    for (size_t i = 0; place && i < turns->width; i++, place = TAILQ_NEXT(place, link))
        if (may_run(turns, place))
            return place;
    return NULL;
}

Place *turns_begin(Turns *turns) {
    Place *best = NULL;
    uint64_t least = UINT64_MAX;
    for (Queue *queue = turns->queues; queue < turns->queues + QUEUE_COUNT; queue++) {
        Place *place = first_waiting(turns, queue);
        if (place && queue->virtual_time < least) {
            best = place;
            least = queue->virtual_time;
        }
    }
    if (!best)
        return NULL;
    // Nor does it while it is held back.
    if (least < turns->virtual_time)
        queue_of(turns, best)->virtual_time = turns->virtual_time;
    else
        turns->virtual_time = least;
    turns->started[best->size_class] += !best->started;
    best->started = best->has_turn = true;
    return best;
}

void turns_end(Turns *turns, Place *place, uint64_t nanoseconds) {
    place->has_turn = false;
    queue_of(turns, place)->virtual_time += nanoseconds * stride_of(place);
}
