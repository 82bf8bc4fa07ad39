// What an exchange asks of HTTP.
#include <string.h>

#include "server/http/internal.h"

static Connection *connection_of(const Exchange *exchange) {
    return ((const Request *)exchange)->connection;
}

static const char *find_header(const Exchange *exchange, const char *name) {
    return MHD_lookup_connection_value(connection_of(exchange)->handle, MHD_HEADER_KIND, name);
}

static const char *find_parameter(const Exchange *exchange, const char *name) {
    return MHD_lookup_connection_value(connection_of(exchange)->handle, MHD_GET_ARGUMENT_KIND,
                                       name);
}

typedef struct {
    const Exchange *exchange;
    const char *const *known;
    Error *error;
    bool passes;
} QueryCheck;

static void report_unknown(const char *name, const char *const *known, Error *error) {
    error_set(error, ERROR_UNKNOWN_FIELD, name,
              "the query parameter \"%.100s\" is unknown; this route takes %s", name,
              *known ? *known : "none");
    while (*known && *++known)
        error_set(error, error->code, error->field, "%s, %s", error->message, *known);
}

static enum MHD_Result check_parameter(void *context, enum MHD_ValueKind kind, const char *name,
                                       const char *value) {
    (void)kind;
    QueryCheck *check = context;
    const char *const *known = check->known, *first = find_parameter(check->exchange, name);
    while (*known && strcmp(name, *known) != 0)
        known++;
    if (!*name || (*known && value && first && strcmp(value, first) == 0))
        return MHD_YES;
    if (*known)
        error_set(check->error, ERROR_INVALID_VALUE, name,
                  "the query parameter %s needs one value, but has none or is given twice", name);
    else
        report_unknown(name, check->known, check->error);
    check->passes = false;
    return MHD_NO;
}

static bool check_query(const Exchange *exchange, const char *const *known, Error *error) {
    QueryCheck check = {exchange, known, error, true};
    MHD_get_connection_values(connection_of(exchange)->handle, MHD_GET_ARGUMENT_KIND,
                              check_parameter, &check);
    return check.passes;
}

static void suspend(Exchange *exchange) {
    MHD_suspend_connection(connection_of(exchange)->handle);
}

static void resume(Exchange *exchange) {
    const Connection *connection = connection_of(exchange);
    MHD_resume_connection(connection->handle);
    runner_wake(connection->http); // resuming alone does not wake an external loop
}

// The library takes an answer only in its own callback.
static void answer(Exchange *exchange) {
    Request *request = (Request *)exchange;
    if (!request->suspended)
        return;
    request->suspended = false;
    resume(exchange);
}

static void abort_connection(Exchange *exchange) {
    peer_abort(&connection_of(exchange)->peer);
}

const Transport HTTP_TRANSPORT = {.header = find_header,
                                  .answer = answer,
                                  .interrupt = response_interrupt,
                                  .abort = abort_connection,
                                  .parameter = find_parameter,
                                  .check_query = check_query,
                                  .pause = suspend,
                                  .resume = resume};
