// The .proto files of this folder, as protoc describes them. Any thread; no shared state.
#pragma once

#include "proto/protobuf/wire.h"

// Field numbers of google/protobuf/descriptor.proto. Every description has its name at 1.
enum { SCHEMA_NAME = 1, SET_FILE = 1, FILE_PACKAGE = 2, FILE_IMPORT = 3, FILE_SERVICE = 6 };

// The FileDescriptorSet.
Wire schema_open(WireFault *fault);

// Finds, among the descriptions in that field of `parent`, the one with this name.
bool schema_find_child(Wire parent, uint32_t number, WireBytes name, Wire *child);

// Finds the description of anything with a full name, such as "inference.ModelConfig.name", and
// that of its file. A dot in front is passed over.
bool schema_find(Wire set, WireBytes name, Wire *file, Wire *found);
