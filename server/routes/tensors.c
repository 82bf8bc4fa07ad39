// The routes that show and delete stored tensors.
#include <string.h>

#include "proto/accept.h"
#include "proto/files/npy.h"
#include "proto/v1/reply.h"
#include "server/routes/changes.h"
#include "server/routes/listing.h"
#include "server/routes/payload.h"
#include "server/routes/routes.h"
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
    payload_explain_shortage(exchange, exchange->state, exchange->state, 0);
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

static void serve_tensor(Exchange *exchange, const BundleMember *member, Encoding encoding) {
    Tensor *tensor = exchange->state = tensor_retain(member->tensor);
    exchange->release = release_tensor;
    changes_set_revision(exchange, member->digest.revision);
    if (negotiate(exchange, tensor, &encoding))
        exchange_work(exchange, (Effort){.cost = payload_cost_to_write(tensor, encoding)},
                      encoding == ENCODING_NPY    ? write_as_npy
                      : encoding == ENCODING_JSON ? write_as_numbers
                                                  : write_as_base64,
                      exchange_answer);
    else
        exchange_answer(exchange);
}

static void release_bundle(void *bundle) {
    bundle_release(bundle);
}

static void write_members(Exchange *exchange) {
    listing_write_bundle(&exchange->reply, exchange->state);
}

static void serve_members(Exchange *exchange, Bundle *bundle) {
    exchange->state = bundle_retain(bundle);
    exchange->release = release_bundle;
    changes_set_revision(exchange, bundle->revision);
    exchange_work(exchange, (Effort){.cost = LISTING_COST * (double)bundle->count}, write_members,
                  exchange_answer);
}

void get_tensor(Exchange *exchange) {
    const Service *service = exchange->context;
    Snapshot *now = store_snapshot(service->store);
    Encoding encoding;
    const Holding *holding =
        read_encoding(exchange, &encoding)
            ? snapshot_require(now, TENSOR_NAMES, exchange->name, "name", &exchange->error)
            : NULL;
    const BundleMember *member = holding ? bundle_find(holding->bundle, exchange->name) : NULL;
    if (member)
        serve_tensor(exchange, member, encoding);
    else if (holding)
        serve_members(exchange, holding->bundle);
    else
        exchange_answer(exchange);
    snapshot_release(now);
}

void delete_tensor(Exchange *exchange) {
    changes_serve_delete(exchange, TENSOR_NAMES);
}

static void write_list(Exchange *exchange) {
    const Service *service = exchange->context;
    Snapshot *now = store_snapshot(service->store);
    listing_write_all(&exchange->reply, now, TENSOR_NAMES);
    snapshot_release(now);
}

void list_tensors(Exchange *exchange) {
    const Service *service = exchange->context;
    Effort effort = {.cost = LISTING_COST * (double)store_usage(service->store).tensors};
    if (exchange_check_query(exchange, NULL, &exchange->error))
        exchange_work(exchange, effort, write_list, exchange_answer);
    else
        exchange_answer(exchange);
}
