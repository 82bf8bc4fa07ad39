// The field numbers here are those of proto/grpc/inference.proto.
#include "compute/base/checked.h"
#include "compute/base/pace.h"
#include "proto/kserve/infer_protobuf.h"
#include "proto/model/labels.h"
#include "proto/protobuf/write.h"

enum { MODEL_NAME = 1, MODEL_VERSION, ID, PARAMETERS, OUTPUTS, RAW_OUTPUTS };
enum { OUTPUT_NAME = 1, OUTPUT_DATATYPE, OUTPUT_SHAPE };
enum { ENTRY_KEY = 1, ENTRY_VALUE, STRING_PARAMETER = 3 };

static void write_revision(Buffer *out, const char *revision) {
    size_t entry = out->size;
    wire_put_text(out, ENTRY_KEY, "revision");
    size_t value = out->size;
    wire_put_text(out, STRING_PARAMETER, revision);
    wire_enclose(out, ENTRY_VALUE, value);
    wire_enclose(out, PARAMETERS, entry);
}

// Each text follows its length, as in HTTP's binary data.
static bool write_texts(Buffer *out, const InferResult *result, size_t limit) {
    size_t start = out->size;
    for (size_t i = 0, count = shape_count(&result->shape); i < count; i++) {
        if (out->size > limit || out->failed || !pace_at(i))
            return false;
        char room[CLASS_TEXT_SIZE];
        const char *text = infer_result_text(result, i, room);
        buffer_append(out, &(uint32_t){strlen(text)}, sizeof(uint32_t));
        buffer_append_text(out, text);
    }
    wire_enclose(out, RAW_OUTPUTS, start);
    return true;
}

static bool write_result(Buffer *out, const InferResult *result, size_t limit) {
    size_t start = out->size;
    wire_put_text(out, OUTPUT_NAME, result->name);
    wire_put_text(out, OUTPUT_DATATYPE, result->datatype);
    for (int axis = 0; axis < result->shape.rank; axis++)
        wire_put_number(out, OUTPUT_SHAPE, result->shape.dims[axis]);
    wire_enclose(out, OUTPUTS, start);
    if (result->is_text)
        return write_texts(out, result, limit);
    if (size_add(out->size, tensor_bytes(result->values)) > limit)
        return false;
    wire_put_bytes(out, RAW_OUTPUTS, result->values->data, tensor_bytes(result->values));
    return true;
}

bool infer_write_protobuf(Buffer *out, const char *model_name, const Infer *infer,
                          const JobRequest *request, size_t max_bytes, Error *error) {
    error->code = ERROR_NONE;
    wire_put_text(out, MODEL_NAME, model_name);
    wire_put_text(out, MODEL_VERSION, KSERVE_VERSION);
    if (infer->id.size > 0)
        wire_put_bytes(out, ID, infer->id.bytes, infer->id.size);
    if (infer->revision)
        write_revision(out, infer->revision);
    bool fits = job_check_labels(&request->job, error);
    for (size_t i = 0; fits && i < infer_output_count(infer); i++) {
        InferResult result;
        fits = infer_result(request, infer_output(infer, i), &result, error) &&
               write_result(out, &result, max_bytes);
        infer_result_clear(&result);
    }
    if (error->code)
        return false;
    if (out->failed)
        return fail_out_of_memory(error);
    return (fits && out->size <= max_bytes) ||
           fail(error, ERROR_TOO_LARGE, NULL,
                "the answer would take more than %zu bytes; ask for less at a time", max_bytes);
}
