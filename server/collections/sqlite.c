// SQLite, with a rollback journal: unlike a write-ahead log, that lets replicas on other machines
// read the file, and from a volume that is mounted read-only.
#include <sqlite3.h>
#include <stdlib.h>

#include "server/collections/sql.h"

// A replica that is loading holds the writer up for as long.
enum { BUSY_TIMEOUT_MS = 60000 };

// The first two act only on a new file. The image has no folder for temporary files.
static const char SETTINGS[] = "PRAGMA page_size = 8192; PRAGMA auto_vacuum = FULL;"
                               "PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = FULL;"
                               "PRAGMA cache_size = -8192; PRAGMA temp_store = MEMORY";

typedef struct {
    Sql base;
    sqlite3 *database;
    sqlite3_stmt *statements[MAX_STATEMENTS];
} Sqlite;

static bool check(Sqlite *sqlite, int status) {
    if (status == SQLITE_OK || status == SQLITE_DONE || status == SQLITE_ROW)
        return true;
    ErrorCode code = status == SQLITE_CORRUPT || status == SQLITE_NOTADB ? ERROR_DAMAGED
                     : status == SQLITE_FULL                             ? ERROR_NO_ROOM
                                             : ERROR_DATABASE_UNAVAILABLE;
    return fail(&sqlite->base.error, code, NULL, "collections.sqlite: %s",
                sqlite3_errmsg(sqlite->database));
}

static int bind(sqlite3_stmt *statement, int at, const SqlValue *value) {
    if (value->type == SQL_NUMBER)
        return sqlite3_bind_int64(statement, at, (int64_t)value->number);
    if (value->type == SQL_TEXT)
        return sqlite3_bind_text(statement, at, value->bytes, (int)value->size, SQLITE_STATIC);
    return sqlite3_bind_blob64(statement, at, value->bytes, value->size, SQLITE_STATIC);
}

static bool read_row(sqlite3_stmt *statement, SqlRowReader *reader, void *context) {
    SqlValue columns[MAX_SQL_VALUES] = {0};
    for (int i = 0; i < sqlite3_column_count(statement); i++) {
        if (sqlite3_column_type(statement, i) == SQLITE_INTEGER) {
            columns[i].number = (uint64_t)sqlite3_column_int64(statement, i);
        } else {
            columns[i].bytes = sqlite3_column_blob(statement, i);
            columns[i].size = (size_t)sqlite3_column_bytes(statement, i);
        }
    }
    return reader(context, columns);
}

static void run(Sql *sql, const Statement *given, const SqlValue *values, SqlRowReader *reader,
                void *context) {
    Sqlite *sqlite = (Sqlite *)sql;
    const char *text = given->for_sqlite ? given->for_sqlite : given->text;
    size_t at = sql_find_statement(sql, given);
    if (!*text ||
        (!sql->prepared[at] && !check(sqlite, sqlite3_prepare_v2(sqlite->database, text, -1,
                                                                 &sqlite->statements[at], NULL))))
        return;
    sql->prepared[at] = given;
    sqlite3_stmt *statement = sqlite->statements[at];
    int status = SQLITE_OK;
    for (int i = 0; status == SQLITE_OK && values[i].type; i++)
        status = bind(statement, i + 1, &values[i]);
    while (status == SQLITE_OK && (status = sqlite3_step(statement)) == SQLITE_ROW)
        status = !reader || read_row(statement, reader, context) ? SQLITE_OK : SQLITE_DONE;
    check(sqlite, status);
    sqlite3_reset(statement);
}

static void settle(Sql *sql) {
    (void)sql;
}

static bool has_news(Sql *sql) {
    (void)sql;
    return false;
}

static void close_sqlite(Sql *sql) {
    Sqlite *sqlite = (Sqlite *)sql;
    for (size_t i = 0; i < MAX_STATEMENTS; i++)
        sqlite3_finalize(sqlite->statements[i]);
    sqlite3_close(sqlite->database);
    free(sqlite);
}

Sql *sqlite_connect(const char *path, bool read_only) {
    Sqlite *sqlite = calloc(1, sizeof *sqlite);
    if (!sqlite)
        return NULL;
    sqlite->base = (Sql){run, settle, has_news, close_sqlite, -1, .is_sqlite = true};
    int mode = read_only ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE;
    if (check(sqlite, sqlite3_open_v2(path, &sqlite->database, mode | SQLITE_OPEN_NOMUTEX, NULL)) &&
        check(sqlite, sqlite3_busy_timeout(sqlite->database, BUSY_TIMEOUT_MS)) && !read_only)
        check(sqlite, sqlite3_exec(sqlite->database, SETTINGS, NULL, NULL, NULL));
    return &sqlite->base;
}
