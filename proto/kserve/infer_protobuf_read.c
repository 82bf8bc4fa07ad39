// The field numbers here are those of proto/grpc/inference.proto.
#include <inttypes.h>
#include <stdio.h>

#include "compute/base/checked.h"
#include "compute/base/pace.h"
#include "compute/tensor/number.h"
#include "proto/kserve/infer_protobuf.h"
#include "proto/kserve/infer_texts.h"
#include "proto/model/of_text.h"
#include "proto/protobuf/wire.h"

enum { REQUEST_ID = 3, REQUEST_PARAMETERS, REQUEST_INPUTS, REQUEST_OUTPUTS, REQUEST_RAW_INPUTS };
enum { INPUT_NAME = 1, INPUT_DATATYPE, INPUT_SHAPE, INPUT_PARAMETERS, INPUT_CONTENTS };
enum { OUTPUT_NAME = 1, OUTPUT_PARAMETERS };
enum { INT64_PARAMETER = 2, UINT64_PARAMETER = 5, BYTES_CONTENTS = 8 };

// The field of InferTensorContents for each dtype. The 16-bit floats have none.
static const struct {
    uint32_t number;
    WireType type;
    const char *name;
} CONTENTS[DTYPE_COUNT] = {
    [DTYPE_BOOL] = {1, WIRE_VARINT, "bool_contents"},
    [DTYPE_INT8] = {2, WIRE_VARINT, "int_contents"},
    [DTYPE_INT16] = {2, WIRE_VARINT, "int_contents"},
    [DTYPE_INT32] = {2, WIRE_VARINT, "int_contents"},
    [DTYPE_INT64] = {3, WIRE_VARINT, "int64_contents"},
    [DTYPE_UINT8] = {4, WIRE_VARINT, "uint_contents"},
    [DTYPE_UINT16] = {4, WIRE_VARINT, "uint_contents"},
    [DTYPE_UINT32] = {4, WIRE_VARINT, "uint_contents"},
    [DTYPE_UINT64] = {5, WIRE_VARINT, "uint64_contents"},
    [DTYPE_FP32] = {6, WIRE_FIXED32, "fp32_contents"},
    [DTYPE_FP64] = {7, WIRE_FIXED64, "fp64_contents"},
};

enum { PORT_NAME_SIZE = 1024, DATATYPE_SIZE = 16 };

// An input or output of the call.
typedef struct {
    Wire message;
    char field[32]; // for errors
    char name[PORT_NAME_SIZE];
    Error *error;
} Element;

// The parameters that we act on. Each is 0 unless it is given.
typedef struct {
    int64_t priority, timeout, classification;
} Parameters;

static bool read_count(Wire value, const char *path, int64_t *count, Error *error) {
    bool is_count = false;
    for (WireField field; wire_next(&value, &field);) {
        uint64_t number = field.type == WIRE_VARINT ? field.value : 0;
        is_count =
            field.type == WIRE_VARINT && (field.number == UINT64_PARAMETER ||
                                          (field.number == INT64_PARAMETER && number <= INT64_MAX));
        *count = (int64_t)size_min(number, INT64_MAX);
    }
    return is_count || fail(error, ERROR_INVALID_VALUE, path,
                            "%s must be an int64_param or uint64_param, and not negative", path);
}

static bool read_parameter(const WireField *field, const char *parent, Parameters *parameters,
                           Error *error) {
    WireEntry entry = wire_entry(field, "InferParameter");
    char key[32];
    if (!wire_copy_text(entry.key, key, sizeof key))
        return true; // none that we know
    FieldPath path = field_path(field_path(parent, "parameters").text, key);
    int64_t *count = strcmp(key, "priority") == 0         ? &parameters->priority
                     : strcmp(key, "timeout") == 0        ? &parameters->timeout
                     : strcmp(key, "classification") == 0 ? &parameters->classification
                                                          : NULL;
    if (count)
        return read_count(entry.value, path.text, count, error);
    if (strcmp(key, "shared_memory_region") == 0)
        return fail(error, ERROR_INVALID_VALUE, path.text, "%s " NO_SHARED_MEMORY, path.text);
    for (const char *const *name = V1_FIELDS; *name; name++)
        if (strcmp(key, *name) == 0)
            return fail(error, ERROR_UNKNOWN_FIELD, path.text, "%s " NO_V1_FIELD, path.text);
    return true;
}

static bool read_parameters(Wire message, uint32_t number, const char *parent,
                            Parameters *parameters, Error *error) {
    *parameters = (Parameters){0};
    for (WireField field; wire_find(&message, number, &field);)
        if (!pace() || !read_parameter(&field, parent, parameters, error))
            return false;
    return true;
}

static bool open_element(const WireField *field, const char *list, size_t index, Element *element) {
    element->message = wire_message(field, list);
    snprintf(element->field, sizeof element->field, "%s[%zu]", list, index);
    return wire_copy_text(wire_last_bytes(element->message, INPUT_NAME), element->name,
                          sizeof element->name) ||
           fail(element->error, ERROR_INVALID_VALUE, field_path(element->field, "name").text,
                "%s.name holds a NUL, or has over %d bytes", element->field, PORT_NAME_SIZE - 1);
}

static bool read_shape(const Element *input, Shape *shape) {
    WireNumbers dims = {input->message, INPUT_SHAPE, .type = WIRE_VARINT};
    const char *problem = NULL;
    *shape = (Shape){0};
    for (uint64_t size; !problem && wire_next_number(&dims, &size);) {
        if (shape->rank == MAX_RANK || size > INT64_MAX)
            problem = size > INT64_MAX ? "has a negative size" : "has more axes than gemmd takes";
        else
            shape->dims[shape->rank++] = size;
    }
    if (!problem && !shape_is_addressable(shape))
        problem = "is more than any memory can hold";
    return !problem ||
           fail(input->error, ERROR_INVALID_VALUE, field_path(input->field, "shape").text,
                "%s.shape %s", input->field, problem);
}

static bool read_raw(const Element *input, const Array *array, WireBytes raw, Tensor **tensor) {
    if (raw.size != array_bytes(array))
        return fail(input->error, ERROR_INVALID_DATA, "raw_input_contents",
                    "raw_input_contents has %zu bytes for %s, but %s %s takes %zu", raw.size,
                    input->field, DTYPES[array->dtype].kserve, shape_text(&array->shape).text,
                    array_bytes(array));
    *tensor = array_load(array, &(Source){.bytes = raw.bytes, .size = raw.size}, input->error);
    return *tensor;
}

// A narrow integer travels as a wide one.
static bool fits(DType dtype, uint64_t value) {
    unsigned bits = dtype_bits(dtype);
    if (bits == 64)
        return true;
    return (DTYPES[dtype].kind == KIND_SIGNED ? value + (1ULL << (bits - 1)) : value) >> bits == 0;
}

static bool read_typed(const Element *input, const Array *array, Wire contents, Tensor **tensor) {
    DType dtype = array->dtype;
    FieldPath path = field_path(input->field, "contents");
    if (!CONTENTS[dtype].number)
        return fail(input->error, ERROR_INVALID_DATA, path.text,
                    "%s has no field for %s; send the values in raw_input_contents", path.text,
                    DTYPES[dtype].kserve);
    WireNumbers numbers = {contents, CONTENTS[dtype].number, .type = CONTENTS[dtype].type};
    size_t count = 0;
    uint64_t value;
    for (WireNumbers ahead = numbers; wire_next_number(&ahead, &value);)
        if (!pace_at(count++))
            return false;
    if (count != shape_count(&array->shape))
        return fail(input->error, ERROR_INVALID_DATA, path.text,
                    "%s.%s has %zu values, but %s %s takes %zu", path.text, CONTENTS[dtype].name,
                    count, DTYPES[dtype].kserve, shape_text(&array->shape).text,
                    shape_count(&array->shape));
    if (!(*tensor = tensor_create(dtype, &array->shape, input->error)))
        return false;
    for (size_t i = 0; wire_next_number(&numbers, &value); i++) {
        if (!pace_at(i))
            return false;
        if (!fits(dtype, value))
            return fail(input->error, ERROR_INVALID_DATA, path.text,
                        "%s.%s[%zu] is %" PRId64 ", which %s cannot hold", path.text,
                        CONTENTS[dtype].name, i, (int64_t)value, DTYPES[dtype].kserve);
        code_store(dtype, (*tensor)->data, i, value);
    }
    return true;
}

static bool read_texts(const Element *input, const WireBytes *raw, Wire contents,
                       JobRequest *request) {
    if (raw)
        return infer_unpack_texts(request, raw->bytes, raw->size, input->field, input->error);
    for (WireField field; wire_find(&contents, BYTES_CONTENTS, &field);) {
        WireBytes text = wire_bytes(&field);
        if (!infer_add_text(request, text.bytes, text.size, input->field, input->error))
            return false;
    }
    return infer_check_texts(request, input->field, input->error);
}

// `raw` is NULL if the values are in the input's own contents.
static bool read_input(const Element *input, const WireBytes *raw, JobRequest *request) {
    Error *error = input->error;
    size_t index;
    Array array = {0};
    if (!read_parameters(input->message, INPUT_PARAMETERS, input->field, &(Parameters){0}, error) ||
        !infer_find_input(request, input->name, input->field, &index, error) ||
        !read_shape(input, &array.shape))
        return false;
    WireField last = wire_last(input->message, INPUT_CONTENTS, WIRE_BYTES);
    Wire contents = wire_message(&last, "InferTensorContents");
    if (raw ? contents.at != contents.end : wire_count(input->message, INPUT_CONTENTS) > 1)
        return fail(error, ERROR_INVALID_VALUE, field_path(input->field, "contents").text,
                    "%s gives its values twice; use either contents or raw_input_contents, for all "
                    "inputs",
                    input->field);
    char datatype[DATATYPE_SIZE];
    bool is_word =
        wire_copy_text(wire_last_bytes(input->message, INPUT_DATATYPE), datatype, sizeof datatype);
    if (is_word && model_as_text(request->model))
        return infer_expect_texts(request, datatype, &array.shape, input->field, error) &&
               read_texts(input, raw, contents, request);
    array.dtype = is_word ? dtype_parse(datatype) : DTYPE_NONE;
    if (!DTYPES[array.dtype].kserve)
        return fail(error, ERROR_INVALID_VALUE, field_path(input->field, "datatype").text,
                    "%s.datatype is \"%s\", which is not one of KServe's for numbers, such as FP32",
                    input->field, datatype);
    Tensor **tensor = request_input(request, index);
    return infer_check_input(request->model, index, &array, input->field, error) &&
           (raw ? read_raw(input, &array, *raw, tensor)
                : read_typed(input, &array, contents, tensor));
}

static bool read_inputs(Wire message, JobRequest *request, Error *error) {
    size_t count = wire_count(message, REQUEST_INPUTS);
    size_t raw_count = wire_count(message, REQUEST_RAW_INPUTS);
    if (raw_count && raw_count != count)
        return fail(error, ERROR_INVALID_DATA, "raw_input_contents",
                    "raw_input_contents has %zu entries for %zu inputs; give one for each",
                    raw_count, count);
    request->steps.input_field = "inputs[0]";
    Wire raws = message;
    Element input;
    input.error = error;
    WireField field, raw_field;
    for (size_t i = 0; wire_find(&message, REQUEST_INPUTS, &field); i++) {
        bool is_raw = raw_count && wire_find(&raws, REQUEST_RAW_INPUTS, &raw_field);
        WireBytes raw = is_raw ? wire_bytes(&raw_field) : (WireBytes){0};
        if (!open_element(&field, "inputs", i, &input) ||
            !read_input(&input, is_raw ? &raw : NULL, request))
            return false;
    }
    return true;
}

static bool read_outputs(Wire message, const Model *model, Infer *infer, Error *error) {
    Element output;
    output.error = error;
    Parameters parameters;
    WireField field;
    for (size_t i = 0; wire_find(&message, REQUEST_OUTPUTS, &field); i++)
        if (!open_element(&field, "outputs", i, &output) ||
            !read_parameters(output.message, OUTPUT_PARAMETERS, output.field, &parameters, error) ||
            !infer_ask_for(infer, model, output.name,
                           (Output){.binary = true, .classes = parameters.classification},
                           output.field, error))
            return false;
    return true;
}

static bool read_request(Wire message, JobRequest *request, Infer *infer, Error *error) {
    Parameters parameters;
    if (!read_parameters(message, REQUEST_PARAMETERS, "", &parameters, error))
        return false;
    infer_set_schedule(infer, request, parameters.priority, parameters.timeout);
    infer->binary = true;
    WireBytes id = wire_last_bytes(message, REQUEST_ID);
    if (id.size > 0)
        buffer_append(&infer->id, id.bytes, id.size);
    return !infer->id.failed && read_outputs(message, request->model, infer, error) &&
           read_inputs(message, request, error);
}

bool infer_read_protobuf(Body body, JobRequest *request, Infer *infer, Error *error) {
    WireFault fault = {0};
    error->code = ERROR_NONE;
    bool done = read_request(wire_open(body.bytes, body.size, "ModelInferRequest", &fault), request,
                             infer, error);
    // After a fault the message seems empty, so the fault is the cause of any other error.
    return wire_check(&fault, error) && (done || (!error->code && fail_out_of_memory(error)));
}
