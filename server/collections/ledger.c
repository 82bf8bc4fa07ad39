// One schema serves both databases.
//
// A write locks its collection's row, so operations commit in the order of their numbers. Points
// carry the number of the last one that wrote them, and a replica reads those that are past its
// own. Deleted points are gone at once, and only their ids stay in the log of operations for a
// while.
#include "server/collections/ledger.h"

#include <endian.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "server/store/checksum.h"

// Operations are numbered by the microsecond. A replica that is further behind loads everything.
static const uint64_t LOGGED_OPERATIONS = UINT64_C(3600) * 1000 * 1000;

static const Statement TABLES[] = {
    {"SELECT pg_advisory_xact_lock(hashtext('gemmd_points'))", .for_sqlite = ""},
    {.text = "CREATE TABLE IF NOT EXISTS gemmd_collections (name TEXT PRIMARY KEY, "
             "operation BIGINT NOT NULL, stamp BIGINT NOT NULL, points BIGINT NOT NULL, "
             "definition BYTEA NOT NULL)"},
    {.text = "CREATE TABLE IF NOT EXISTS gemmd_operations (collection TEXT NOT NULL, "
             "operation BIGINT NOT NULL, follows BIGINT NOT NULL, deleted BYTEA NOT NULL, "
             "PRIMARY KEY (collection, operation))"},
    {.text =
         "CREATE TABLE IF NOT EXISTS gemmd_points (collection TEXT NOT NULL, id BYTEA NOT NULL, "
         "operation BIGINT NOT NULL, checksum BIGINT NOT NULL, vector BYTEA NOT NULL, "
         "payload BYTEA NOT NULL, PRIMARY KEY (collection, id))"},
    {.text = "CREATE INDEX IF NOT EXISTS gemmd_points_by_operation "
             "ON gemmd_points (collection, operation)"},
};

// A plan that was made while a table was small must still use its index once it is large.
static const Statement SESSION[] = {
    {"SELECT set_config('enable_seqscan', 'off', false), set_config('jit', 'off', false), "
     "set_config('idle_in_transaction_session_timeout', '60s', false)",
     .for_sqlite = ""},
    {"SELECT set_config('synchronous_commit', 'on', false) "
     "WHERE current_setting('synchronous_commit') = 'off'",
     .for_sqlite = ""},
    {"LISTEN gemmd", .for_sqlite = ""},
};

static const Statement
    FIND_TABLES = {"SELECT 1 WHERE to_regclass('gemmd_points') IS NOT NULL",
                   .for_sqlite = "SELECT 1 FROM sqlite_master WHERE name = 'gemmd_points'"},
    BEGIN_READING = {"BEGIN ISOLATION LEVEL REPEATABLE READ", .for_sqlite = "BEGIN"},
    BEGIN_WRITING = {"BEGIN ISOLATION LEVEL READ COMMITTED", .for_sqlite = "BEGIN IMMEDIATE"},
    COMMIT = {.text = "COMMIT"}, ROLLBACK = {.text = "ROLLBACK"},
    NOTIFY = {"NOTIFY gemmd", .for_sqlite = ""};

// The row of a dropped collection stays, so that the numbers go on if the name is used again.
static const Statement
    READ_HEADS = {.text =
                      "SELECT name, operation, stamp, points, definition FROM gemmd_collections "
                      "WHERE length(definition) > 0"},
    LOCK_HEAD = {.text =
                     "INSERT INTO gemmd_collections VALUES ($1, 0, 0, 0, '') ON CONFLICT (name) "
                     "DO UPDATE SET points = gemmd_collections.points "
                     "RETURNING name, operation, stamp, points, definition"},
    PUT_HEAD = {.text = "UPDATE gemmd_collections SET operation = $1, stamp = $2, points = $3, "
                        "definition = $4 WHERE name = $5"};

static const Statement
    READ_LOG = {.text = "SELECT follows, deleted FROM gemmd_operations "
                        "WHERE collection = $1 AND operation > $2 ORDER BY operation"},
    APPEND_LOG = {.text = "INSERT INTO gemmd_operations VALUES ($1, $2, $3, $4)"},
    CUT_LOG = {.text = "DELETE FROM gemmd_operations WHERE collection = $1 AND operation < $2"};

static const Statement
    READ_POINTS = {.text = "SELECT id, operation, checksum, vector, payload FROM gemmd_points "
                           "WHERE collection = $1 AND operation > $2"},
    PUT_POINT = {.text =
                     "INSERT INTO gemmd_points VALUES ($1, $2, $3, $4, $5, $6) "
                     "ON CONFLICT (collection, id) DO UPDATE SET operation = excluded.operation, "
                     "checksum = excluded.checksum, vector = excluded.vector, "
                     "payload = excluded.payload"},
    DELETE_POINT = {.text = "DELETE FROM gemmd_points WHERE collection = $1 AND id = $2"},
    DELETE_POINTS = {"DELETE FROM gemmd_points WHERE collection = $1", .is_slow = true};

static SqlValue number(uint64_t value) {
    return (SqlValue){SQL_NUMBER, .number = value};
}

static SqlValue text(const char *value) {
    return (SqlValue){SQL_TEXT, .bytes = value, strlen(value)};
}

static SqlValue bytes(const void *value, size_t size) {
    return (SqlValue){SQL_BYTES, .bytes = size ? value : "", size};
}

static void run(Ledger *ledger, const Statement *statement, const SqlValue *values,
                SqlRowReader *reader, void *context) {
    if (ledger->sql && !ledger->sql->error.code)
        ledger->sql->run(ledger->sql, statement, values ? values : &(SqlValue){0}, reader, context);
}
#define VALUES(...) ((SqlValue[]){__VA_ARGS__, {0}})

static void run_all(Ledger *ledger, const Statement *statements, size_t count) {
    for (size_t i = 0; i < count; i++)
        run(ledger, &statements[i], NULL, NULL, NULL);
}

// Transactions

static bool note_row(void *found, const SqlValue *columns) {
    (void)columns;
    return *(bool *)found = true;
}

// Whether the tables are there.
static bool open_database(Ledger *ledger, const char *path) {
    ledger->sql = ledger->url ? postgres_connect(ledger->url, ledger->stop)
                              : sqlite_connect(path, ledger->read_only);
    if (!ledger->sql)
        error_set_out_of_memory(&ledger->failure);
    bool has_tables = false;
    run_all(ledger, SESSION, COUNT_OF(SESSION));
    run(ledger, &FIND_TABLES, NULL, note_row, &has_tables);
    return has_tables;
}

static void make_tables(Ledger *ledger) {
    run(ledger, &BEGIN_WRITING, NULL, NULL, NULL);
    run_all(ledger, TABLES, COUNT_OF(TABLES));
    run(ledger, &COMMIT, NULL, NULL, NULL);
    if (ledger->sql)
        ledger->sql->settle(ledger->sql);
}

// The file gets its name only once it has its tables, so one without them is known to be damaged.
static void make_file(Ledger *ledger) {
    char draft[PATH_MAX], journal[PATH_MAX];
    snprintf(draft, sizeof draft, "%s-new", ledger->path);
    open_database(ledger, draft);
    make_tables(ledger);
    if (ledger_has_failed(ledger))
        return;
    ledger_close(ledger);
    snprintf(journal, sizeof journal, "%s-new-journal", ledger->path);
    unlink(journal);
    // One that outlived an earlier file would be played into this one.
    snprintf(journal, sizeof journal, "%s-journal", ledger->path);
    unlink(journal);
    if (rename(draft, ledger->path) != 0)
        error_set(&ledger->failure, ERROR_DATABASE_UNAVAILABLE, NULL,
                  "collections.sqlite cannot be made: %s", strerror(errno));
}

// The tables are made only if they are missing, so that a role may lack the right to.
static void connect_ledger(Ledger *ledger, LedgerUse use) {
    bool lacks_file = !ledger->url && access(ledger->path, F_OK) != 0 && errno == ENOENT;
    if (lacks_file && !ledger->had_tables) {
        if (use != LEDGER_CREATE)
            return;
        make_file(ledger);
        lacks_file = ledger_has_failed(ledger);
    }
    bool has_tables = !lacks_file && open_database(ledger, ledger->path);
    if (!has_tables && ledger->url) {
        make_tables(ledger);
    } else if (!has_tables && !ledger_has_failed(ledger)) {
        ledger_close(ledger);
        error_set(&ledger->failure, ERROR_DAMAGED, NULL,
                  "collections.sqlite is gone or empty; put it back, or restart without it");
    }
    ledger->had_tables |= !ledger_has_failed(ledger);
}

void ledger_begin(Ledger *ledger, LedgerUse use) {
    if (ledger_has_failed(ledger))
        ledger_close(ledger);
    if (!ledger->sql && (ledger->url || ledger->path))
        connect_ledger(ledger, use);
    run(ledger, use == LEDGER_READ ? &BEGIN_READING : &BEGIN_WRITING, NULL, NULL, NULL);
}

bool ledger_has_failed(const Ledger *ledger) {
    return ledger->failure.code || (ledger->sql && ledger->sql->error.code);
}

void ledger_close(Ledger *ledger) {
    if (ledger->sql)
        ledger->sql->close(ledger->sql);
    ledger->sql = NULL;
    ledger->failure.code = ERROR_NONE;
}

// Hosts and roles are for the log, and not for clients.
static void report_failure(Ledger *ledger, bool commits, Error *error) {
    *error = ledger->sql ? ledger->sql->error : ledger->failure;
    if (strcmp(error->message, ledger->logged.message) != 0 && !*ledger->stop)
        LOG(ledger->log, LOG_ERROR, "database_failed", {"error", .text = error->message});
    ledger->logged = *error;
    if (ledger->url && error->code == ERROR_DATABASE_UNAVAILABLE)
        error_set(error, error->code, NULL,
                  "the database is unavailable%s; gemmd's log has the cause",
                  commits ? ", and may or may not have kept this write" : "");
}

bool ledger_end(Ledger *ledger, bool commits, Error *error) {
    commits &= !ledger_has_failed(ledger);
    run(ledger, commits ? &COMMIT : &ROLLBACK, NULL, NULL, NULL);
    if (ledger->sql)
        ledger->sql->settle(ledger->sql);
    if (ledger_has_failed(ledger)) {
        report_failure(ledger, commits, error);
        ledger_close(ledger);
        return false;
    }
    if (*ledger->logged.message)
        log_write(ledger->log, LOG_INFO, "database_back", &(LogField){0});
    *ledger->logged.message = '\0';
    return true;
}

bool ledger_has_news(Ledger *ledger) {
    return ledger->sql && ledger->sql->has_news(ledger->sql);
}

int ledger_socket(const Ledger *ledger) {
    return ledger->sql ? ledger->sql->socket : -1;
}

// Heads

typedef struct {
    HeadVisitor *visit;
    void *context;
} HeadReading;

static bool read_head(void *context, const SqlValue *row) {
    const HeadReading *reading = context;
    const char *schema = row[4].size ? row[4].bytes : "";
    LedgerHead head = {
        "", row[1].number, row[2].number, row[3].number, {schema, schema + row[4].size}};
    snprintf(head.name, sizeof head.name, "%.*s", (int)row[0].size,
             row[0].size ? row[0].bytes : "");
    return reading->visit(reading->context, &head);
}

void ledger_read_heads(Ledger *ledger, HeadVisitor *visit, void *context) {
    run(ledger, &READ_HEADS, NULL, read_head, &(HeadReading){visit, context});
}

void ledger_lock_head(Ledger *ledger, const char *name, HeadVisitor *visit, void *context) {
    run(ledger, &LOCK_HEAD, VALUES(text(name)), read_head, &(HeadReading){visit, context});
}

void ledger_put_head(Ledger *ledger, const LedgerHead *head) {
    run(ledger, &PUT_HEAD,
        VALUES(number(head->operation), number(head->stamp), number(head->points),
               bytes(head->schema.start, walk_size(head->schema)), text(head->name)),
        NULL, NULL);
    run(ledger, &NOTIFY, NULL, NULL, NULL);
}

// Points

// Its kind, and then its halves from the highest byte, so that ids in order are close in the index.
typedef struct {
    char bytes[1 + 2 * sizeof(uint64_t)];
} StoredId;

static StoredId store_id(const RowKey *id) {
    StoredId stored = {{(char)id->kind}};
    memcpy(stored.bytes + 1, (uint64_t[]){htobe64(id->high), htobe64(id->low)},
           2 * sizeof(uint64_t));
    return stored;
}

static RowKey load_id(const char *stored) {
    uint64_t halves[2];
    memcpy(halves, stored + 1, sizeof halves);
    return (RowKey){(uint8_t)*stored, be64toh(halves[0]), be64toh(halves[1])};
}

static Checksum sum_point(const Point *point, size_t vector_size) {
    Checksum sum = checksum_add(point->operation, &point->id, sizeof point->id);
    sum = checksum_add(sum, point->vector, vector_size);
    return checksum_add(sum, point->payload.start, walk_size(point->payload));
}

void ledger_put_point(Ledger *ledger, const char *name, const Point *point, size_t vector_size) {
    StoredId id = store_id(&point->id);
    if (ledger->sql)
        run(ledger, &PUT_POINT,
            VALUES(text(name), bytes(&id, sizeof id), number(point->operation),
                   number(sum_point(point, vector_size)), bytes(point->vector, vector_size),
                   bytes(point->payload.start, walk_size(point->payload))),
            NULL, NULL);
}

void ledger_delete_point(Ledger *ledger, const char *name, const RowKey *id, Buffer *deleted) {
    StoredId stored = store_id(id);
    if (ledger->sql)
        buffer_append(deleted, &stored, sizeof stored);
    run(ledger, &DELETE_POINT, VALUES(text(name), bytes(&stored, sizeof stored)), NULL, NULL);
}

typedef struct {
    size_t vector_size;
    PointVisitor *visit;
    void *context;
} PointReading;

static bool read_point(void *context, const SqlValue *row) {
    const PointReading *reading = context;
    if (row[0].size != sizeof(StoredId) || row[3].size != reading->vector_size || !row[4].size)
        return reading->visit(reading->context, NULL);
    Point point = {load_id(row[0].bytes),
                   row[1].number,
                   row[3].bytes,
                   {row[4].bytes, row[4].bytes + row[4].size}};
    bool is_whole = sum_point(&point, reading->vector_size) == row[2].number;
    return reading->visit(reading->context, is_whole ? &point : NULL);
}

void ledger_read_points(Ledger *ledger, const LedgerHead *since, size_t vector_size,
                        PointVisitor *visit, void *context) {
    run(ledger, &READ_POINTS, VALUES(text(since->name), number(since->operation)), read_point,
        &(PointReading){vector_size, visit, context});
}

// The log

void ledger_log(Ledger *ledger, const LedgerHead *head, uint64_t follows, const Buffer *deleted) {
    run(ledger, &CUT_LOG, VALUES(text(head->name), number(head->operation - LOGGED_OPERATIONS)),
        NULL, NULL);
    run(ledger, &APPEND_LOG,
        VALUES(text(head->name), number(head->operation), number(follows),
               bytes(deleted->bytes, deleted->size)),
        NULL, NULL);
}

void ledger_erase(Ledger *ledger, const LedgerHead *head) {
    run(ledger, &CUT_LOG, VALUES(text(head->name), number(head->operation)), NULL, NULL);
    run(ledger, &DELETE_POINTS, VALUES(text(head->name)), NULL, NULL);
}

typedef struct {
    uint64_t stamp;
    bool follows; // the first operation follows the state with that stamp
    IdVisitor *visit;
    void *context;
} LogReading;

static bool read_operation(void *context, const SqlValue *row) {
    LogReading *reading = context;
    reading->follows |= row[0].number == reading->stamp;
    for (size_t at = 0; reading->follows && at + sizeof(StoredId) <= row[1].size;
         at += sizeof(StoredId)) {
        RowKey id = load_id(row[1].bytes + at);
        reading->visit(reading->context, &id);
    }
    return reading->follows;
}

bool ledger_read_deletions(Ledger *ledger, const LedgerHead *since, IdVisitor *visit,
                           void *context) {
    LogReading reading = {since->stamp, false, visit, context};
    run(ledger, &READ_LOG, VALUES(text(since->name), number(since->operation)), read_operation,
        &reading);
    return reading.follows;
}
