// The record of all collections, in SQLite or in PostgreSQL. For one thread.
//
// Without either, every call succeeds and does nothing. Within a transaction, a failure makes the
// later calls do nothing, and ledger_end reports it.
#pragma once

#include "proto/qdrant/point.h"
#include "server/collections/sql.h"
#include "server/observe/log.h"

typedef struct {
    const char *url; // of PostgreSQL; or NULL
    char *path;      // else of the SQLite file, which is made with the first collection; or NULL
    bool read_only;
    const Log *log;
    const atomic_bool *stop;

    // Private.
    Sql *sql;
    bool had_tables;
    Error failure, logged;
} Ledger;

// A collection's row.
typedef struct {
    char name[LABEL_SIZE];
    uint64_t operation, stamp;
    size_t points;
    Json schema; // empty if there is no such collection
} LedgerHead;

typedef enum { LEDGER_READ, LEDGER_WRITE, LEDGER_CREATE } LedgerUse;

// Connects if need be. A reader sees one moment of the database.
void ledger_begin(Ledger *ledger, LedgerUse use);
bool ledger_end(Ledger *ledger, bool commits, Error *error);

bool ledger_has_failed(const Ledger *ledger);
void ledger_close(Ledger *ledger);

// Whether another replica has written since the last call, and what to poll meanwhile (or -1).
bool ledger_has_news(Ledger *ledger);
int ledger_socket(const Ledger *ledger);

// A visitor ends the reading by returning false. What it is given lasts until it returns.
typedef bool HeadVisitor(void *context, const LedgerHead *head);
void ledger_read_heads(Ledger *ledger, HeadVisitor *visit, void *context);

// Also waits for the name's other writers, and keeps them out until the end.
void ledger_lock_head(Ledger *ledger, const char *name, HeadVisitor *visit, void *context);

// The ids that were deleted after `since`. False if the ledger cannot say, as it is too long ago,
// or not a state that this database has been in.
typedef void IdVisitor(void *context, const RowKey *id);
bool ledger_read_deletions(Ledger *ledger, const LedgerHead *since, IdVisitor *visit,
                           void *context);

// The points as they now are that were written after `since`. A damaged one is visited as NULL.
typedef bool PointVisitor(void *context, const Point *point);
void ledger_read_points(Ledger *ledger, const LedgerHead *since, size_t vector_size,
                        PointVisitor *visit, void *context);

void ledger_put_point(Ledger *ledger, const char *name, const Point *point, size_t vector_size);

// Adds the id to `deleted`, which is for ledger_log.
void ledger_delete_point(Ledger *ledger, const char *name, const RowKey *id, Buffer *deleted);

// Each write either logs itself, as following the state with that stamp, or erases all before it.
void ledger_log(Ledger *ledger, const LedgerHead *head, uint64_t follows, const Buffer *deleted);
void ledger_erase(Ledger *ledger, const LedgerHead *head);

// And then it does this, which tells the other replicas.
void ledger_put_head(Ledger *ledger, const LedgerHead *head);
