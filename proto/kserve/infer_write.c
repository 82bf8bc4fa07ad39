// Writes the answer to an inference request: JSON, then the bytes of the outputs that are binary.
#include <string.h>

#include "compute/base/checked.h"
#include "compute/base/pace.h"
#include "compute/tensor/number.h"
#include "proto/kserve/infer_json.h"
#include "proto/model/labels.h"
#include "proto/text/decimal.h"

// A binary BYTES value is its length, little-endian, and then its text.
typedef uint32_t TextLength;

typedef struct {
    Buffer *out;
    const JobRequest *request;
    size_t limit; // on the size of each buffer
    Buffer texts; // of the binary BYTES outputs
    Buffer parts; // of BinaryPart
    Error *error;
} Writer;

// The bytes of a tensor, or else the next so many of the texts.
typedef struct {
    const void *data;
    size_t size;
    bool is_text;
} BinaryPart;

// False once there is too much, or no need.
static bool goes_on(const Writer *writer, const Buffer *out, size_t index) {
    return out->size <= writer->limit && !out->failed && pace_at(index);
}

static bool write_values(const Writer *writer, const Tensor *tensor) {
    Buffer *out = writer->out;
    for (size_t i = 0, count = shape_count(&tensor->shape); i < count; i++) {
        char *room = goes_on(writer, out, i) ? buffer_reserve(out, DECIMAL_SIZE + 1) : NULL;
        if (!room)
            return false;
        *room = ',';
        uint64_t code = code_load(tensor->dtype, tensor->data, i);
        out->size = decimal_write(room + (i > 0), tensor->dtype, code) - out->bytes;
    }
    return true;
}

static bool write_texts(Writer *writer, const InferResult *result, bool binary) {
    Buffer *out = binary ? &writer->texts : writer->out;
    for (size_t i = 0, count = shape_count(&result->shape); i < count; i++) {
        if (!goes_on(writer, out, i))
            return false;
        char room[CLASS_TEXT_SIZE];
        const char *text = infer_result_text(result, i, room);
        if (binary) {
            buffer_append(out, &(TextLength){strlen(text)}, sizeof(TextLength));
            buffer_append_text(out, text);
        } else {
            buffer_append(out, ",", i > 0);
            buffer_append_json_string(out, text);
        }
    }
    return true;
}

static bool write_result(Writer *writer, const InferResult *result, bool binary) {
    Buffer *out = writer->out;
    size_t earlier_texts = writer->texts.size;
    buffer_open_named(out, result->name);
    buffer_printf(out, ",\"datatype\":\"%s\",\"shape\":%s,%s", result->datatype,
                  shape_text(&result->shape).text,
                  binary ? "\"parameters\":{\"binary_data_size\":" : "\"data\":[");
    if (result->is_text ? !write_texts(writer, result, binary)
                        : !binary && !write_values(writer, result->values))
        return false;
    if (binary) {
        BinaryPart part =
            result->is_text
                ? (BinaryPart){NULL, writer->texts.size - earlier_texts, true}
                : (BinaryPart){result->values->data, tensor_bytes(result->values), false};
        buffer_append(&writer->parts, &part, sizeof part);
        buffer_append_unsigned(out, part.size);
    }
    buffer_append_text(out, binary ? "}}" : "]}");
    return true;
}

static bool write_output(Writer *writer, const Output *output) {
    InferResult result;
    bool done = infer_result(writer->request, output, &result, writer->error) &&
                write_result(writer, &result, output->binary);
    infer_result_clear(&result);
    return done;
}

static bool write_json(Writer *writer, const char *model_name, const Infer *infer) {
    Buffer *out = writer->out;
    buffer_append_text(out, "{\"model_name\":");
    buffer_append_json_string(out, model_name);
    buffer_append_text(out, ",\"model_version\":\"" KSERVE_VERSION "\"");
    buffer_append_text(out, infer->id.size ? ",\"id\":" : "");
    buffer_append(out, infer->id.bytes, infer->id.size);
    if (infer->revision) {
        buffer_append_text(out, ",\"parameters\":{\"revision\":");
        buffer_append_json_string(out, infer->revision);
        buffer_append_text(out, "}");
    }
    buffer_append_text(out, ",\"outputs\":[");
    for (size_t i = 0; i < infer_output_count(infer); i++) {
        buffer_append(out, ",", i > 0);
        if (!write_output(writer, infer_output(infer, i)))
            return false;
    }
    buffer_append_text(out, "]}\n");
    return out->size <= writer->limit;
}

static bool write_tail(const Writer *writer, Framing *framing) {
    size_t json_size = writer->out->size, texts = 0;
    const BinaryPart *parts = (const BinaryPart *)writer->parts.bytes;
    for (size_t i = 0; i < writer->parts.size / sizeof *parts; i++) {
        *framing = (Framing){.content_type = "application/octet-stream", .json_size = json_size};
        if (size_add(writer->out->size, parts[i].size) > writer->limit)
            return false;
        if (parts[i].size == 0)
            continue;
        buffer_append(writer->out, parts[i].is_text ? writer->texts.bytes + texts : parts[i].data,
                      parts[i].size);
        texts += parts[i].is_text ? parts[i].size : 0;
    }
    return true;
}

bool infer_write(Buffer *out, const char *model_name, const Infer *infer, const JobRequest *request,
                 size_t max_bytes, Framing *framing, Error *error) {
    Writer writer = {.out = out, .request = request, .limit = max_bytes, .error = error};
    error->code = ERROR_NONE;
    bool fits = job_check_labels(&request->job, error) && write_json(&writer, model_name, infer) &&
                write_tail(&writer, framing);
    bool failed = out->failed || writer.texts.failed || writer.parts.failed;
    buffer_clear(&writer.texts);
    buffer_clear(&writer.parts);
    if (error->code)
        return false;
    if (failed)
        return fail_out_of_memory(error);
    return fits || fail(error, ERROR_TOO_LARGE, NULL,
                        "the answer would take more than %zu bytes; ask for less at a time, or for "
                        "binary data",
                        max_bytes);
}
