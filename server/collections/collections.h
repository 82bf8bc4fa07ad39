// The collections of vectors that are served. Thread-safe.
//
// Readers take an edition, and never wait. One thread of its own makes every write, and follows
// those of other replicas.
#pragma once

#include <sys/queue.h>

#include "proto/qdrant/request.h"
#include "server/collections/edition.h"
#include "server/config.h"
#include "server/observe/subjects.h"

typedef struct Collections Collections;

// They load in the background. NULL on failure.
Collections *collections_create(const Config *config, const Log *log, Subjects *subjects,
                                Error *error);

// No task may be under way. Accepts NULL.
void collections_destroy(Collections *collections);

// Whether the database holds them, so that another replica may know more.
bool collections_are_shared(const Collections *collections);

// Reads the database again, and what had failed to load.
void collections_reload(Collections *collections);

// A new reference. NULL on failure, with ERROR_NOT_FOUND if there is none.
Edition *collections_find(Collections *collections, const char *name, Error *error);

// Whether the name is taken, even by a collection that could not be loaded.
bool collections_has(Collections *collections, const char *name);

// The result of GET /collections.
void collections_list(Collections *collections, Buffer *out);

// Fails until they have been loaded once, and then if one of them could not be.
bool collections_check_loaded(Collections *collections, Error *error);
bool collections_check_ready(Collections *collections, bool accepts_damage, Error *error);

size_t collections_count_damaged(Collections *collections);
void collections_write_metrics(Collections *collections, Buffer *out);

// A write; or without a request, a wait until this replica has all that was committed before now.
typedef struct CollectionTask {
    const char *name;
    const QdrantRequest *request;
    Error *error;
    void (*on_done)(struct CollectionTask *task); // on any thread, perhaps at once
    void *context;
    uint64_t operation; // for on_done, as of replica_write
    STAILQ_ENTRY(CollectionTask) link;
} CollectionTask;

void collections_submit(Collections *collections, CollectionTask *task);

// Reads those of --data-dir on the calling thread, and logs what is wrong.
bool collections_verify(const Config *config, const Log *log);
