// Editions are released outside the mutex, as the last of a large collection takes a while.
#include "server/collections/roster.h"

#include "compute/base/memory.h"

static size_t place_of(const Roster *roster, const char *name) {
    size_t low = 0, high = roster->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(roster->entries[middle].name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

RosterEntry *roster_find(const Roster *roster, const char *name) {
    size_t at = place_of(roster, name);
    return at < roster->count && strcmp(roster->entries[at].name, name) == 0 ? &roster->entries[at]
                                                                             : NULL;
}

bool roster_reserve(Roster *roster, const char *name) {
    if (roster_find(roster, name))
        return true;
    size_t at = place_of(roster, name);
    pthread_mutex_lock(&roster->mutex);
    RosterEntry *entries = memory_resize(roster->entries, (roster->count + 1) * sizeof *entries);
    if (entries) {
        memmove(entries + at + 1, entries + at, (roster->count++ - at) * sizeof *entries);
        entries[at] = (RosterEntry){0};
        stpcpy(entries[at].name, name);
        roster->entries = entries;
    }
    pthread_mutex_unlock(&roster->mutex);
    return entries;
}

static void replace(Roster *roster, RosterEntry *entry, Edition *edition, const Error *failure) {
    Edition *old = entry->edition;
    size_t bytes = edition ? edition->points * vector_bytes(&edition->set.format) : 0;
    if (roster->subjects)
        subjects_describe(roster->subjects, SUBJECT_COLLECTION, entry->name,
                          (Description){.bytes = bytes});
    pthread_mutex_lock(&roster->mutex);
    entry->edition = edition;
    entry->failure = *failure;
    pthread_mutex_unlock(&roster->mutex);
    edition_release(old);
}

void roster_publish(Roster *roster, const char *name, Edition *edition) {
    replace(roster, roster_find(roster, name), edition, &(Error){0});
}

void roster_fail(Roster *roster, const char *name, const Error *failure, bool keeps_edition) {
    RosterEntry *entry = roster_find(roster, name);
    replace(roster, entry, keeps_edition ? edition_retain(entry->edition) : NULL, failure);
}

void roster_remove(Roster *roster, const char *name) {
    RosterEntry *entry = roster_find(roster, name);
    if (!entry)
        return;
    if (roster->subjects)
        subjects_forget(roster->subjects, SUBJECT_COLLECTION, name);
    Edition *old = entry->edition;
    pthread_mutex_lock(&roster->mutex);
    memmove(entry, entry + 1, (size_t)(roster->entries + --roster->count - entry) * sizeof *entry);
    pthread_mutex_unlock(&roster->mutex);
    edition_release(old);
}

void roster_clear(Roster *roster) {
    for (size_t i = 0; i < roster->count; i++)
        edition_release(roster->entries[i].edition);
    memory_free(roster->entries);
}
