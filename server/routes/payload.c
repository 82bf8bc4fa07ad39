// Connects the readers and writers of proto/ to an exchange.
#include "server/routes/payload.h"

#include "compute/base/checked.h"
#include "compute/base/memory.h"
#include "compute/base/pace.h"
#include "compute/tensor/number.h"
#include "proto/text/decimal.h"
#include "server/service.h"

// What one core gets through in LIGHT_COST. A compressed body can inflate a thousandfold.
static const double LIGHT_BODY_BYTES = 32 << 10, LIGHT_COMPRESSED_BYTES = 256;
static const double LIGHT_DATA_BYTES = 128 << 10, LIGHT_NUMBERS = 1024;

// Room for what surrounds the data in a reply.
enum { ENVELOPE_BYTES = 4096 };

Body payload_body(const Exchange *exchange) {
    return (Body){.bytes = exchange->body.bytes, .size = exchange->body.size};
}

PayloadHeaders payload_headers(const Exchange *exchange) {
    if (exchange->is_protobuf)
        return (PayloadHeaders){0};
    return (PayloadHeaders){exchange_header(exchange, JSON_LENGTH_HEADER),
                            exchange_header(exchange, "Accept"),
                            exchange_header(exchange, "Accept-Encoding")};
}

static void retain_body(void *tensor) {
    tensor_retain(tensor);
}

static void release_body(void *tensor) {
    tensor_release(tensor);
}

bool payload_open(Exchange *exchange, const PayloadHeaders *headers, Body *body, Error *error) {
    const Service *service = exchange->context;
    *body = (Body){0};
    budget_begin_request(exchange->body.capacity);
    if (!compression_inflate(&exchange->body, exchange->coding, service->config->max_body, error))
        return false;
    Buffer whole = exchange->body;
    Source source = {whole.bytes, whole.size, retain_body, release_body, NULL};
    if (!binary_split(&source, headers->json_length, body, error))
        return false;
    if (!body->tail.bytes)
        return true;
    // A tensor of bytes counts the references.
    exchange->body = (Buffer){0};
    body->tail.owner = tensor_wrap(DTYPE_UINT8, &(Shape){1, {whole.size}}, whole.bytes, memory_free,
                                   whole.bytes, error);
    return body->tail.owner;
}

void payload_close(Body *body) {
    budget_end_request();
    tensor_release(body->tail.owner);
    *body = (Body){0};
}

double payload_cost_to_parse(size_t bytes) {
    return LIGHT_COST * (double)bytes / LIGHT_BODY_BYTES;
}

double payload_cost_to_read(const Exchange *exchange) {
    size_t size = exchange->body.size;
    return exchange->coding ? LIGHT_COST * (double)size / LIGHT_COMPRESSED_BYTES
                            : payload_cost_to_parse(size);
}

double payload_cost_to_write(const Tensor *tensor, Encoding encoding) {
    if (encoding != ENCODING_JSON)
        return LIGHT_COST * (double)tensor_whole_bytes(tensor) / LIGHT_DATA_BYTES;
    // An empty tensor may still have many pairs of brackets.
    size_t items = 1;
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        items = size_mul(items, size_max(tensor->shape.dims[axis], 1));
    return LIGHT_COST * (double)items / LIGHT_NUMBERS;
}

// The length of numbers is known only by writing them, so this writes them to nowhere.
void payload_explain_shortage(Exchange *exchange, const Tensor *tensor, const Tensor *source,
                              size_t held) {
    if (exchange->error.code != ERROR_OUT_OF_MEMORY)
        return;
    buffer_clear(&exchange->reply);
    const Service *service = exchange->context;
    if (source && source->stored && !service->config->data_dir)
        held += tensor_whole_bytes(source);
    size_t count = shape_count(&tensor->shape), needed = held;
    for (size_t i = 0; i < count && needed <= budget_limit() && pace_at(i); i++) {
        char text[DECIMAL_SIZE];
        uint64_t code = code_load(tensor->dtype, tensor->data, i);
        needed += decimal_write(text, tensor->dtype, code) - text + 1;
    }
    if (!budget_check_possible(needed))
        error_set_out_of_memory(&exchange->error);
}

// Twice --max-result: base64 of an admitted result always fits, while numbers stay bounded.
size_t payload_max_reply(const Exchange *exchange) {
    const Service *service = exchange->context;
    return size_add(size_mul(service->config->max_result, 2), ENVELOPE_BYTES);
}
