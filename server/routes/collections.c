// Leads a request under /collections through its stages, which follow in the order of this file.
#include <stdlib.h>

#include "compute/base/clock.h"
#include "proto/qdrant/reply.h"
#include "proto/text/decimal.h"
#include "server/collections/embedding.h"
#include "server/collections/inquiry.h"
#include "server/routes/payload.h"
#include "server/routes/routes.h"

typedef struct {
    Ticket ticket; // first, so that a ticket leads back to its call
    Exchange *exchange;
    uint64_t min_operation, timeout_us;
    QdrantRequest request;
    Inquiry inquiry;
    Embedding embedding;
    CollectionTask task;
    Loop *home;
    Letter returned;
    void (*after_task)(Exchange *);
    bool has_waited, client_left;
} CollectionCall;

static void find_edition(Exchange *exchange), embed(Exchange *exchange), act(void *context);
static void submit_job(Exchange *exchange), on_computed(Ticket *ticket), answer(Exchange *exchange);
static void finish(Exchange *exchange);

static void on_returned(void *context) {
    CollectionCall *call = context;
    call->after_task(call->exchange);
}

static void on_task_done(CollectionTask *task) {
    CollectionCall *call = task->context;
    loop_post(call->home, &call->returned);
}

static void run_task(Exchange *exchange, const QdrantRequest *request, void (*then)(Exchange *)) {
    Service *service = exchange->context;
    CollectionCall *call = exchange->state;
    call->task =
        (CollectionTask){exchange->name, request, &exchange->error, on_task_done, .context = call};
    call->after_task = then;
    call->home = loop_current();
    call->returned = (Letter){on_returned, .context = call};
    collections_submit(service->collections, &call->task);
}

// Ends the call if it cannot go on.
static bool goes_on(Exchange *exchange) {
    const CollectionCall *call = exchange->state;
    if (call->client_left)
        error_set(&exchange->error, ERROR_DEADLINE_EXCEEDED, NULL, "the client left");
    if (!exchange->error.code)
        return true;
    finish(exchange);
    return false;
}

static Effort effort_of(const CollectionCall *call, double cost) {
    return (Effort){cost, DEFAULT_PRIORITY, call->timeout_us};
}

static bool read_parameter(Exchange *exchange, const char *name, uint64_t *value) {
    const char *text = exchange_parameter(exchange, name), *end = text ? text + strlen(text) : NULL;
    if (!text)
        return true;
    Decimal decimal = decimal_skip(text, end) == end ? decimal_read(text, end) : (Decimal){0};
    return (decimal.end && decimal_to_integer(&decimal, DTYPE_UINT64, value)) ||
           fail(&exchange->error, ERROR_INVALID_VALUE, name,
                "%s is \"%.40s\", but must be a whole number", name, text);
}

static bool check_writable(Exchange *exchange) {
    static const char *const CONDITIONS[] = {"If-Match", "If-None-Match"};
    const Service *service = exchange->context;
    for (size_t i = 0; i < COUNT_OF(CONDITIONS); i++)
        if (exchange_header(exchange, CONDITIONS[i]))
            return fail(&exchange->error, ERROR_BAD_REQUEST, CONDITIONS[i],
                        "collections have no revision; leave %s out", CONDITIONS[i]);
    if (collections_are_shared(service->collections))
        return true;
    if (service->config->read_only)
        return fail(&exchange->error, ERROR_READ_ONLY, NULL,
                    "this server runs with --read-only; send changes to one that does not, or "
                    "give it --database");
    return store_check_writable(service->store, &exchange->error);
}

// Every write is durable and in order, and every read consistent, whatever the others ask for.
static bool check_request(Exchange *exchange, CollectionCall *call) {
    static const char *const PARAMETERS[] = {"min_operation", "timeout",     "wait",
                                             "ordering",      "consistency", NULL};
    const Service *service = exchange->context;
    Error *error = &exchange->error;
    uint64_t timeout_s = 0;
    bool done = exchange_check_query_among(exchange, PARAMETERS, error) &&
                read_parameter(exchange, "min_operation", &call->min_operation) &&
                read_parameter(exchange, "timeout", &timeout_s) &&
                collection_check_name(exchange->name, error) &&
                (!qdrant_writes(call->request.verb) || check_writable(exchange)) &&
                collections_check_loaded(service->collections, error);
    call->timeout_us = size_mul(timeout_s, NS_PER_S / NS_PER_US);
    return done;
}

static void on_client_left(Exchange *exchange) {
    const Service *service = exchange->context;
    CollectionCall *call = exchange->state;
    call->client_left = true;
    embedding_cancel(&call->embedding);
    scheduler_cancel(service->scheduler, &call->ticket);
}

static void decode(Exchange *exchange) {
    CollectionCall *call = exchange->state;
    Body body;
    if (payload_open(exchange, &(PayloadHeaders){0}, &body, &exchange->error))
        qdrant_request_read(exchange->body.bytes, exchange->body.size, &call->request,
                            &exchange->error);
    payload_close(&body);
    buffer_clear(&exchange->body);
}

static void on_decoded(Exchange *exchange) {
    Service *service = exchange->context;
    CollectionCall *call = exchange->state;
    QdrantVerb verb = call->request.verb;
    if (!exchange->error.code)
        admission_rank(&service->admission, call->ticket.priority = DEFAULT_PRIORITY,
                       &exchange->error);
    if (verb == QDRANT_LIST || (qdrant_writes(verb) && !embedding_is_needed(&call->request)))
        act(exchange);
    else if (goes_on(exchange))
        find_edition(exchange);
}

void serve_collections(Exchange *exchange) {
    Service *service = exchange->context;
    CollectionCall *call = exchange->state = calloc(1, sizeof *call);
    exchange->release = free;
    usage_name(&exchange->usage, SUBJECT_COLLECTION, exchange->name);
    if (call)
        call->request.verb = (QdrantVerb)exchange->route->variant;
    if (!(call || fail_out_of_memory(&exchange->error)) || !check_request(exchange, call) ||
        !admission_enter(&service->admission, &exchange->error)) {
        exchange_answer(exchange);
        return;
    }
    call->exchange = exchange;
    call->inquiry.request = &call->request;
    exchange->on_client_left = on_client_left;
    exchange_work(exchange, effort_of(call, payload_cost_to_read(exchange)), decode, on_decoded);
}

static void on_caught_up(Exchange *exchange) {
    CollectionCall *call = exchange->state;
    call->has_waited = true;
    // While the database is away, a replica answers from what it has.
    if (!call->min_operation)
        exchange->error.code = ERROR_NONE;
    if (goes_on(exchange))
        find_edition(exchange);
}

// Another replica may just have created it, or made the write that the client has in mind.
static void find_edition(Exchange *exchange) {
    const Service *service = exchange->context;
    CollectionCall *call = exchange->state;
    Error *error = &exchange->error;
    Edition *edition = collections_find(service->collections, exchange->name, error);
    bool is_behind =
        edition ? edition->operation < call->min_operation : error->code == ERROR_NOT_FOUND;
    if (is_behind && !call->has_waited &&
        (call->min_operation || collections_are_shared(service->collections))) {
        edition_release(edition);
        error->code = ERROR_NONE;
        run_task(exchange, NULL, on_caught_up);
        return;
    }
    call->inquiry.edition = edition;
    if (edition && is_behind)
        error_set(error, ERROR_PRECONDITION_FAILED, "min_operation",
                  "the collection's last operation is %zu; min_operation is from another "
                  "collection, or was lost in a failover",
                  (size_t)edition->operation);
    else if (call->request.verb == QDRANT_EXISTS)
        error->code = ERROR_NONE;
    if (goes_on(exchange))
        embed(exchange);
}

static void embed(Exchange *exchange) {
    CollectionCall *call = exchange->state;
    const Edition *edition = call->inquiry.edition;
    call->embedding =
        (Embedding){exchange->context,  &call->request,   edition ? edition->set.format.width : 0,
                    &exchange->usage,   &exchange->error, act,
                    .context = exchange};
    embedding_start(&call->embedding);
}

static void prepare_job(Exchange *exchange) {
    const Service *service = exchange->context;
    CollectionCall *call = exchange->state;
    if (inquiry_prepare(&call->inquiry, &exchange->error))
        engine_admit(service->engine, &call->inquiry.job, service->config->max_result,
                     &exchange->error);
}

static void write_answer(Exchange *exchange) {
    const Service *service = exchange->context;
    CollectionCall *call = exchange->state;
    QdrantVerb verb = call->request.verb;
    Buffer *out = &exchange->reply;
    qdrant_open_reply(out);
    if (qdrant_writes(verb))
        qdrant_write_outcome(out, verb, call->task.operation);
    else if (verb == QDRANT_LIST)
        collections_list(service->collections, out);
    else if (verb == QDRANT_EXISTS)
        buffer_printf(out, "{\"exists\":%s}",
                      collections_has(service->collections, exchange->name) ? "true" : "false");
    else
        inquiry_answer(&call->inquiry, out, payload_max_reply(exchange), &exchange->error);
    qdrant_close_reply(out, as_seconds(clock_now() - exchange->received_at));
}

static void act(void *context) {
    Exchange *exchange = context;
    CollectionCall *call = exchange->state;
    if (!goes_on(exchange))
        return;
    if (qdrant_writes(call->request.verb)) {
        inquiry_clear(&call->inquiry);
        run_task(exchange, &call->request, answer);
    } else if (inquiry_has_job(&call->inquiry)) {
        exchange_work(exchange, effort_of(call, inquiry_cost_to_prepare(&call->inquiry)),
                      prepare_job, submit_job);
    } else {
        answer(exchange);
    }
}

static void submit_job(Exchange *exchange) {
    const Service *service = exchange->context;
    CollectionCall *call = exchange->state;
    Ticket *ticket = &call->ticket;
    if (!goes_on(exchange))
        return;
    ticket->job = &call->inquiry.job;
    ticket->on_done = on_computed;
    ticket->arrival = clock_now();
    ticket->deadline = call->timeout_us
                           ? size_add(exchange->received_at, size_mul(call->timeout_us, NS_PER_US))
                           : NEVER;
    scheduler_submit(service->scheduler, ticket);
}

static void on_computed(Ticket *ticket) {
    Exchange *exchange = ((CollectionCall *)ticket)->exchange;
    Service *service = exchange->context;
    Usage *usage = &exchange->usage;
    usage->compute_ns += ticket->compute_ns;
    uint64_t queue_ns = clock_now() - ticket->arrival - ticket->compute_ns;
    usage->queue_ns += queue_ns;
    if (ticket->stacked_rows)
        metrics_count_batch(&service->metrics, ticket->stacked_rows, usage, SUBJECT_COLLECTION);
    if (ticket->job->error.code)
        exchange->error = ticket->job->error;
    else
        metrics_count_job(&service->metrics, &ticket->job->cost, as_seconds(queue_ns),
                          as_seconds(ticket->compute_ns));
    answer(exchange);
}

static void answer(Exchange *exchange) {
    CollectionCall *call = exchange->state;
    double cost = call->inquiry.edition ? inquiry_cost_to_answer(&call->inquiry) : 0;
    if (goes_on(exchange))
        exchange_work(exchange, effort_of(call, cost), write_answer, finish);
}

static void finish(Exchange *exchange) {
    Service *service = exchange->context;
    CollectionCall *call = exchange->state;
    if (exchange->error.code == ERROR_DEADLINE_EXCEEDED)
        error_set(&exchange->error, ERROR_DEADLINE_EXCEEDED, "timeout",
                  "the request's timeout passed; raise it, or leave it out");
    exchange->usage.rows = call->request.count;
    admission_leave(&service->admission, call->ticket.priority);
    inquiry_clear(&call->inquiry);
    embedding_clear(&call->embedding);
    qdrant_request_clear(&call->request);
    exchange_answer(exchange);
}
