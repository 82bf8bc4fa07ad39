// This process's copy of the collections, and the ledger that it follows. For one thread.
#pragma once

#include "proto/qdrant/request.h"
#include "server/collections/ledger.h"
#include "server/collections/roster.h"

typedef struct {
    Ledger ledger;
    Roster roster;
} Replica;

static inline bool replica_has_ledger(const Replica *replica) {
    return replica->ledger.url || replica->ledger.path;
}

// follow.c

// Brings every collection up to the ledger. One that cannot be loaded gets a failure, and is not
// tried again before its time. False if the ledger could not be read; what is served then stays.
bool replica_follow(Replica *replica, Error *error);

// The same for one, within a transaction. Unless the ledger has failed, false comes with an error.
bool replica_catch_up(Replica *replica, const LedgerHead *head, Error *error);

// Frees the rows that have died.
void replica_compact(Replica *replica, const char *name);

// write.c

// All or nothing. `operation` is 0 if there was nothing to drop.
bool replica_write(Replica *replica, const char *name, const QdrantRequest *request,
                   uint64_t *operation, Error *error);

// Always false.
bool collection_refuse_unknown(const char *name, Error *error);
