// The routes under /v1/tensors.
#include <string.h>

#include "proto/reply.h"
#include "server/routes/payload.h"
#include "server/routes/routes.h"
#include "server/service.h"

static void release_tensor(void *tensor) {
    tensor_release(tensor);
}

static bool fail_unknown(Exchange *exchange) {
    return fail(&exchange->error, ERROR_NOT_FOUND, "name",
                "no tensor is stored as \"%.140s\"; GET /v1/tensors lists those that are",
                exchange->name);
}

static void read_and_store(Exchange *exchange) {
    const Service *service = exchange->context;
    Catalog catalog = payload_catalog(exchange);
    Tensor *tensor = request_read_tensor(payload_body(exchange), &catalog, &exchange->error);
    buffer_clear(&exchange->body);
    if (tensor && store_put(service->store, exchange->name, tensor, &exchange->error)) {
        reply_write_tensor_summary(&exchange->reply, exchange->name, tensor);
        LOG(service->log, LOG_INFO, "stored", {"name", .text = exchange->name},
            {"dtype", .text = dtype_name(tensor->dtype)},
            {"shape", .text = shape_text(&tensor->shape).text});
    }
    tensor_release(tensor);
}

// Always off the loop: a short body may copy a large tensor by reference, or replace one.
void put_tensor(Exchange *exchange) {
    if (exchange_check_query(exchange, NULL, &exchange->error) &&
        store_check_name(exchange->name, &exchange->error))
        exchange_run(exchange, true, read_and_store, exchange_answer);
    else
        exchange_answer(exchange);
}

static bool read_encoding(Exchange *exchange, Encoding *encoding) {
    const char *text = exchange_parameter(exchange, "encoding");
    *encoding = text && strcmp(text, "json") == 0 ? ENCODING_JSON : ENCODING_BASE64;
    if (text && *encoding != ENCODING_JSON && strcmp(text, "base64") != 0)
        return fail(&exchange->error, ERROR_INVALID_VALUE, "encoding",
                    "encoding is \"%.40s\", but must be base64 or json", text);
    return exchange_check_query(exchange, "encoding", &exchange->error);
}

// What is stored can always be read back as base64, whatever --max-result is.
static void write_as_base64(Exchange *exchange) {
    reply_write_tensor(&exchange->reply, exchange->state, ENCODING_BASE64, SIZE_MAX,
                       &exchange->error);
}

static void write_as_numbers(Exchange *exchange) {
    reply_write_tensor(&exchange->reply, exchange->state, ENCODING_JSON,
                       payload_max_reply(exchange), &exchange->error);
}

static bool hold_tensor(Exchange *exchange) {
    const Service *service = exchange->context;
    exchange->state = store_find(service->store, exchange->name);
    exchange->release = release_tensor;
    return exchange->state || fail_unknown(exchange);
}

void get_tensor(Exchange *exchange) {
    Encoding encoding;
    if (read_encoding(exchange, &encoding) && hold_tensor(exchange))
        exchange_run(exchange, payload_is_heavy_to_write(exchange->state, encoding),
                     encoding == ENCODING_JSON ? write_as_numbers : write_as_base64,
                     exchange_answer);
    else
        exchange_answer(exchange);
}

static void remove_from_store(Exchange *exchange) {
    const Service *service = exchange->context;
    if (!store_remove(service->store, exchange->name, &exchange->error))
        return;
    buffer_append_text(&exchange->reply, "{\"deleted\":");
    buffer_append_json_string(&exchange->reply, exchange->name);
    buffer_append_text(&exchange->reply, "}");
    LOG(service->log, LOG_INFO, "deleted", {"name", .text = exchange->name});
}

// Off the loop, as unmapping gigabytes takes a while.
void delete_tensor(Exchange *exchange) {
    if (exchange_check_query(exchange, NULL, &exchange->error))
        exchange_run(exchange, true, remove_from_store, exchange_answer);
    else
        exchange_answer(exchange);
}

typedef struct {
    Buffer *out;
    size_t count;
} Listing;

static void list_one(void *context, const char *name, const Tensor *tensor) {
    Listing *listing = context;
    if (listing->count++ > 0)
        buffer_append_text(listing->out, ",");
    reply_write_tensor_summary(listing->out, name, tensor);
}

void list_tensors(Exchange *exchange) {
    const Service *service = exchange->context;
    if (exchange_check_query(exchange, NULL, &exchange->error)) {
        buffer_append_text(&exchange->reply, "{\"tensors\":[");
        store_each(service->store, list_one, &(Listing){&exchange->reply, 0});
        buffer_append_text(&exchange->reply, "]}");
    }
    exchange_answer(exchange);
}
