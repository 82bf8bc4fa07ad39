// The field numbers here are those of reflection.proto.
#include "proto/grpc/reflection.h"

#include "proto/grpc/call.h"
#include "proto/grpc/schema.h"
#include "proto/protobuf/write.h"

enum { ASK_HOST = 1, ASK_FILE = 3, ASK_SYMBOL, ASK_EXTENSION, ASK_EXTENSIONS, ASK_SERVICES };
enum { TELL_HOST = 1, TELL_REQUEST, TELL_FILES = 4, TELL_EXTENSIONS, TELL_SERVICES, TELL_ERROR };

static void write_services(Buffer *out, Wire set) {
    for (WireField field; wire_find(&set, SET_FILE, &field);) {
        Wire file = wire_message(&field, "FileDescriptorProto");
        WireBytes package = wire_last_bytes(file, FILE_PACKAGE);
        while (wire_find(&file, FILE_SERVICE, &field)) {
            WireBytes name = wire_last_bytes(wire_message(&field, "a service"), SCHEMA_NAME);
            size_t start = out->size;
            buffer_printf(out, "%.*s.%.*s", (int)package.size, package.bytes, (int)name.size,
                          name.bytes);
            wire_enclose(out, 1, start); // as ServiceResponse.name
            wire_enclose(out, 1, start); // as ListServiceResponse.service
        }
    }
}

// A file comes with those that it imports.
static void write_file(Buffer *out, Wire set, Wire file) {
    wire_put_bytes(out, 1, file.at, file.end - file.at);
    Wire imported;
    for (WireField field; wire_find(&file, FILE_IMPORT, &field);)
        if (schema_find_child(set, SET_FILE, wire_bytes(&field), &imported))
            write_file(out, set, imported);
}

// Returns the field of the response that it wrote the content of.
static uint32_t write_answer(Buffer *out, Wire set, uint32_t question, WireBytes name) {
    Wire file, found;
    if (question == ASK_SERVICES) {
        write_services(out, set);
        return TELL_SERVICES;
    }
    if (question == ASK_FILE ? schema_find_child(set, SET_FILE, name, &file)
                             : question == ASK_SYMBOL && schema_find(set, name, &file, &found)) {
        write_file(out, set, file);
        return TELL_FILES;
    }
    if (question == ASK_EXTENSIONS && schema_find(set, name, &file, &found)) {
        wire_put_bytes(out, 1, name.bytes, name.size);
        return TELL_EXTENSIONS;
    }
    wire_put_number(out, 1, grpc_status(ERROR_NOT_FOUND));
    wire_put_text(out, 2, "gemmd has no file, symbol or extension of that name");
    return TELL_ERROR;
}

bool reflection_answer(const char *request, size_t size, Buffer *reply, Error *error) {
    WireFault fault = {0};
    Wire message = wire_open(request, size, "ServerReflectionRequest", &fault);
    WireBytes host = wire_last_bytes(message, ASK_HOST), name = {0};
    uint32_t question = 0;
    for (WireField field; wire_next(&message, &field);) {
        if (field.number >= ASK_FILE && field.number <= ASK_SERVICES) {
            question = field.number;
            name = wire_bytes(&field);
        }
    }
    if (!wire_check(&fault, error))
        return false;
    wire_put_bytes(reply, TELL_HOST, host.bytes, host.size);
    wire_put_bytes(reply, TELL_REQUEST, request, size);
    size_t start = reply->size;
    wire_enclose(reply, write_answer(reply, schema_open(&fault), question, name), start);
    return true;
}
