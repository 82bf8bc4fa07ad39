// The routes that show and delete stored tensors.
#include <string.h>

#include "compute/base/memory.h"
#include "proto/accept.h"
#include "proto/files/npy.h"
#include "proto/v1/reply.h"
#include "server/routes/payload.h"
#include "server/routes/routes.h"
#include "server/routes/tensors_listing.h"
#include "server/service.h"

static void release_tensor(void *tensor) {
    tensor_release(tensor);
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
    payload_explain_shortage(exchange, exchange->state, 0);
}

static void write_as_npy(Exchange *exchange) {
    exchange->content_type = NPY_MEDIA_TYPE;
    npy_write(&exchange->reply, exchange->state);
    if (exchange->reply.failed)
        error_set_out_of_memory(&exchange->error);
}

static bool negotiate(Exchange *exchange, const Tensor *tensor, Encoding *encoding) {
    Acceptance acceptance = accept_weigh(exchange_header(exchange, "Accept"), NPY_MEDIA_TYPE);
    if (!acceptance.prefers_other)
        return true;
    if (npy_kind(tensor->dtype) && !tensor_is_quantised(tensor))
        *encoding = ENCODING_NPY;
    return *encoding == ENCODING_NPY || acceptance.takes_json ||
           fail(&exchange->error, ERROR_NOT_ACCEPTABLE, "Accept",
                "a .npy file cannot hold this %s%s tensor; accept application/json too",
                tensor_is_quantised(tensor) ? "quantised " : "", dtype_name(tensor->dtype));
}

// `name` is NULL for the whole store.
static void write_listing(Exchange *exchange, const char *name) {
    const Service *service = exchange->context;
    Listing listing = {.out = &exchange->reply, .name = name};
    if (store_each(service->store, name, listing_add, &listing) == 0 && name)
        store_report_unknown(name, &exchange->error);
    listing_end(&listing);
}

void get_tensor(Exchange *exchange) {
    const Service *service = exchange->context;
    Encoding encoding;
    if (!read_encoding(exchange, &encoding)) {
        exchange_answer(exchange);
        return;
    }
    Tensor *tensor = exchange->state = store_find(service->store, exchange->name);
    exchange->release = release_tensor;
    if (!tensor)
        write_listing(exchange, exchange->name);
    if (tensor && negotiate(exchange, tensor, &encoding))
        exchange_run(exchange, payload_is_heavy_to_write(tensor, encoding),
                     encoding == ENCODING_NPY    ? write_as_npy
                     : encoding == ENCODING_JSON ? write_as_numbers
                                                 : write_as_base64,
                     exchange_answer);
    else
        exchange_answer(exchange);
}

static void remove_from_store(Exchange *exchange) {
    const Service *service = exchange->context;
    if (!store_remove(service->store, exchange->name, &exchange->error))
        return;
    budget_drop_spares();
    buffer_append_text(&exchange->reply, "{\"deleted\":");
    buffer_append_json_string(&exchange->reply, exchange->name);
    buffer_append_text(&exchange->reply, "}\n");
    LOG(service->log, LOG_INFO, "deleted", {"name", .text = exchange->name});
}

// Off the loop, as unmapping gigabytes takes a while.
void delete_tensor(Exchange *exchange) {
    Service *service = exchange->context;
    if (exchange_check_query(exchange, NULL, &exchange->error))
        chores_run(&service->chores, exchange, remove_from_store, exchange_answer);
    else
        exchange_answer(exchange);
}

void list_tensors(Exchange *exchange) {
    if (exchange_check_query(exchange, NULL, &exchange->error))
        write_listing(exchange, NULL);
    exchange_answer(exchange);
}
