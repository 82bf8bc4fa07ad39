// The routes that show and delete stored tensors.
#include <stdlib.h>
#include <string.h>

#include "proto/accept.h"
#include "proto/files/npy.h"
#include "proto/v1/reply.h"
#include "server/routes/changes.h"
#include "server/routes/listing.h"
#include "server/routes/payload.h"
#include "server/routes/routes.h"
#include "server/service.h"

typedef struct {
    Tensor *tensor;
    Encoding encoding;
    Mappings mappings;
} Download;

static void release_download(void *state) {
    Download *download = state;
    tensor_release(download->tensor);
    mappings_clear(&download->mappings);
    free(download);
}

static bool read_encoding(Exchange *exchange, Encoding *encoding) {
    const char *text = exchange_parameter(exchange, "encoding");
    *encoding = text && strcmp(text, "json") == 0 ? ENCODING_JSON : ENCODING_BASE64;
    if (text && *encoding != ENCODING_JSON && strcmp(text, "base64") != 0)
        return fail(&exchange->error, ERROR_INVALID_VALUE, "encoding",
                    "encoding is \"%.40s\", but must be base64 or json", text);
    return exchange_check_query(exchange, "encoding", &exchange->error);
}

static void write_tensor(Exchange *exchange) {
    const Download *download = exchange->state;
    Tensor *tensor = download->tensor;
    Error *error = &exchange->error;
    if (download->encoding == ENCODING_NPY) {
        exchange->content_type = NPY_MEDIA_TYPE;
        npy_write(&exchange->reply, tensor);
        if (exchange->reply.failed)
            error_set_out_of_memory(error);
    } else if (download->encoding == ENCODING_JSON) {
        reply_write_tensor(&exchange->reply, tensor, ENCODING_JSON, payload_max_reply(exchange),
                           error);
        payload_explain_shortage(exchange, tensor, tensor, 0);
    } else {
        // What is stored can always be read back as base64, whatever --max-result is.
        reply_write_tensor(&exchange->reply, tensor, ENCODING_BASE64, SIZE_MAX, error);
    }
    mappings_check(&download->mappings, error);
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

static void serve_tensor(Exchange *exchange, const Bundle *bundle, const BundleMember *member,
                         Encoding encoding) {
    changes_set_revision(exchange, member->digest.revision);
    Download *download = NULL;
    if (negotiate(exchange, member->tensor, &encoding) && !(download = malloc(sizeof *download)))
        error_set_out_of_memory(&exchange->error);
    if (!download) {
        exchange_answer(exchange);
        return;
    }
    *download = (Download){tensor_retain(member->tensor), .encoding = encoding};
    mappings_add_all(&download->mappings, &bundle->mappings);
    exchange->state = download;
    exchange->release = release_download;
    double cost =
        payload_cost_to_write(member->tensor, encoding) + mappings_cost(&download->mappings);
    exchange_work(exchange, (Effort){.cost = cost}, write_tensor, exchange_answer);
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
        serve_tensor(exchange, holding->bundle, member, encoding);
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
