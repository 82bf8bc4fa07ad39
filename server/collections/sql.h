// A connection to SQLite or to PostgreSQL. Values are always bound, and never part of a statement.
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include "compute/base/error.h"

enum { MAX_STATEMENTS = 32, MAX_SQL_VALUES = 8 };

typedef enum { SQL_END, SQL_NUMBER, SQL_TEXT, SQL_BYTES } SqlType;

typedef struct {
    SqlType type;
    uint64_t number; // the database sees it as signed
    const char *bytes;
    size_t size;
} SqlValue;

// Its address names it, so that it is prepared once. Parameters first appear in the order $1, $2...
typedef struct {
    const char *text;
    const char *for_sqlite; // where that differs; empty if SQLite needs nothing
    bool is_slow;           // the server may be silent for long
} Statement;

// False skips the rows that follow. The values last until it returns.
typedef bool SqlRowReader(void *context, const SqlValue *columns);

typedef struct Sql Sql;

// A driver's own state starts with this.
struct Sql {
    // The values end with SQL_END. Without a reader, the statement may still be on its way when
    // this returns.
    void (*run)(Sql *sql, const Statement *statement, const SqlValue *values, SqlRowReader *reader,
                void *context);
    void (*settle)(Sql *sql);   // waits for those that are
    bool (*has_news)(Sql *sql); // whether another connection has written, or this one has broken
    void (*close)(Sql *sql);
    int socket; // readable when there may be news; or -1
    bool is_sqlite;

    // Once it is set, the connection is only good for closing. It never holds a password.
    Error error;
    const Statement *prepared[MAX_STATEMENTS];
};

// The statement's place in `prepared`, which is NULL if it is not there yet.
static inline size_t sql_find_statement(const Sql *sql, const Statement *statement) {
    size_t at = 0;
    while (sql->prepared[at] && sql->prepared[at] != statement)
        at++;
    return at;
}

// These are NULL only when memory is short. A connection that failed has its error.
Sql *sqlite_connect(const char *path, bool read_only);
Sql *postgres_connect(const char *url, const atomic_bool *stop); // which ends any wait

// Loads libpq, and checks the form of the URL without quoting it.
bool postgres_check_url(const char *url, Error *error);
