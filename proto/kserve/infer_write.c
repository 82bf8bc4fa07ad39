// Writes the answer to an inference request: JSON, then the bytes of the outputs that are binary.
#include <string.h>

#include "compute/base/checked.h"
#include "compute/base/pace.h"
#include "compute/tensor/number.h"
#include "proto/kserve/infer.h"
#include "proto/text/decimal.h"

// A binary BYTES value is its length, little-endian, and then its text.
typedef uint32_t TextLength;

typedef struct {
    Buffer *out;
    const Job *job;
    size_t limit;   // on out->size
    Buffer classes; // in binary form
} Writer;

bool infer_check_dtype(const char *part, DType dtype, bool quantised, Error *error) {
    return (!quantised && DTYPES[dtype].kserve) ||
           fail(error, ERROR_INVALID_VALUE, NULL,
                "the model's %s is %s%s, which KServe cannot carry; use /v1/run, or give the model "
                "a plain dtype there, such as fp16",
                part, quantised ? "quantised " : "", dtype_name(dtype));
}

bool infer_check_result(const StepList *list, Error *error) {
    const ValueType *type = &list->steps[list->step_count - 1].result;
    return infer_check_dtype("result", type->dtype, type_is_quantised(type), error);
}

// Room for one value or class with its punctuation. NULL once there is too much, or no need.
static char *next_room(const Writer *writer, Buffer *out, size_t index) {
    return out->size <= writer->limit && pace_at(index)
               ? buffer_reserve(out, 3 * (size_t)DECIMAL_SIZE)
               : NULL;
}

static char *write_value(char *text, const Tensor *tensor, size_t index) {
    return decimal_write(text, tensor->dtype, code_load(tensor->dtype, tensor->data, index));
}

static bool write_values(const Writer *writer, const Tensor *tensor) {
    Buffer *out = writer->out;
    for (size_t i = 0, count = shape_count(&tensor->shape); i < count; i++) {
        char *room = next_room(writer, out, i);
        if (!room)
            return false;
        *room = ',';
        out->size = write_value(room + (i > 0), tensor, i) - out->bytes;
    }
    return true;
}

// Clients read the score as a number, so it sheds JSON's quotes, and a bool is 0 or 1.
static char *write_class(char *text, const Job *job, size_t index) {
    char *end = write_value(text, job_output(job, STEPS_RESULT), index);
    if (*text == '"') {
        end -= 2;
        memmove(text, text + 1, end - text);
    } else if (job_output(job, STEPS_RESULT)->dtype == DTYPE_BOOL) {
        end = decimal_write_unsigned(text, *text == 't');
    }
    *end = ':';
    return write_value(end + 1, job_output(job, STEPS_INDICES), index);
}

// The first `shape` columns of each ranked row.
static bool write_classes(Writer *writer, const Shape *shape, bool binary) {
    Buffer *out = binary ? &writer->classes : writer->out;
    size_t columns = shape_columns(shape),
           ranked = shape_columns(&job_output(writer->job, STEPS_RESULT)->shape);
    for (size_t i = 0, count = shape_count(shape); i < count; i++) {
        char *room = next_room(writer, out, i);
        if (!room)
            return false;
        char *text = binary ? room + sizeof(TextLength) : stpcpy(room, i > 0 ? ",\"" : "\"");
        char *end = write_class(text, writer->job, i / columns * ranked + i % columns);
        if (binary)
            memcpy(room, &(TextLength){end - text}, sizeof(TextLength));
        else
            *end++ = '"';
        out->size = end - out->bytes;
    }
    return true;
}

static const Tensor *tensor_of(const Job *job, const Output *output) {
    return output->kind == OUTPUT_INDICES ? job_output(job, STEPS_INDICES)
                                          : job_output(job, STEPS_RESULT);
}

static Source binary_data(const Writer *writer, const Output *output) {
    const Tensor *tensor = tensor_of(writer->job, output);
    return output->classes ? (Source){.bytes = writer->classes.bytes, .size = writer->classes.size}
                           : (Source){.bytes = tensor->data, .size = tensor_bytes(tensor)};
}

static bool write_output(Writer *writer, const Output *output) {
    Buffer *out = writer->out;
    const Tensor *tensor = tensor_of(writer->job, output);
    Shape shape = tensor->shape;
    if (output->classes)
        shape.dims[shape.rank - 1] = size_min(output->classes, shape_columns(&shape));
    buffer_printf(out, "{\"name\":\"%s\",\"datatype\":\"%s\",\"shape\":%s,%s",
                  OUTPUT_NAMES[output->kind],
                  output->classes ? "BYTES" : DTYPES[tensor->dtype].kserve, shape_text(&shape).text,
                  output->binary ? "\"parameters\":{\"binary_data_size\":" : "\"data\":[");
    if (output->classes ? !write_classes(writer, &shape, output->binary)
                        : !output->binary && !write_values(writer, tensor))
        return false;
    if (output->binary)
        buffer_append_unsigned(out, binary_data(writer, output).size);
    buffer_append_text(out, output->binary ? "}}" : "]}");
    return true;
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
    for (size_t i = 0; i < infer->output_count; i++) {
        buffer_append(out, ",", i > 0);
        if (!write_output(writer, &infer->outputs[i]))
            return false;
    }
    buffer_append_text(out, "]}\n");
    return out->size <= writer->limit;
}

static bool write_tail(const Writer *writer, const Infer *infer, Framing *framing) {
    size_t json_size = writer->out->size;
    for (size_t i = 0; i < infer->output_count; i++) {
        if (!infer->outputs[i].binary)
            continue;
        Source data = binary_data(writer, &infer->outputs[i]);
        if (size_add(writer->out->size, data.size) > writer->limit)
            return false;
        buffer_append(writer->out, data.bytes, data.size);
        *framing = (Framing){.content_type = "application/octet-stream", .json_size = json_size};
    }
    return true;
}

bool infer_write(Buffer *out, const char *model_name, const Infer *infer, const Job *job,
                 size_t max_bytes, Framing *framing, Error *error) {
    Writer writer = {.out = out, .job = job, .limit = max_bytes};
    bool fits = write_json(&writer, model_name, infer) && write_tail(&writer, infer, framing);
    bool failed = out->failed || writer.classes.failed;
    buffer_clear(&writer.classes);
    if (failed)
        return fail_out_of_memory(error);
    return fits || fail(error, ERROR_TOO_LARGE, NULL,
                        "the answer would take more than %zu bytes; ask for less at a time, or for "
                        "binary data",
                        max_bytes);
}
