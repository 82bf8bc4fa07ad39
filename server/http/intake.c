// Takes a request from its headers, through its body, to its handler, and frees it at the end.
//
// A refusal normally waits for the end of the body: an earlier one ends keep-alive, and reaches
// clients that are still sending as a broken pipe.
#include <stdlib.h>
#include <string.h>

#include "compute/base/checked.h"
#include "compute/base/clock.h"
#include "server/http/internal.h"
#include "server/http/router.h"

// How far past --max-body a refused body is still read, for the sake of a clean answer.
enum { DISCARD_MARGIN = 256 << 20 };

// A proxy might see another end to such a body than we do.
static bool check_framing(const RequestHeaders *headers, Error *error) {
    const char *encoding = headers->values[HEADER_TRANSFER_ENCODING];
    if (headers->two_lengths || (encoding && headers->values[HEADER_CONTENT_LENGTH]))
        return fail(error, ERROR_BAD_REQUEST, "Content-Length",
                    "the body's length is given twice; send one Content-Length or one "
                    "Transfer-Encoding header");
    if (encoding && strcasecmp(encoding, "chunked") != 0)
        return fail(error, ERROR_BAD_REQUEST, "Transfer-Encoding",
                    "Transfer-Encoding is \"%.40s\", but can only be chunked", encoding);
    return true;
}

static bool find_route(Exchange *exchange) {
    const Route *routes = exchange->desk->front->options.routes;
    exchange->route = router_find(routes, exchange->method, exchange->path, exchange->name);
    if (exchange->route)
        exchange->label = exchange->route->pattern;
    if (!passage_admit(exchange))
        return false;
    if (!exchange->route)
        router_report_miss(routes, exchange->method, exchange->path, &exchange->error);
    return exchange->route;
}

static bool worth_discarding(const Request *request, size_t bytes) {
    return bytes <= size_add(request->connection->http->config->max_body, DISCARD_MARGIN);
}

static enum MHD_Result on_headers(Request *request) {
    Exchange *exchange = &request->exchange;
    Error *error = &exchange->error;
    const char *const *given = exchange->given.values;
    if (!check_framing(&exchange->given, error)) {
        passage_admit(exchange); // for its id
        return response_send(request);
    }
    const char *length = given[HEADER_CONTENT_LENGTH];
    size_t announced = length ? strtoull(length, NULL, 10) : 0;
    if (find_route(exchange) && exchange->route->intake)
        exchange->route->intake->begin(exchange, announced, error);
    // A client that expects "100 Continue" has not started to send.
    if (error->code && (given[HEADER_EXPECT] || !worth_discarding(request, announced)))
        return response_send(request);
    if (announced > 0 || given[HEADER_TRANSFER_ENCODING])
        passage_watch(exchange);
    return MHD_YES;
}

static void on_body(Request *request, const char *bytes, size_t size) {
    Exchange *exchange = &request->exchange;
    exchange->received += size;
    const Intake *intake = exchange->error.code ? NULL : exchange->route->intake;
    if (intake && intake->take(exchange, bytes, size, &exchange->error))
        return;
    buffer_clear(&exchange->body);
    request->discarded += size;
    if (worth_discarding(request, request->discarded))
        return;
    if (!exchange->error.code)
        exchange_check_body_size(exchange, request->discarded, &exchange->error);
    response_interrupt(exchange);
}

static enum MHD_Result on_body_end(Request *request) {
    Exchange *exchange = &request->exchange;
    if (exchange->error.code)
        return response_send(request);
    exchange->progress = EXCHANGE_HANDLING;
    exchange->received_at = clock_now();
    exchange->route->handle(exchange);
    if (exchange->progress == EXCHANGE_ANSWERED)
        return response_send(request);
    request->suspended = true;
    MHD_suspend_connection(request->connection->handle);
    return MHD_YES;
}

static enum MHD_Result note_header(void *headers, enum MHD_ValueKind kind, const char *name,
                                   size_t size, const char *value, size_t value_size) {
    (void)kind, (void)value_size;
    headers_note(headers, name, size, value);
    return MHD_YES;
}

static Request *open_request(struct MHD_Connection *handle, const char *method, const char *path) {
    Connection *connection =
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    // One that no longer waits has been hung up on, and could not be answered.
    Request *request = connection && connection->peer.waiting ? malloc(sizeof *request) : NULL;
    if (!request)
        return NULL;
    peer_stop_waiting(&connection->peer);
    connection->request = request;
    request->connection = connection;
    request->suspended = false;
    request->discarded = 0;
    Exchange *exchange = &request->exchange;
    passage_open(exchange, &HTTP_TRANSPORT, &connection->peer);
    exchange->method = method;
    exchange->path = router_path(path);
    MHD_get_connection_values_n(handle, MHD_HEADER_KIND, note_header, &exchange->given);
    return request;
}

enum MHD_Result intake_on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *bytes, size_t *size, void **slot) {
    (void)context, (void)version;
    Request *request = *slot;
    if (!request) {
        *slot = request = open_request(connection, method, path);
        return request ? on_headers(request) : MHD_NO;
    }
    if (request->exchange.progress == EXCHANGE_ANSWERED)
        return response_send(request);
    if (request->exchange.progress != EXCHANGE_RECEIVING)
        return MHD_NO; // it was interrupted
    if (*size == 0)
        return on_body_end(request);
    on_body(request, bytes, *size);
    *size = 0;
    return MHD_YES;
}

void intake_on_completed(void *context, struct MHD_Connection *connection, void **slot,
                         enum MHD_RequestTerminationCode reason) {
    (void)context, (void)connection, (void)reason;
    Request *request = *slot;
    if (!request)
        return;
    *slot = NULL;
    passage_close(&request->exchange);
    request->connection->request = NULL;
    peer_await_request(&request->connection->peer);
    free(request);
}
