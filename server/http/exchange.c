// What handlers do with an exchange.
#include <assert.h>
#include <string.h>

#include "server/http/internal.h"

const char *exchange_header(const Exchange *exchange, const char *name) {
    return MHD_lookup_connection_value(exchange->connection->handle, MHD_HEADER_KIND, name);
}

const char *exchange_parameter(const Exchange *exchange, const char *name) {
    return MHD_lookup_connection_value(exchange->connection->handle, MHD_GET_ARGUMENT_KIND, name);
}

typedef struct {
    const char *const *known;
    const char *unknown;
} QueryCheck;

static enum MHD_Result check_parameter(void *context, enum MHD_ValueKind kind, const char *name,
                                       const char *value) {
    (void)kind, (void)value;
    QueryCheck *check = context;
    const char *const *known = check->known;
    while (*known && strcmp(name, *known) != 0)
        known++;
    if (!*name || *known)
        return MHD_YES;
    check->unknown = name;
    return MHD_NO;
}

bool exchange_check_query_among(const Exchange *exchange, const char *const *known, Error *error) {
    QueryCheck check = {known, NULL};
    MHD_get_connection_values(exchange->connection->handle, MHD_GET_ARGUMENT_KIND, check_parameter,
                              &check);
    if (!check.unknown)
        return true;
    error_set(error, ERROR_UNKNOWN_FIELD, check.unknown,
              "the query parameter \"%.100s\" is unknown; this route takes %s", check.unknown,
              *known ? *known : "none");
    while (*known && *++known)
        error_set(error, error->code, error->field, "%s, %s", error->message, *known);
    return false;
}

bool exchange_check_query(const Exchange *exchange, const char *known, Error *error) {
    return exchange_check_query_among(exchange, (const char *[]){known, NULL}, error);
}

static void on_pool_thread(uv_work_t *offload) {
    Exchange *exchange = offload->data;
    exchange->work(exchange);
}

static void resume(Exchange *exchange) {
    MHD_resume_connection(exchange->connection->handle);
    http_wake(exchange->http); // resuming alone does not wake an external loop
}

static void on_pause_over(uv_work_t *offload, int status) {
    (void)status;
    Exchange *exchange = offload->data;
    exchange->then(exchange);
    resume(exchange);
}

void exchange_pause(Exchange *exchange, void (*work)(Exchange *), void (*then)(Exchange *)) {
    MHD_suspend_connection(exchange->connection->handle);
    exchange->work = work;
    exchange->then = then;
    exchange->offload.data = exchange;
    uv_queue_work(exchange->http->runner.loop, &exchange->offload, on_pool_thread, on_pause_over);
}

static void do_errand(Errand *errand) {
    Exchange *exchange = errand->context;
    exchange->work(exchange);
}

static void on_errand_done(Errand *errand) {
    Exchange *exchange = errand->context;
    if (errand->fate == ERRAND_NO_THREAD)
        error_set(&exchange->error, ERROR_OUT_OF_MEMORY, NULL,
                  "no thread could be started for this request; try again");
    else if (errand->fate) // nobody reads this for a cancelled one
        error_set(&exchange->error, ERROR_DEADLINE_EXCEEDED, "timeout_ms",
                  "the job was still being read or its answer written when its timeout passed; "
                  "raise timeout_ms, or set it to 0");
    exchange->then(exchange);
}

void exchange_work(Exchange *exchange, Effort effort, void (*work)(Exchange *),
                   void (*then)(Exchange *)) {
    if (effort.cost <= LIGHT_COST) {
        work(exchange);
        then(exchange);
        return;
    }
    exchange->work = work;
    exchange->then = then;
    exchange->errand = (Errand){.work = do_errand,
                                .on_done = on_errand_done,
                                .context = exchange,
                                .arrival = exchange->received_at};
    errands_submit(exchange->http->options.errands, &exchange->errand, effort);
    if (exchange->client_left)
        errands_cancel(exchange->http->options.errands, &exchange->errand);
}

void exchange_add_header(Exchange *exchange, const char *name, const char *value) {
    size_t slot = 0;
    while (slot < MAX_EXTRA_HEADERS && exchange->headers[slot].name)
        slot++;
    assert(slot < MAX_EXTRA_HEADERS);
    exchange->headers[slot].name = name;
    exchange->headers[slot].value = value;
}

void exchange_answer(Exchange *exchange) {
    if (exchange->reply.failed && !exchange->error.code)
        (void)fail_out_of_memory(&exchange->error);
    exchange->progress = EXCHANGE_ANSWERED;
    if (!exchange->suspended)
        return;
    exchange->suspended = false;
    resume(exchange);
}
