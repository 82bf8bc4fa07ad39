// Which errand gets the next turn on a core. No threads and no clock here, as in policy.h.
//
// Errands queue as jobs do: one queue for each priority and class of size, which share the turns in
// the same proportions. Only the first few of a queue take turns, so that few half-written answers
// hold memory at once. A body's priority is not known until it has been scanned. It starts in a
// queue of the unranked, and then moves, which lets the next body show its own.
#pragma once

#include "server/schedule/policy.h"

enum { UNRANKED = 0, QUEUE_COUNT = SIZE_CLASS_COUNT * (PRIORITY_COUNT + 1) };

// An errand's place in its queue.
typedef struct Place {
    size_t size_class;
    int priority; // or UNRANKED
    bool started, has_turn;
    TAILQ_ENTRY(Place) link;
} Place;

typedef struct {
    TAILQ_HEAD(, Place) places;
    uint64_t virtual_time;
} Queue;

typedef struct {
    size_t width; // how many errands have a turn at once
    Queue queues[QUEUE_COUNT];
    size_t started[SIZE_CLASS_COUNT];
    uint64_t virtual_time;
} Turns;

void turns_init(Turns *turns, size_t width);

// `cost` is in microseconds of one core.
void turns_add(Turns *turns, Place *place, double cost, int priority);
void turns_remove(Turns *turns, Place *place);

// Moves it to the end of another priority's queue.
void turns_rank(Turns *turns, Place *place, int priority);

// Starts the turn of the errand whose claim is best. NULL if none waits that may run.
Place *turns_begin(Turns *turns);
void turns_end(Turns *turns, Place *place, uint64_t nanoseconds);
