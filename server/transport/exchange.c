// What handlers do with an exchange, and the two plain intakes.
#include <assert.h>
#include <string.h>

#include "compute/base/checked.h"
#include "server/transport/desk.h"

const char *exchange_header(const Exchange *exchange, const char *name) {
    return exchange->transport->header(exchange, name);
}

const char *exchange_parameter(const Exchange *exchange, const char *name) {
    const Transport *transport = exchange->transport;
    return transport->parameter ? transport->parameter(exchange, name) : NULL;
}

bool exchange_check_query_among(const Exchange *exchange, const char *const *known, Error *error) {
    const Transport *transport = exchange->transport;
    return !transport->check_query || transport->check_query(exchange, known, error);
}

bool exchange_check_query(const Exchange *exchange, const char *known, Error *error) {
    return exchange_check_query_among(exchange, (const char *[]){known, NULL}, error);
}

bool exchange_check_admin(const Exchange *exchange, const char *field, const char *deed,
                          Error *error) {
    Role role = exchange->holder.role;
    return role == ROLE_ADMIN || fail(error, ERROR_FORBIDDEN, field,
                                      "a key of the role %s may not %s; that needs the role admin",
                                      ROLE_NAMES[role], deed);
}

bool exchange_check_body_size(const Exchange *exchange, size_t size, Error *error) {
    size_t limit = exchange->desk->front->options.config->max_body;
    return size <= limit ||
           fail(error, ERROR_TOO_LARGE, NULL,
                "the body is over the limit of %zu bytes; send less, or raise --max-body", limit);
}

static bool make_room(Exchange *exchange, size_t announced, Error *error) {
    return exchange_check_body_size(exchange, announced, error) &&
           (buffer_expect(&exchange->body, announced) || fail_out_of_memory(error));
}

static bool begin_compressible(Exchange *exchange, size_t announced, Error *error) {
    const char *encoding = exchange->given.values[HEADER_CONTENT_ENCODING];
    return compression_read_coding(encoding, &exchange->coding, error) &&
           make_room(exchange, announced, error);
}

static bool begin_buffering(Exchange *exchange, size_t announced, Error *error) {
    const char *encoding = exchange->given.values[HEADER_CONTENT_ENCODING];
    if (encoding && strcasecmp(encoding, "identity") != 0)
        return fail(error, ERROR_BAD_REQUEST, "Content-Encoding",
                    "this route does not take \"%.40s\" bodies; send it uncompressed", encoding);
    return make_room(exchange, announced, error);
}

static bool take_buffered(Exchange *exchange, const char *bytes, size_t size, Error *error) {
    if (!exchange_check_body_size(exchange, size_add(exchange->body.size, size), error))
        return false;
    buffer_append(&exchange->body, bytes, size);
    return !exchange->body.failed || fail_out_of_memory(error);
}

const Intake BUFFERED = {begin_buffering, take_buffered};
const Intake COMPRESSIBLE = {begin_compressible, take_buffered};

static void on_pool_thread(uv_work_t *offload) {
    Exchange *exchange = offload->data;
    exchange->work(exchange);
}

static void on_pause_over(uv_work_t *offload, int status) {
    (void)status;
    Exchange *exchange = offload->data;
    exchange->then(exchange);
    exchange->transport->resume(exchange);
}

void exchange_pause(Exchange *exchange, void (*work)(Exchange *), void (*then)(Exchange *)) {
    exchange->transport->pause(exchange);
    exchange->work = work;
    exchange->then = then;
    exchange->offload.data = exchange;
    uv_queue_work(&exchange->desk->loop->uv, &exchange->offload, on_pool_thread, on_pause_over);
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
    Errands *errands = exchange->desk->front->options.errands;
    exchange->work = work;
    exchange->then = then;
    exchange->errand = (Errand){.work = do_errand,
                                .on_done = on_errand_done,
                                .context = exchange,
                                .arrival = exchange->received_at};
    errands_submit(errands, &exchange->errand, effort);
    if (exchange->client_left)
        errands_cancel(errands, &exchange->errand);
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
        error_set_out_of_memory(&exchange->error);
    exchange->progress = EXCHANGE_ANSWERED;
    exchange->transport->answer(exchange);
}
