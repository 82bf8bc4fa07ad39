// Takes a file through the stages of reading, and gives them memory, fields and a way to refuse.
#include "proto/onnx/reader.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void onnx_leave(OnnxReader *reader) {
    longjmp(reader->escape, 1);
}

void onnx_check_bytes(OnnxReader *reader) {
    const WireFault *fault = &reader->fault;
    if (!fault->problem)
        return;
    error_set(reader->error, ERROR_INVALID_DATA, NULL,
              "the ONNX file is damaged at byte %td of %zu: field %u of %s %s",
              fault->at - reader->source->file.bytes, reader->source->file.size, fault->number,
              fault->message, fault->problem);
    onnx_leave(reader);
}

void onnx_refuse(OnnxReader *reader, const char *format, ...) {
    onnx_check_bytes(reader);
    char message[MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    error_set(reader->error, ERROR_INVALID_DATA, NULL, "%s", message);
    onnx_leave(reader);
}

void *onnx_alloc(OnnxReader *reader, size_t count, size_t size) {
    void *block = pool_alloc(&reader->file->pool, size_max(size_mul(count, size), 1));
    if (!block) {
        error_set_out_of_memory(reader->error);
        onnx_leave(reader);
    }
    return block;
}

const char *onnx_copy_text(OnnxReader *reader, WireBytes text) {
    if (text.size == 0)
        return "";
    if (memchr(text.bytes, 0, text.size))
        onnx_refuse(reader, "the name or string \"%.60s\" goes on with a NUL byte", text.bytes);
    return memcpy(onnx_alloc(reader, text.size + 1, 1), text.bytes, text.size);
}

const char *onnx_text(OnnxReader *reader, Wire message, uint32_t number) {
    WireField field = wire_last(message, number, WIRE_BYTES);
    return onnx_copy_text(reader, wire_bytes(&field));
}

const char **onnx_texts(OnnxReader *reader, Wire message, uint32_t number, size_t *count) {
    const char **texts = onnx_alloc(reader, wire_count(message, number), sizeof *texts);
    *count = 0;
    for (WireField field; wire_find(&message, number, &field);)
        texts[(*count)++] = onnx_copy_text(reader, wire_bytes(&field));
    return texts;
}

int64_t onnx_integer(Wire message, uint32_t number) {
    WireField field = wire_last(message, number, WIRE_VARINT);
    return (int64_t)wire_number(&field, WIRE_VARINT);
}

size_t onnx_count(OnnxReader *reader, Wire message, uint32_t number, size_t most,
                  const char *what) {
    size_t count = wire_count(message, number);
    if (count > most)
        onnx_refuse(reader, "a %s of the file has %zu %s; the limit is %zu", message.name, count,
                    what, most);
    return count;
}

Wire onnx_message(OnnxReader *reader, Wire message, uint32_t number, const char *name) {
    if (wire_count(message, number) > 1)
        onnx_refuse(reader, "a %s of the file has more than one %s", message.name, name);
    WireField field = wire_last(message, number, WIRE_BYTES);
    return wire_message(&field, name);
}

static bool read_stages(OnnxReader *reader) {
    if (setjmp(reader->escape))
        return false;
    const OnnxBytes *bytes = &reader->source->file;
    onnx_read_messages(reader, wire_open(bytes->bytes, bytes->size, "ModelProto", &reader->fault));
    onnx_check_bytes(reader);
    onnx_resolve_operators(reader);
    if (reader->port_error.code)
        onnx_refuse(reader, "%s", reader->port_error.message);
    onnx_order_nodes(reader, &reader->file->graph);
    for (size_t i = 0; i < reader->file->function_count; i++)
        onnx_order_nodes(reader, &reader->file->functions[i]);
    return true;
}

OnnxFile *onnx_file_read(const OnnxSource *source, Error *error) {
    Pool pool = {0};
    OnnxReader reader = {source, pool_alloc(&pool, sizeof(OnnxFile)), .error = error};
    if (!reader.file) {
        error_set_out_of_memory(error);
        return NULL;
    }
    reader.file->pool = pool;
    if (read_stages(&reader))
        return reader.file;
    onnx_file_destroy(reader.file);
    return NULL;
}

void onnx_file_destroy(OnnxFile *file) {
    if (!file)
        return;
    for (HeldTensor *held = file->tensors; held; held = held->next)
        tensor_release(held->tensor);
    pool_free(&file->pool);
}
