// Reads the headers that make a change conditional, and serves the simplest change.
#include "server/routes/changes.h"

#include <stdlib.h>

#include "compute/base/budget.h"
#include "server/service.h"

static bool read_headers(Exchange *exchange, NameSpace space, Change *change, Error *error) {
    const Service *service = exchange->context;
    *change = (Change){service->store, .precondition = {exchange_header(exchange, "If-Match"),
                                                        exchange_header(exchange, "If-None-Match"),
                                                        space, exchange->name}};
    return !exchange_header(exchange, "Content-Range") ||
           fail(error, ERROR_BAD_REQUEST, "Content-Range",
                "a part cannot be written on its own; send the whole without Content-Range, or "
                "POST rows to /v1/tensors/NAME/rows");
}

bool changes_begin(Exchange *exchange, NameSpace space, Change *change, Error *error) {
    if (!read_headers(exchange, space, change, error))
        return false;
    Snapshot *now = store_snapshot(change->store);
    bool holds = precondition_check(&change->precondition, now, error);
    snapshot_release(now);
    return holds;
}

void changes_set_revision(Exchange *exchange, Checksum revision) {
    memcpy(exchange->revision, hex_text(revision).text, sizeof exchange->revision);
}

static void remove_name(Exchange *exchange) {
    const Service *service = exchange->context;
    Change *change = exchange->state;
    NameSpace space = change->precondition.space;
    bool removed = change_remove(change, space, exchange->name, &exchange->error) &&
                   change_commit(change, &exchange->error);
    change_clear(change);
    if (!removed)
        return;
    budget_drop_spares();
    buffer_printf(&exchange->reply, "{\"deleted\":\"%s\"}\n", exchange->name);
    LOG(service->log, LOG_INFO, "deleted",
        {space == MODEL_NAMES ? "model" : "name", .text = exchange->name});
}

void changes_serve_delete(Exchange *exchange, NameSpace space) {
    Service *service = exchange->context;
    Error *error = &exchange->error;
    Change *change = exchange->state = malloc(sizeof *change);
    exchange->release = free;
    if ((change || fail_out_of_memory(error)) && exchange_check_query(exchange, NULL, error) &&
        read_headers(exchange, space, change, error))
        chores_run(&service->chores, exchange, remove_name, exchange_answer);
    else
        exchange_answer(exchange);
}
