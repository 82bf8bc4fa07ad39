// Takes a request from its headers, through its body, to its handler, and frees it at the end.
//
// A refusal normally waits for the end of the body: an earlier one ends keep-alive, and reaches
// clients that are still sending as a broken pipe.
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "compute/checked.h"
#include "server/clock.h"
#include "server/http/internal.h"
#include "server/http/router.h"

// How far past --max-body a refused body is still read, for the sake of a clean answer.
enum { DISCARD_MARGIN = 256 << 20 };

static bool check_body_size(const Exchange *exchange, size_t size, Error *error) {
    size_t limit = exchange->http->options.config->max_body;
    return size <= limit ||
           fail(error, ERROR_TOO_LARGE, NULL,
                "the body is over the limit of %zu bytes; send less, or raise --max-body", limit);
}

static bool make_room(Exchange *exchange, size_t announced, Error *error) {
    return check_body_size(exchange, announced, error) &&
           (buffer_reserve(&exchange->body, size_max(announced, 1)) || fail_out_of_memory(error));
}

static bool begin_compressible(Exchange *exchange, size_t announced, Error *error) {
    const char *encoding = exchange_header(exchange, "Content-Encoding");
    return compression_read_coding(encoding, &exchange->coding, error) &&
           make_room(exchange, announced, error);
}

static bool begin_buffering(Exchange *exchange, size_t announced, Error *error) {
    const char *encoding = exchange_header(exchange, "Content-Encoding");
    if (encoding && strcasecmp(encoding, "identity") != 0)
        return fail(error, ERROR_BAD_REQUEST, "Content-Encoding",
                    "this route does not take \"%.40s\" bodies; send it uncompressed", encoding);
    return make_room(exchange, announced, error);
}

static bool take_buffered(Exchange *exchange, const char *bytes, size_t size, Error *error) {
    if (!check_body_size(exchange, size_add(exchange->body.size, size), error))
        return false;
    buffer_append(&exchange->body, bytes, size);
    return !exchange->body.failed || fail_out_of_memory(error);
}

const Intake BUFFERED = {begin_buffering, take_buffered};
const Intake COMPRESSIBLE = {begin_compressible, take_buffered};

typedef struct {
    const char *length, *encoding; // Content-Length and Transfer-Encoding
    bool ambiguous;
} Framing;

static enum MHD_Result note_framing(void *context, enum MHD_ValueKind kind, const char *name,
                                    const char *value) {
    (void)kind;
    Framing *framing = context;
    if (strcasecmp(name, "Content-Length") == 0) {
        framing->ambiguous |=
            framing->encoding || (framing->length && strcmp(framing->length, value) != 0);
        framing->length = value;
    } else if (strcasecmp(name, "Transfer-Encoding") == 0) {
        framing->ambiguous |= framing->encoding || framing->length;
        framing->encoding = value;
    }
    return MHD_YES;
}

// A proxy might see another end to such a body than we do.
static bool check_framing(const Framing *framing, Error *error) {
    if (framing->ambiguous)
        return fail(error, ERROR_BAD_REQUEST, "Content-Length",
                    "the body's length is given twice; send one Content-Length or one "
                    "Transfer-Encoding header");
    if (framing->encoding && strcasecmp(framing->encoding, "chunked") != 0)
        return fail(error, ERROR_BAD_REQUEST, "Transfer-Encoding",
                    "Transfer-Encoding is \"%.40s\", but can only be chunked", framing->encoding);
    return true;
}

static bool check_serving(const Http *http, Error *error) {
    if (http->draining)
        return fail(error, ERROR_STOPPING, NULL, "the server is stopping; try again");
    return !http->loading ||
           fail(error, ERROR_LOADING, NULL, "the server is loading its data directory; try again");
}

static bool find_route(Exchange *exchange, Error *error) {
    const Route *routes = exchange->http->options.routes;
    exchange->route = router_find(routes, exchange->method, exchange->path, exchange->name);
    if (exchange->route)
        return exchange->route->while_stopping || check_serving(exchange->http, error);
    MethodList methods = router_methods(routes, exchange->path);
    if (*methods.text)
        return fail(error, ERROR_METHOD_NOT_ALLOWED, NULL, "%.200s takes %s, not %.20s",
                    exchange->path, methods.text, exchange->method);
    return fail(error, ERROR_NOT_FOUND, NULL,
                "there is no route %.200s; jobs go to /v1/matmul, /v1/cast or /v1/run",
                exchange->path);
}

static void choose_request_id(Exchange *exchange) {
    const char *given = exchange_header(exchange, "X-Request-Id");
    char *id = exchange->request_id;
    if (!given || !*given) {
        snprintf(id, REQUEST_ID_SIZE, "%016" PRIx64, exchange->http->next_request_id++);
        return;
    }
    for (size_t i = 0; given[i] && i < REQUEST_ID_SIZE - 1; i++)
        id[i] = (char)(isprint((unsigned char)given[i]) ? given[i] : '_');
}

static bool worth_discarding(const Exchange *exchange, size_t bytes) {
    return bytes <= size_add(exchange->http->options.config->max_body, DISCARD_MARGIN);
}

static enum MHD_Result on_headers(Exchange *exchange) {
    Error *error = &exchange->error;
    Framing framing = {0};
    MHD_get_connection_values(exchange->connection, MHD_HEADER_KIND, note_framing, &framing);
    if (!check_framing(&framing, error))
        return response_send(exchange);

    size_t announced = framing.length ? strtoull(framing.length, NULL, 10) : 0;
    if (find_route(exchange, error) && exchange->route->intake)
        exchange->route->intake->begin(exchange, announced, error);
    // A client that expects "100 Continue" has not started to send.
    if (error->code &&
        (exchange_header(exchange, "Expect") || !worth_discarding(exchange, announced)))
        return response_send(exchange);
    if (announced > 0 || framing.encoding)
        watch_uploads(exchange->http);
    return MHD_YES;
}

static void on_body(Exchange *exchange, const char *bytes, size_t size) {
    exchange->received += size;
    const Intake *intake = exchange->error.code ? NULL : exchange->route->intake;
    if (intake && intake->take(exchange, bytes, size, &exchange->error))
        return;
    buffer_clear(&exchange->body);
    exchange->discarded += size;
    if (worth_discarding(exchange, exchange->discarded))
        return;
    if (!exchange->error.code)
        check_body_size(exchange, exchange->discarded, &exchange->error);
    response_interrupt(exchange);
}

static enum MHD_Result on_body_end(Exchange *exchange) {
    if (exchange->error.code)
        return response_send(exchange);
    exchange->stage = STAGE_HANDLING;
    exchange->received_at = clock_now();
    exchange->route->handle(exchange);
    if (exchange->stage == STAGE_ANSWERED)
        return response_send(exchange);
    exchange->suspended = true;
    MHD_suspend_connection(exchange->connection);
    watch_clients(exchange->http);
    return MHD_YES;
}

static Exchange *open_exchange(Http *http, struct MHD_Connection *connection, const char *method,
                               const char *path) {
    Exchange *exchange = malloc(sizeof *exchange);
    if (!exchange)
        return NULL;
    *exchange = (Exchange){.context = http->options.context,
                           .http = http,
                           .connection = connection,
                           .method = method,
                           .path = path,
                           .holds_drain = !http->draining,
                           .started_at = clock_now()};
    choose_request_id(exchange);
    http->drain_holds += exchange->holds_drain;
    LIST_INSERT_HEAD(&http->exchanges, exchange, link);
    return exchange;
}

enum MHD_Result intake_on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *bytes, size_t *size, void **slot) {
    (void)version;
    Exchange *exchange = *slot;
    if (!exchange) {
        *slot = exchange = open_exchange(context, connection, method, path);
        return exchange ? on_headers(exchange) : MHD_NO;
    }
    if (exchange->stage == STAGE_ANSWERED)
        return response_send(exchange);
    if (exchange->stage != STAGE_RECEIVING)
        return MHD_NO; // it was interrupted
    if (*size == 0)
        return on_body_end(exchange);
    on_body(exchange, bytes, *size);
    *size = 0;
    return MHD_YES;
}

void intake_on_completed(void *context, struct MHD_Connection *connection, void **slot,
                         enum MHD_RequestTerminationCode reason) {
    (void)connection, (void)reason;
    Http *http = context;
    Exchange *exchange = *slot;
    if (!exchange)
        return;
    *slot = NULL;
    if (exchange->stage != STAGE_SENDING)
        response_record_unsent(exchange);
    if (exchange->release)
        exchange->release(exchange->state);
    buffer_clear(&exchange->body);
    buffer_clear(&exchange->reply);
    http->drain_holds -= exchange->holds_drain;
    LIST_REMOVE(exchange, link);
    free(exchange);
    if (LIST_EMPTY(&http->exchanges))
        watch_for_quiet(http);
}
