// Every gRPC method, and the route that serves it. The route's row says which key it needs.
//
// Inference and loading read their own messages. The other routes need only a name, and their JSON
// is translated. Field numbers are those of the files in proto/grpc.
#include "compute/base/checked.h"
#include "proto/grpc/from_json.h"
#include "proto/grpc/reflection.h"
#include "proto/protobuf/write.h"
#include "server/grpc/internal.h"

#define INFERENCE_SERVICE "inference.GRPCInferenceService"

static Wire open_request(const Call *call, WireFault *fault) {
    const Buffer *body = &call->exchange.body;
    return wire_open(body->bytes, body->size, "the request", fault);
}

static void read_nothing(Call *call) {
    WireFault fault = {0};
    wire_count(open_request(call, &fault), 1);
    wire_check(&fault, &call->exchange.error);
}

// The name becomes what a path of HTTP would hold.
static void set_name(Exchange *exchange, WireBytes name, WireBytes version) {
    char *text = exchange->name;
    bool is_text = wire_copy_text(name, text, NAME_SIZE / 2);
    if (is_text && name.size > 0 && version.size > 0)
        is_text = wire_copy_text(version, stpcpy(text + name.size, "/versions/"), NAME_SIZE / 4);
    if (!is_text)
        error_set(&exchange->error, ERROR_INVALID_VALUE, "name",
                  "the model's name or version is too long, or holds a NUL");
}

static void read_name(Call *call) {
    enum { NAME = 1, VERSION, ID };
    WireFault fault = {0};
    Wire request = open_request(call, &fault);
    WireBytes texts[ID + 1] = {0};
    for (WireField field; wire_next(&request, &field);)
        if (field.number <= ID)
            texts[field.number] = wire_bytes(&field);
    if (call->stream->method->flow == STREAMING && texts[ID].size > 0)
        buffer_append_json_bytes(&call->id, texts[ID].bytes, texts[ID].size);
    if (wire_check(&fault, &call->exchange.error))
        set_name(&call->exchange, texts[NAME], texts[VERSION]);
}

static void read_repository_name(Call *call) {
    enum { MODEL_NAME = 2 };
    WireFault fault = {0};
    WireBytes name = wire_last_bytes(open_request(call, &fault), MODEL_NAME);
    if (wire_check(&fault, &call->exchange.error))
        set_name(&call->exchange, name, (WireBytes){0});
}

static void read_index(Call *call) {
    enum { READY = 2 };
    WireFault fault = {0};
    WireField ready = wire_last(open_request(call, &fault), READY, WIRE_VARINT);
    bool ready_only = wire_number(&ready, WIRE_VARINT);
    call->exchange.body.size = 0;
    buffer_append_text(&call->exchange.body, ready_only ? "{\"ready\":true}" : "");
    wire_check(&fault, &call->exchange.error);
}

static void read_service(Call *call) {
    WireFault fault = {0};
    WireBytes name = wire_last_bytes(open_request(call, &fault), 1);
    if (wire_check(&fault, &call->exchange.error) && name.size > 0 &&
        !wire_equal(name, wire_text(INFERENCE_SERVICE)))
        error_set(&call->exchange.error, ERROR_NOT_FOUND, "service",
                  "there is no service \"%.*s\"; leave it empty, or name " INFERENCE_SERVICE,
                  (int)size_min(name.size, 100), name.bytes);
}

static void write_from_json(Call *call) {
    const Method *method = call->stream->method;
    Exchange *exchange = &call->exchange;
    if (!exchange->error.code)
        message_from_json(&exchange->reply, method->reply_type, method->reply_field,
                          &exchange->error);
}

// A probe's "no" is an answer, where HTTP has an error. It still counts as one in the metrics.
static bool is_no(ErrorCode code) {
    return code == ERROR_LOADING || code == ERROR_STOPPING || code == ERROR_DAMAGED ||
           code == ERROR_DATABASE_UNAVAILABLE || code == ERROR_NOT_FOUND || code == ERROR_INTERNAL;
}

static void write_verdict(Call *call) {
    Exchange *exchange = &call->exchange;
    buffer_clear(&exchange->reply);
    wire_put_number(&exchange->reply, 1, !exchange->error.code);
    call->ends_stream = exchange->error.code && !is_no(exchange->error.code);
}

static void write_health(Call *call) {
    Exchange *exchange = &call->exchange;
    ErrorCode code = exchange->error.code;
    call->health = !code                     ? HEALTH_SERVING
                   : code == ERROR_NOT_FOUND ? HEALTH_NO_SERVICE
                                             : HEALTH_NOT_SERVING;
    buffer_clear(&exchange->reply);
    wire_put_number(&exchange->reply, 1, call->health);
    call->ends_stream =
        code == ERROR_NOT_FOUND ? call->stream->method->flow == UNARY : code && !is_no(code);
}

// A failed inference does not end its stream. As with Triton, its answer has the error and the id.
static void write_streamed(Call *call) {
    enum { INFER_RESPONSE = 2 };
    Exchange *exchange = &call->exchange;
    Buffer *reply = &exchange->reply;
    if (!exchange->error.code) {
        wire_enclose(reply, INFER_RESPONSE, 0);
        return;
    }
    buffer_clear(reply);
    buffer_append_text(reply, "{\"error_message\":");
    buffer_append_json_string(reply, exchange->error.message);
    buffer_append_text(reply, call->id.size ? ",\"infer_response\":{\"id\":" : "");
    buffer_append(reply, call->id.bytes, call->id.size);
    buffer_append_text(reply, call->id.size ? "}}" : "}");
    call->ends_stream =
        !message_from_json(reply, "inference.ModelStreamInferResponse", NULL, &(Error){0});
}

static void reflect(Exchange *exchange) {
    reflection_answer(exchange->body.bytes, exchange->body.size, &exchange->reply,
                      &exchange->error);
    exchange_answer(exchange);
}

#define KSERVE(name) "/" INFERENCE_SERVICE "/" name
#define FROM_JSON(type) .write = write_from_json, .reply_type = "inference." type
#define REFLECTION(version) "/grpc.reflection." version ".ServerReflection/ServerReflectionInfo"

const Method METHODS[] = {
    {KSERVE("ModelInfer"), "POST", "/v2/models/{name}/infer", read_name, .limit = SIZE_OF_BODY},
    {KSERVE("ModelStreamInfer"), "POST", "/v2/models/{name}/infer", read_name, write_streamed,
     .flow = STREAMING, .limit = SIZE_OF_BODY},
    {KSERVE("ServerLive"), "GET", "/v2/health/live", read_nothing, write_verdict, .is_probe = true},
    {KSERVE("ServerReady"), "GET", "/v2/health/ready", read_nothing, write_verdict,
     .is_probe = true},
    {KSERVE("ModelReady"), "GET", "/v2/models/{name}/ready", read_name, write_verdict,
     .is_probe = true},
    {KSERVE("ServerMetadata"), "GET", "/v2", read_nothing, FROM_JSON("ServerMetadataResponse")},
    {KSERVE("ModelMetadata"), "GET", "/v2/models/{name}", read_name,
     FROM_JSON("ModelMetadataResponse")},
    {KSERVE("ModelConfig"), "GET", "/v2/models/{name}/config", read_name,
     FROM_JSON("ModelConfigResponse"), .reply_field = "config"},
    {KSERVE("ModelStatistics"), "GET", "/v2/models/{name}/stats", read_name,
     FROM_JSON("ModelStatisticsResponse")},
    {KSERVE("RepositoryIndex"), "POST", "/v2/repository/index", read_index,
     FROM_JSON("RepositoryIndexResponse"), .reply_field = "models"},
    {KSERVE("RepositoryModelLoad"), "POST", "/v2/repository/models/{name}/load",
     read_repository_name, FROM_JSON("RepositoryModelLoadResponse"), .limit = SIZE_OF_MEMORY},
    {KSERVE("RepositoryModelUnload"), "POST", "/v2/repository/models/{name}/unload",
     read_repository_name, FROM_JSON("RepositoryModelUnloadResponse")},
    {"/grpc.health.v1.Health/Check", "GET", "/readyz", read_service, write_health,
     .is_probe = true},
    {"/grpc.health.v1.Health/Watch", "GET", "/readyz", read_service, write_health, .flow = WATCHING,
     .is_probe = true},
    {REFLECTION("v1"), "GET", "/openapi.json", read_nothing, .handle = reflect, .flow = STREAMING},
    {REFLECTION("v1alpha"), "GET", "/openapi.json", read_nothing, .handle = reflect,
     .flow = STREAMING},
    {0},
};
_Static_assert(COUNT_OF(METHODS) <= MAX_METHODS, "each method has a place for its route");
