// Looks names up in the descriptions where they lie. There are few, so it searches them in turn.
#include "proto/grpc/schema.h"

#include <string.h>

#include "compute/base/embed.h"

EMBED(GRPC_SCHEMA, "grpc-schema.pb");

typedef enum { IN_FILE, IN_MESSAGE, IN_SERVICE, IN_LEAF } Scope;

// Which fields of a description hold further ones.
static const struct {
    Scope parent;
    uint32_t number;
    Scope child;
} NESTINGS[] = {
    {IN_FILE, 4, IN_MESSAGE}, {IN_FILE, 5, IN_LEAF},       {IN_FILE, FILE_SERVICE, IN_SERVICE},
    {IN_MESSAGE, 2, IN_LEAF}, {IN_MESSAGE, 3, IN_MESSAGE}, {IN_MESSAGE, 4, IN_LEAF},
    {IN_SERVICE, 2, IN_LEAF},
};

Wire schema_open(WireFault *fault) {
    return wire_open(GRPC_SCHEMA, GRPC_SCHEMA_size, "FileDescriptorSet", fault);
}

bool schema_find_child(Wire parent, uint32_t number, WireBytes name, Wire *child) {
    for (WireField field; wire_find(&parent, number, &field);) {
        *child = wire_message(&field, "a description");
        if (wire_equal(wire_last_bytes(*child, SCHEMA_NAME), name))
            return true;
    }
    return false;
}

static WireBytes after(WireBytes name, size_t size) {
    return (WireBytes){name.bytes + size, name.size - size};
}

static bool descend(Wire parent, Scope scope, WireBytes name, Wire *found) {
    const char *dot = memchr(name.bytes, '.', name.size);
    WireBytes first = {name.bytes, dot ? (size_t)(dot - name.bytes) : name.size};
    for (size_t i = 0; i < sizeof NESTINGS / sizeof *NESTINGS; i++)
        if (NESTINGS[i].parent == scope &&
            schema_find_child(parent, NESTINGS[i].number, first, found))
            return !dot || descend(*found, NESTINGS[i].child, after(name, first.size + 1), found);
    return false;
}

bool schema_find(Wire set, WireBytes name, Wire *file, Wire *found) {
    if (name.size > 0 && *name.bytes == '.')
        name = after(name, 1);
    for (WireField field; wire_find(&set, SET_FILE, &field);) {
        *file = wire_message(&field, "FileDescriptorProto");
        WireBytes package = wire_last_bytes(*file, FILE_PACKAGE);
        if (name.size > package.size && name.bytes[package.size] == '.' &&
            memcmp(name.bytes, package.bytes, package.size) == 0)
            return descend(*file, IN_FILE, after(name, package.size + 1), found);
    }
    return false;
}
