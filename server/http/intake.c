// Takes a request from its headers, through its body, to its handler, and frees it at the end.
//
// A refusal normally waits for the end of the body: an earlier one ends keep-alive, and reaches
// clients that are still sending as a broken pipe.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "compute/base/checked.h"
#include "compute/base/clock.h"
#include "server/http/internal.h"
#include "server/http/router.h"

// How far past --max-body a refused body is still read, for the sake of a clean answer.
enum { DISCARD_MARGIN = 256 << 20 };

bool exchange_check_body_size(const Exchange *exchange, size_t size, Error *error) {
    size_t limit = exchange->http->options.config->max_body;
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

// A proxy might see another end to such a body than we do.
static bool check_framing(const RequestHeaders *headers, Error *error) {
    const char *encoding = headers->values[HEADER_TRANSFER_ENCODING];
    if (headers->two_lengths)
        return fail(error, ERROR_BAD_REQUEST, "Content-Length",
                    "the body's length is given twice; send one Content-Length or one "
                    "Transfer-Encoding header");
    if (encoding && strcasecmp(encoding, "chunked") != 0)
        return fail(error, ERROR_BAD_REQUEST, "Transfer-Encoding",
                    "Transfer-Encoding is \"%.40s\", but can only be chunked", encoding);
    return true;
}

static bool check_serving(const Http *http, Error *error) {
    if (http->draining)
        return fail(error, ERROR_STOPPING, NULL, "the server is stopping; try again");
    return !http->loading ||
           fail(error, ERROR_LOADING, NULL,
                "the server is loading its models or its data directory; try again");
}

static bool find_route(Exchange *exchange, Error *error) {
    const Http *http = exchange->http;
    const Route *routes = http->options.routes;
    exchange->route = router_find(routes, exchange->method, exchange->path, exchange->name);
    if (!guard_admit(&http->guard, exchange->route, &exchange->given, error))
        return false;
    if (exchange->route)
        return exchange->route->while_stopping || check_serving(http, error);
    router_report_miss(routes, exchange->method, exchange->path, error);
    return false;
}

static void choose_request_id(Exchange *exchange) {
    const char *given = exchange->given.values[HEADER_REQUEST_ID];
    char *id = exchange->request_id;
    if (given && *given) {
        for (size_t i = 0; given[i] && i < REQUEST_ID_SIZE - 1; i++)
            *id++ = (char)(isprint((unsigned char)given[i]) ? given[i] : '_');
    } else {
        uint64_t number = exchange->http->next_request_id++;
        for (int shift = 60; shift >= 0; shift -= 4)
            *id++ = "0123456789abcdef"[number >> shift & 15];
    }
    *id = '\0';
}

static bool worth_discarding(const Exchange *exchange, size_t bytes) {
    return bytes <= size_add(exchange->http->options.config->max_body, DISCARD_MARGIN);
}

static enum MHD_Result on_headers(Exchange *exchange) {
    Error *error = &exchange->error;
    const char *const *given = exchange->given.values;
    if (!check_framing(&exchange->given, error))
        return response_send(exchange);

    const char *length = given[HEADER_CONTENT_LENGTH];
    size_t announced = length ? strtoull(length, NULL, 10) : 0;
    if (find_route(exchange, error) && exchange->route->intake)
        exchange->route->intake->begin(exchange, announced, error);
    // A client that expects "100 Continue" has not started to send.
    if (error->code && (given[HEADER_EXPECT] || !worth_discarding(exchange, announced)))
        return response_send(exchange);
    if (announced > 0 || given[HEADER_TRANSFER_ENCODING])
        watch_transfers(exchange->http);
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
        exchange_check_body_size(exchange, exchange->discarded, &exchange->error);
    response_interrupt(exchange);
}

static enum MHD_Result on_body_end(Exchange *exchange) {
    if (exchange->error.code)
        return response_send(exchange);
    exchange->progress = EXCHANGE_HANDLING;
    exchange->received_at = clock_now();
    exchange->route->handle(exchange);
    if (exchange->progress == EXCHANGE_ANSWERED)
        return response_send(exchange);
    exchange->suspended = true;
    MHD_suspend_connection(exchange->connection->handle);
    return MHD_YES;
}

static Exchange *open_exchange(Http *http, struct MHD_Connection *handle, const char *method,
                               const char *path) {
    Connection *connection =
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    // One that no longer waits has been hung up on, and could not be answered.
    Exchange *exchange = connection && connection->waiting ? malloc(sizeof *exchange) : NULL;
    if (!exchange)
        return NULL;
    connection_stop_waiting(connection);
    memset(exchange, 0, offsetof(Exchange, error));
    exchange->error.code = ERROR_NONE;
    *exchange->error.field = *exchange->error.message = *exchange->name = '\0';
    exchange->context = http->options.context;
    exchange->http = http;
    exchange->connection = connection;
    connection->exchange = exchange;
    exchange->method = method;
    exchange->path = router_path(path);
    exchange->holds_drain = !http->draining;
    exchange->started_at = clock_now();
    headers_gather(&exchange->given, handle);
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
    if (exchange->progress == EXCHANGE_ANSWERED)
        return response_send(exchange);
    if (exchange->progress != EXCHANGE_RECEIVING)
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
    if (exchange->progress != EXCHANGE_SENDING)
        response_record_unsent(exchange);
    if (exchange->release)
        exchange->release(exchange->state);
    buffer_clear(&exchange->body);
    buffer_clear(&exchange->reply);
    http->drain_holds -= exchange->holds_drain;
    LIST_REMOVE(exchange, link);
    exchange->connection->exchange = NULL;
    connection_await_request(exchange->connection);
    free(exchange);
    if (LIST_EMPTY(&http->exchanges))
        watch_for_quiet(http);
}
