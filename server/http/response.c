// Turns an answered exchange into an HTTP response, a count in the metrics and a line in the log.
#include "compute/base/clock.h"
#include "proto/v1/reply.h"
#include "server/http/internal.h"
#include "server/http/router.h"

static const unsigned STATUSES[ERROR_CODE_COUNT] = {
    [ERROR_NONE] = 200,
    [ERROR_BAD_REQUEST] = 400,
    [ERROR_INVALID_JSON] = 400,
    [ERROR_UNKNOWN_FIELD] = 400,
    [ERROR_MISSING_FIELD] = 400,
    [ERROR_INVALID_VALUE] = 400,
    [ERROR_INVALID_DATA] = 400,
    [ERROR_SHAPE_MISMATCH] = 400,
    [ERROR_DEVICE_UNAVAILABLE] = 400,
    [ERROR_UNAUTHORIZED] = 401,
    [ERROR_FOREIGN_ORIGIN] = 403,
    [ERROR_READ_ONLY] = 403,
    [ERROR_NOT_FOUND] = 404,
    [ERROR_METHOD_NOT_ALLOWED] = 405,
    [ERROR_NOT_ACCEPTABLE] = 406,
    [ERROR_UPLOAD_TIMEOUT] = 408,
    [ERROR_IN_USE] = 409,
    [ERROR_PRECONDITION_FAILED] = 412,
    [ERROR_TOO_LARGE] = 413,
    [ERROR_INTERNAL] = 500,
    [ERROR_QUEUE_FULL] = 503,
    [ERROR_LOADING] = 503,
    [ERROR_DAMAGED] = 503,
    [ERROR_STOPPING] = 503,
    [ERROR_OUT_OF_MEMORY] = 503,
    [ERROR_DEADLINE_EXCEEDED] = 504,
    [ERROR_NO_ROOM] = 507,
};

// Never sent. It is the number that nginx made customary.
enum { STATUS_CLIENT_LEFT = 499 };

static const char JSON_TYPE[] = "application/json", CHALLENGE[] = "Bearer realm=\"gemmd\"";

static void record(const Exchange *exchange, unsigned status, ErrorCode code, uint64_t now) {
    const HttpOptions *options = &exchange->http->options;
    uint64_t duration = now - exchange->started_at;
    const char *route = exchange->route ? exchange->route->pattern : "unmatched";
    metrics_count_request(options->metrics, route, status, code, as_seconds(duration));
    if (code == ERROR_INTERNAL)
        LOG(options->log, LOG_ERROR, "failed", {"id", .text = exchange->request_id},
            {"error", .text = exchange->error.message});
    if (!options->config->access_log)
        return;
    // The library may already have reused the memory of an unsent request's path.
    bool sent = exchange->progress == EXCHANGE_SENDING;
    LOG(options->log, LOG_INFO, "request", {"id", .text = exchange->request_id},
        {"method", .text = sent              ? exchange->method
                           : exchange->route ? exchange->route->method
                                             : ""},
        {"path", .text = sent ? exchange->path : route}, {"status", .number = status},
        {"bytes_in", .number = (double)exchange->received},
        {"bytes_out", .number = sent ? (double)exchange->reply.size : 0},
        {"duration_us", .number = as_microseconds(duration)},
        {code                  ? "code"
         : *exchange->revision ? "revision"
                               : NULL,
         .text = code ? error_code_name(code) : exchange->revision});
}

void response_record_unsent(const Exchange *exchange) {
    record(exchange, STATUS_CLIENT_LEFT, ERROR_NONE, clock_now());
}

static WriteError *error_writer(const Exchange *exchange) {
    if (exchange->write_error)
        return exchange->write_error;
    const Route *route = exchange->route;
    return route && route->write_error ? route->write_error : reply_write_error;
}

// Settles the reply's bytes, and returns its status.
static unsigned conclude(Exchange *exchange) {
    ErrorCode code = exchange->error.code;
    if (code) {
        buffer_clear(&exchange->reply);
        error_writer(exchange)(&exchange->reply, &exchange->error);
        exchange->content_type = NULL;
    }
    buffer_clear(&exchange->body);
    exchange->progress = EXCHANGE_SENDING;
    exchange->answered_at = clock_now();
    record(exchange, STATUSES[code], code, exchange->answered_at);
    return STATUSES[code];
}

typedef void AddHeader(void *target, const char *name, const char *value);

static inline void list_headers(const Exchange *exchange, unsigned status, bool is_last,
                                AddHeader *add, void *target) {
    add(target, "Content-Type", exchange->content_type ? exchange->content_type : JSON_TYPE);
    add(target, "X-Request-Id", exchange->request_id);
    for (size_t i = 0; i < MAX_EXTRA_HEADERS && exchange->headers[i].name; i++)
        add(target, exchange->headers[i].name, exchange->headers[i].value);
    if (status == MHD_HTTP_OK && *exchange->revision) {
        char tag[REVISION_SIZE + 2] = "\"";
        stpcpy(stpcpy(tag + 1, exchange->revision), "\"");
        add(target, "ETag", tag);
    }
    // Errors quote the client, and a GET can be embedded in a page. Jobs are spared the cost.
    if (status != MHD_HTTP_OK || *exchange->route->method == 'G')
        add(target, "X-Content-Type-Options", "nosniff");
    if (status == MHD_HTTP_UNAUTHORIZED)
        add(target, "WWW-Authenticate", CHALLENGE);
    if (status == MHD_HTTP_SERVICE_UNAVAILABLE)
        add(target, "Retry-After", "1");
    if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
        add(target, "Allow", router_methods(exchange->http->options.routes, exchange->path).text);
    if (exchange->http->draining || is_last)
        add(target, "Connection", "close");
}

static void add_to_response(void *response, const char *name, const char *value) {
    MHD_add_response_header(response, name, value);
}

static void add_to_text(void *text, const char *name, const char *value) {
    buffer_printf(text, "%s: %s\r\n", name, value);
}

enum MHD_Result response_send(Exchange *exchange) {
    if (exchange->client_left)
        return MHD_NO;
    unsigned status = conclude(exchange);
    struct MHD_Response *response = MHD_create_response_from_buffer(
        exchange->reply.size, exchange->reply.bytes, MHD_RESPMEM_PERSISTENT);
    if (!response)
        return MHD_NO;
    list_headers(exchange, status, false, add_to_response, response);
    enum MHD_Result result = MHD_queue_response(exchange->connection->handle, status, response);
    MHD_destroy_response(response);
    watch_transfers(exchange->http);
    return result;
}

// The library cannot answer in the middle of a body, so this writes the response itself.
void response_interrupt(Exchange *exchange) {
    unsigned status = conclude(exchange);
    Buffer message = {0};
    buffer_printf(&message, "HTTP/1.1 %u %s\r\nContent-Length: %zu\r\n", status,
                  MHD_get_reason_phrase_for(status), exchange->reply.size);
    list_headers(exchange, status, true, add_to_text, &message);
    buffer_append_text(&message, "\r\n");
    buffer_append(&message, exchange->reply.bytes, exchange->reply.size);
    connection_send_last(exchange->connection, &message);
    buffer_clear(&message);
}
