// The latest edition of each collection, by name. One thread changes it, and any may read it.
#pragma once

#include <pthread.h>

#include "server/collections/edition.h"
#include "server/observe/subjects.h"

typedef struct {
    char name[LABEL_SIZE];
    Edition *edition; // may be NULL with a failure

    // While it has a failure, a collection is known to be out of date and answers nothing.
    Error failure;
    uint64_t failed_stamp, retry_at;
} RosterEntry;

typedef struct {
    pthread_mutex_t mutex;
    Subjects *subjects;   // where each collection's traffic is counted; or NULL
    RosterEntry *entries; // sorted
    size_t count;
} Roster;

// For the thread that changes it, or under the mutex. It holds until the next change.
RosterEntry *roster_find(const Roster *roster, const char *name);

// Adds an entry that does not show until it has an edition or a failure. False if memory is short.
bool roster_reserve(Roster *roster, const char *name);

// These need the entry to be there. The first takes over the edition, and ends a failure.
void roster_publish(Roster *roster, const char *name, Edition *edition);
void roster_fail(Roster *roster, const char *name, const Error *failure, bool keeps_edition);

void roster_remove(Roster *roster, const char *name);
void roster_clear(Roster *roster);

static inline bool roster_shows(const RosterEntry *entry) {
    return entry && (entry->edition || entry->failure.code);
}
