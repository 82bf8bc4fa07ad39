// Walks a JSON value beside the description of its message. It knows the types that our answers
// have: strings, varints, enums and messages.
#include "proto/grpc/from_json.h"

#include "compute/base/pace.h"
#include "proto/grpc/schema.h"
#include "proto/json/loader.h"
#include "proto/protobuf/write.h"

// Field numbers of google/protobuf/descriptor.proto.
enum { MESSAGE_FIELD = 2, FIELD_NUMBER = 3, FIELD_TYPE_NAME = 6, ENUM_VALUE = 2, VALUE_NUMBER = 2 };

typedef struct {
    Buffer out;
    Wire schema;
} Writer;

static void write_members(Writer *writer, Wire message, json_t *object);

static void write_value(Writer *writer, Wire field, json_t *value) {
    Buffer *out = &writer->out;
    uint32_t number = wire_last(field, FIELD_NUMBER, WIRE_VARINT).value;
    Wire file, type, choice;
    bool has_type =
        schema_find(writer->schema, wire_last_bytes(field, FIELD_TYPE_NAME), &file, &type);
    WireBytes text = {json_string_value(value), json_string_length(value)};
    if (json_is_array(value)) {
        for (size_t i = 0; i < json_array_size(value) && pace(); i++)
            write_value(writer, field, json_array_get(value, i));
    } else if (has_type && json_is_object(value)) {
        size_t start = out->size;
        write_members(writer, type, value);
        wire_enclose(out, number, start);
    } else if (has_type && schema_find_child(type, ENUM_VALUE, text, &choice)) {
        wire_put_number(out, number, wire_last(choice, VALUE_NUMBER, WIRE_VARINT).value);
    } else if (json_is_string(value)) {
        wire_put_bytes(out, number, text.bytes, text.size);
    } else {
        wire_put_number(out, number, json_is_true(value) ? 1 : json_integer_value(value));
    }
}

static void write_member(Writer *writer, Wire message, const char *name, json_t *value) {
    Wire field;
    if (schema_find_child(message, MESSAGE_FIELD, wire_text(name), &field))
        write_value(writer, field, value);
}

static void write_members(Writer *writer, Wire message, json_t *object) {
    for (void *pair = json_object_iter(object); pair; pair = json_object_iter_next(object, pair))
        write_member(writer, message, json_object_iter_key(pair), json_object_iter_value(pair));
}

bool message_from_json(Buffer *reply, const char *type, const char *field, Error *error) {
    WireFault fault = {0};
    Writer writer = {.schema = schema_open(&fault)};
    Wire file, message;
    if (!schema_find(writer.schema, wire_text(type), &file, &message))
        return fail(error, ERROR_INTERNAL, NULL, "the gRPC schema has no %s", type);
    json_t *root = loader_parse(reply->bytes, reply->size, JSON_ALLOW_NUL, NULL);
    if (!root)
        return fail_out_of_memory(error);
    if (field)
        write_member(&writer, message, field, root);
    else
        write_members(&writer, message, root);
    json_decref(root);
    buffer_clear(reply);
    *reply = writer.out;
    return (!reply->failed && pace()) || fail_out_of_memory(error);
}
