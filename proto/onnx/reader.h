// What the stages of reading a file share. A refusal leaves them all at once.
#pragma once

#include <setjmp.h>

#include "proto/onnx/file.h"
#include "proto/protobuf/wire.h"

typedef struct ExternalFile ExternalFile;

typedef struct {
    const OnnxSource *source;
    OnnxFile *file;
    ExternalFile *externals;
    size_t external_count;
    Error port_error; // held back, since the operators that are missing say more
    WireFault fault;
    Error *error;
    jmp_buf escape;
} OnnxReader;

// If the bytes were malformed, that is reported instead: it is the cause.
noreturn void onnx_refuse(OnnxReader *reader, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void onnx_check_bytes(OnnxReader *reader);
// With reader->error filled.
noreturn void onnx_leave(OnnxReader *reader);

// Zeroed. These live as long as the file.
void *onnx_alloc(OnnxReader *reader, size_t count, size_t size);
const char *onnx_copy_text(OnnxReader *reader, WireBytes text);

// Fields, by number.
const char *onnx_text(OnnxReader *reader, Wire message, uint32_t number);
const char **onnx_texts(OnnxReader *reader, Wire message, uint32_t number, size_t *count);
int64_t onnx_integer(Wire message, uint32_t number);
// How often one occurs, which is refused beyond `most`.
size_t onnx_count(OnnxReader *reader, Wire message, uint32_t number, size_t most, const char *what);
// A message that occurs at most once, and is empty if it does not.
Wire onnx_message(OnnxReader *reader, Wire message, uint32_t number, const char *name);

// The stages, in order.

// Fills in the file from a ModelProto.
void onnx_read_messages(OnnxReader *reader, Wire model);
const char *onnx_tensor_name(OnnxReader *reader, Wire message);
// `owner` is the label of the node that holds it, or NULL for an initializer.
OnnxTensor onnx_read_tensor(OnnxReader *reader, Wire message, const char *owner);

// Finds the row or the function of every node, and checks the node against it.
void onnx_resolve_operators(OnnxReader *reader);
// DOMAIN_COUNT if gemmd has no operators of it.
Domain onnx_domain_named(const char *name);

// Gives each name its slot, and puts each node after those that it reads.
void onnx_order_nodes(OnnxReader *reader, OnnxBody *body);
