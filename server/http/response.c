// Turns an answered exchange into an HTTP response.
#include "proto/v1/reply.h"
#include "server/http/internal.h"
#include "server/http/router.h"

static const char JSON_TYPE[] = "application/json", CHALLENGE[] = "Bearer realm=\"gemmd\"";

static WriteError *error_writer(const Exchange *exchange) {
    if (exchange->write_error)
        return exchange->write_error;
    const Route *route = exchange->route;
    return route && route->write_error ? route->write_error : reply_write_error;
}

// Settles the reply's bytes, and returns its status.
static unsigned conclude(Exchange *exchange) {
    if (exchange->error.code) {
        buffer_clear(&exchange->reply);
        error_writer(exchange)(&exchange->reply, &exchange->error);
        exchange->content_type = NULL;
    }
    return passage_conclude(exchange);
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
        add(target, "Allow",
            router_methods(exchange->desk->front->options.routes, exchange->path).text);
    if (exchange->desk->front->draining || is_last)
        add(target, "Connection", "close");
}

static void add_to_response(void *response, const char *name, const char *value) {
    MHD_add_response_header(response, name, value);
}

static void add_to_text(void *text, const char *name, const char *value) {
    buffer_printf(text, "%s: %s\r\n", name, value);
}

enum MHD_Result response_send(Request *request) {
    Exchange *exchange = &request->exchange;
    if (exchange->client_left)
        return MHD_NO;
    unsigned status = conclude(exchange);
    struct MHD_Response *response = MHD_create_response_from_buffer(
        exchange->reply.size, exchange->reply.bytes, MHD_RESPMEM_PERSISTENT);
    if (!response)
        return MHD_NO;
    list_headers(exchange, status, false, add_to_response, response);
    enum MHD_Result result = MHD_queue_response(request->connection->handle, status, response);
    MHD_destroy_response(response);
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
    connection_send_last(((Request *)exchange)->connection, &message);
    buffer_clear(&message);
}
