// PostgreSQL, in libpq's pipeline mode: the rows of a write do not wait for each other's answers.
//
// libpq is loaded only for --database. Linked in, it and its two dozen libraries would slow every
// start and every health check.
#include <dlfcn.h>
#include <endian.h>
#include <poll.h>
#include <postgresql/libpq-fe.h>
#include <stdlib.h>
#include <string.h>

#include "compute/base/clock.h"
#include "server/collections/sql.h"

// clang-format off
#define PQ_FUNCTIONS(X)                                                                            \
    X(conninfoParse) X(conninfoFree) X(connectdbParams) X(status) X(errorMessage) X(finish)        \
    X(socket) X(backendPID) X(setNoticeProcessor) X(setnonblocking) X(enterPipelineMode)           \
    X(sendPrepare) X(sendQueryPrepared) X(setSingleRowMode) X(pipelineSync) X(flush)               \
    X(consumeInput) X(isBusy) X(getResult) X(resultStatus) X(resultErrorField) X(clear)            \
    X(nfields) X(ftype) X(getvalue) X(getlength) X(notifies) X(freemem)
// clang-format on

#define DECLARE(name) __typeof__(PQ##name) *(name);
static struct { PQ_FUNCTIONS(DECLARE) } pq;

enum { BYTEA = 17, INT8 = 20, TEXT = 25, BINARY = 1 };
enum { MAX_UNSETTLED = 1024, TICK_MS = 100 };

// The longest silence of a server that is still connected: it is stopped, or lacks its standby.
static const uint64_t PATIENCE_NS = 30 * NS_PER_S, SLOW_PATIENCE_NS = 600 * NS_PER_S;

// The URL comes last, and so overrides them. The network's silence is noticed within ten seconds.
static const char *const KEYWORDS[] = {
    "target_session_attrs",      "connect_timeout",  "keepalives_idle",
    "keepalives_interval",       "tcp_user_timeout", "client_encoding",
    "fallback_application_name", "dbname",           NULL};
#define SETTINGS(url)                                                                              \
    ((const char *[]){"read-write", "3", "2", "2", "10000", "UTF8", "gemmd", url, NULL})

typedef struct {
    Sql base;
    PGconn *connection;
    const atomic_bool *stop;
    size_t unsettled;
    bool is_slow; // one of those is
} Postgres;

bool postgres_check_url(const char *url, Error *error) {
    void *library = dlopen("libpq.so.5", RTLD_NOW);
    bool loaded = library != NULL;
#define FIND(name) loaded = loaded && (pq.name = dlsym(library, "PQ" #name));
    PQ_FUNCTIONS(FIND)
    if (!loaded)
        return fail(error, ERROR_INTERNAL, "--database", "--database needs libpq 14 or later: %s",
                    dlerror());
    // libpq would take the rest of such a password for a host or a port, and quote it in errors.
    const char *after_scheme = strstr(url, "://") + strlen("://");
    const char *after_user = after_scheme + strcspn(after_scheme, "@/");
    PQconninfoOption *options =
        *after_user && strchr(after_user + 1, '@') ? NULL : pq.conninfoParse(url, NULL);
    pq.conninfoFree(options);
    return options || fail(error, ERROR_INVALID_VALUE, "--database",
                           "--database is not a URL that libpq can read; in a user or password, "
                           "write @ as %%40, / as %%2F and %% as %%25");
}

static bool fail_with(Postgres *postgres, ErrorCode code, const char *message) {
    Error *error = &postgres->base.error;
    if (!error->code)
        error_set(error, code, NULL, "%s", message);
    for (char *at = error->message; (at = strpbrk(at, "\n\t"));)
        *at = at[1] ? ' ' : '\0';
    return false;
}

static bool check(Postgres *postgres, bool done) {
    return done ||
           fail_with(postgres, ERROR_DATABASE_UNAVAILABLE, pq.errorMessage(postgres->connection));
}

// Sends what it can, until a result can be had without waiting.
static bool await_result(Postgres *postgres) {
    PGconn *connection = postgres->connection;
    uint64_t patience = postgres->is_slow ? SLOW_PATIENCE_NS : PATIENCE_NS;
    for (uint64_t heard_at = 0; pq.isBusy(connection);) {
        int unsent = pq.flush(connection);
        if (!check(postgres, unsent >= 0) || !pq.isBusy(connection))
            return unsent >= 0;
        struct pollfd socket = {pq.socket(connection), .events = POLLIN | (unsent ? POLLOUT : 0)};
        if (poll(&socket, 1, TICK_MS) > 0 || !heard_at)
            heard_at = clock_now();
        if (*postgres->stop || clock_now() - heard_at > patience)
            return fail_with(postgres, ERROR_DATABASE_UNAVAILABLE, "the server does not answer");
        if (!check(postgres, pq.consumeInput(connection)))
            return false;
    }
    return true;
}

static bool read_row(const PGresult *row, SqlRowReader *reader, void *context) {
    SqlValue columns[MAX_SQL_VALUES] = {0};
    for (int i = 0; i < pq.nfields(row); i++) {
        columns[i].bytes = pq.getvalue(row, 0, i);
        columns[i].size = (size_t)pq.getlength(row, 0, i);
        if (pq.ftype(row, i) == INT8 && columns[i].size == sizeof(uint64_t))
            memcpy(&columns[i].number, columns[i].bytes, sizeof(uint64_t));
        columns[i].number = be64toh(columns[i].number);
    }
    return reader(context, columns);
}

static void note_refusal(Postgres *postgres, const PGresult *result) {
    static const char DISK_FULL[] = "53100";
    const char *state = pq.resultErrorField(result, PG_DIAG_SQLSTATE);
    const char *message = pq.resultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    fail_with(postgres,
              state && strcmp(state, DISK_FULL) == 0 ? ERROR_NO_ROOM : ERROR_DATABASE_UNAVAILABLE,
              message ? message : pq.errorMessage(postgres->connection));
}

static void collect(Postgres *postgres, SqlRowReader *reader, void *context) {
    PGconn *connection = postgres->connection;
    bool is_over = !check(postgres, pq.pipelineSync(connection));
    while (!is_over && !postgres->base.error.code && await_result(postgres)) {
        PGresult *result = pq.getResult(connection); // NULL between statements
        ExecStatusType status = result ? pq.resultStatus(result) : PGRES_COMMAND_OK;
        if (status == PGRES_SINGLE_TUPLE && reader && !read_row(result, reader, context))
            reader = NULL;
        if (status == PGRES_FATAL_ERROR)
            note_refusal(postgres, result);
        is_over = status == PGRES_PIPELINE_SYNC;
        pq.clear(result);
        check(postgres, is_over || (pq.status(connection) == CONNECTION_OK && !*postgres->stop));
    }
    postgres->unsettled = 0;
    postgres->is_slow = false;
}

static void settle(Sql *sql) {
    if (((Postgres *)sql)->unsettled > 0 && !sql->error.code)
        collect((Postgres *)sql, NULL, NULL);
}

typedef struct {
    int count, sizes[MAX_SQL_VALUES], formats[MAX_SQL_VALUES];
    Oid types[MAX_SQL_VALUES];
    const char *bytes[MAX_SQL_VALUES];
    uint64_t numbers[MAX_SQL_VALUES];
} Parameters;

static void bind(const SqlValue *values, Parameters *bound) {
    static const Oid TYPES[] = {[SQL_NUMBER] = INT8, [SQL_TEXT] = TEXT, [SQL_BYTES] = BYTEA};
    for (int i = bound->count = 0; values[i].type; i = ++bound->count) {
        bool is_number = values[i].type == SQL_NUMBER;
        bound->numbers[i] = htobe64(values[i].number);
        bound->types[i] = TYPES[values[i].type];
        bound->bytes[i] = is_number ? (const char *)&bound->numbers[i] : values[i].bytes;
        bound->sizes[i] = (int)(is_number ? sizeof(uint64_t) : values[i].size);
        bound->formats[i] = BINARY;
    }
}

static void run(Sql *sql, const Statement *statement, const SqlValue *values, SqlRowReader *reader,
                void *context) {
    Postgres *postgres = (Postgres *)sql;
    PGconn *connection = postgres->connection;
    Parameters bound;
    bind(values, &bound);
    size_t at = sql_find_statement(sql, statement);
    const char name[] = {(char)('A' + at), '\0'};
    if (!sql->prepared[at]) {
        check(postgres,
              pq.sendPrepare(connection, name, statement->text, bound.count, bound.types));
        sql->prepared[at] = statement;
        postgres->unsettled++;
    }
    // Only the statement whose results come next can be read row by row.
    if (reader || postgres->unsettled >= MAX_UNSETTLED)
        settle(sql);
    postgres->is_slow |= statement->is_slow;
    postgres->unsettled++;
    if (!sql->error.code &&
        check(postgres, pq.sendQueryPrepared(connection, name, bound.count, bound.bytes,
                                             bound.sizes, bound.formats, BINARY)) &&
        reader && check(postgres, pq.setSingleRowMode(connection)))
        collect(postgres, reader, context);
}

static bool has_news(Sql *sql) {
    Postgres *postgres = (Postgres *)sql;
    bool news = !check(postgres, pq.consumeInput(postgres->connection));
    for (PGnotify *notice; (notice = pq.notifies(postgres->connection)); pq.freemem(notice))
        news |= notice->be_pid != pq.backendPID(postgres->connection);
    return news;
}

static void close_postgres(Sql *sql) {
    pq.finish(((Postgres *)sql)->connection);
    free(sql);
}

static void ignore_notice(void *context, const char *message) {
    (void)context, (void)message;
}

Sql *postgres_connect(const char *url, const atomic_bool *stop) {
    Postgres *postgres = malloc(sizeof *postgres);
    if (!postgres)
        return NULL;
    PGconn *connection = pq.connectdbParams(KEYWORDS, SETTINGS(url), true);
    *postgres = (Postgres){{run, settle, has_news, close_postgres, .socket = pq.socket(connection)},
                           connection,
                           .stop = stop};
    pq.setNoticeProcessor(connection, ignore_notice, NULL);
    check(postgres, pq.status(connection) == CONNECTION_OK &&
                        pq.setnonblocking(connection, 1) == 0 && pq.enterPipelineMode(connection));
    return &postgres->base;
}
