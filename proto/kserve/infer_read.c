// Reads an inference request. Members that we do not know are passed over, as the protocol expects.
#include <stdio.h>
#include <string.h>

#include "compute/base/checked.h"
#include "compute/base/pace.h"
#include "proto/json/numbers.h"
#include "proto/kserve/infer.h"
#include "proto/kserve/members.h"

// An element of a list, with room for the name that errors give it.
typedef struct {
    char name[32];
    Field field, parameters;
} Element;

// Fields of /v1 that change a result. KServe has no place for them, and to pass over one would
// answer another question than was asked.
static const char *const V1_FIELDS[] = {"top_k",      "k",       "largest", "allow",     "deny",
                                        "mask",       "steps",   "to",      "precision", "scale",
                                        "zero_point", "axis",    "block",   "row_bytes", "trans_a",
                                        "normalize",  "quantize"};

static bool forbid_v1_fields(const Field *object) {
    for (size_t i = 0; object->value && i < COUNT_OF(V1_FIELDS); i++) {
        Field field = field_member(object, V1_FIELDS[i]);
        if (field.value)
            return field_fail(&field, ERROR_UNKNOWN_FIELD,
                              "would change the answer, and KServe inference does not take it; put "
                              "it in the model's definition, or use /v1/run");
    }
    return true;
}

static bool open_object(const Field *object, Field *parameters) {
    return kserve_parameters(object, parameters) && forbid_v1_fields(object) &&
           forbid_v1_fields(parameters);
}

static bool count_elements(const Field *list, size_t *count) {
    *count = json_array_size(list->value);
    return !list->value || field_is_list_of_objects(list) ||
           field_fail_type(list, "a list of objects");
}

static bool open_element(const Field *list, size_t index, Element *element) {
    snprintf(element->name, sizeof element->name, "%s[%zu]", list->name, index);
    element->field =
        (Field){list->reader, list->parent, element->name, json_array_get(list->value, index)};
    if (!open_object(&element->field, &element->parameters))
        return false;
    // To pass over this one would send the answer to where the client does not look.
    Field region = field_member(&element->parameters, "shared_memory_region");
    return !region.value ||
           field_fail(&region, ERROR_INVALID_VALUE,
                      "asks for shared memory, which is not served; send tensors in the body");
}

static bool check_input_name(const Field *input, const char *expected) {
    Field field;
    const char *name = "";
    return field_require(input, "name", &field) && field_read_string(&field, &name) &&
           (strcmp(name, expected) == 0 ||
            field_fail(&field, ERROR_INVALID_VALUE,
                       "is \"%.130s\", but the model's input is \"%s\"", name, expected));
}

static bool read_type(const Field *input, Array *array) {
    Field datatype, shape;
    if (!field_require(input, "datatype", &datatype) ||
        !field_read_dtype(&datatype, &array->dtype) || !field_require(input, "shape", &shape) ||
        !field_read_shape(&shape, &array->shape))
        return false;
    if (!DTYPES[array->dtype].kserve)
        return field_fail(&datatype, ERROR_INVALID_VALUE,
                          "is %s, which KServe has no datatype for; use /v1/run",
                          dtype_name(array->dtype));
    return field_check_addressable(&shape, &array->shape);
}

// The steps would broadcast a column where a row was meant.
static bool check_width(const Field *input, const Signature *signature, const Shape *shape) {
    size_t width = shape_columns(&signature->input_shape);
    Field field = field_member(input, "shape");
    return !signature->declares_width || shape_columns(shape) == width ||
           field_fail(&field, ERROR_SHAPE_MISMATCH,
                      "is %s, but the model's input has a last axis of %zu", shape_text(shape).text,
                      width);
}

// A model has one input, so that takes the whole tail.
static bool read_tail(const Field *size_field, const Array *array, Tensor **tensor) {
    const JsonReader *reader = size_field->reader;
    int64_t size = 0;
    if (!field_read_integer(size_field, 0, INT64_MAX, &size))
        return false;
    if ((size_t)size != array_bytes(array))
        return field_fail(size_field, ERROR_INVALID_DATA, "is %zu, but %s %s takes %zu bytes",
                          (size_t)size, DTYPES[array->dtype].kserve, shape_text(&array->shape).text,
                          array_bytes(array));
    if ((size_t)size != reader->tail.size)
        return field_fail(size_field, ERROR_INVALID_DATA,
                          "is %zu, but %zu bytes follow the JSON; " JSON_LENGTH_HEADER
                          " must give the length of the JSON alone",
                          (size_t)size, reader->tail.size);
    *tensor = size ? array_load(array, &reader->tail, reader->error)
                   : tensor_create(array->dtype, &array->shape, reader->error);
    return *tensor;
}

static bool read_data(const Element *input, const Array *array, Tensor **tensor) {
    Field data = field_member(&input->field, "data");
    Field size = field_member(&input->parameters, "binary_data_size");
    if (data.value && size.value)
        return field_fail(&data, ERROR_INVALID_VALUE,
                          "cannot stand beside \"binary_data_size\"; leave one out");
    if (size.value)
        return read_tail(&size, array, tensor);
    if (data.reader->tail.size > 0)
        return field_fail(&size, ERROR_MISSING_FIELD, "is required, as %zu bytes follow the JSON",
                          data.reader->tail.size);
    return field_require(&input->field, "data", &data) &&
           (*tensor = numbers_read_tensor(&data, array->dtype, &array->shape));
}

static bool read_input(const Field *root, const Signature *signature, StepList *steps) {
    const char *name = signature->input_name;
    Field list;
    size_t count;
    if (!field_require(root, "inputs", &list) || !count_elements(&list, &count))
        return false;
    if (count != 1)
        return field_fail(&list, ERROR_INVALID_VALUE,
                          "has %zu tensors, but the model takes just one, \"%s\"", count, name);
    Element input;
    Array array = {0};
    steps->input_field = "inputs[0]";
    return open_element(&list, 0, &input) && check_input_name(&input.field, name) &&
           read_type(&input.field, &array) && check_width(&input.field, signature, &array.shape) &&
           read_data(&input, &array, &steps->input);
}

static bool read_output(const Element *element, Infer *infer) {
    Field name, binary = field_member(&element->parameters, "binary_data");
    Field classification = field_member(&element->parameters, "classification");
    Output output = {.binary = infer->binary};
    int kind = OUTPUT_VALUES;
    int64_t classes = 0;
    if (!field_require(&element->field, "name", &name) ||
        !field_read_choice(&name, OUTPUT_NAMES, OUTPUT_KIND_COUNT, &kind) ||
        !field_read_bool(&binary, &output.binary) ||
        !field_read_integer(&classification, 0, INT64_MAX, &classes))
        return false;
    output.kind = kind;
    output.classes = classes;
    if (classes && kind == OUTPUT_INDICES)
        return field_fail(&classification, ERROR_INVALID_VALUE,
                          "cannot rank indices; ask for it on \"output\"");
    for (size_t i = 0; i < infer->output_count; i++)
        if (infer->outputs[i].kind == output.kind)
            return field_fail(&name, ERROR_INVALID_VALUE, "asks for \"%s\" a second time",
                              OUTPUT_NAMES[kind]);
    infer->outputs[infer->output_count++] = output;
    return true;
}

static bool read_outputs(const Field *root, Infer *infer) {
    Field list = field_member(root, "outputs");
    size_t count;
    if (!count_elements(&list, &count))
        return false;
    for (size_t i = 0; i < count; i++) {
        Element element;
        if (!open_element(&list, i, &element) || !read_output(&element, infer))
            return false;
    }
    return true;
}

// To Triton a 0 means the default, for both.
static void set_schedule(JobRequest *request, int64_t priority, int64_t timeout_us) {
    request->priority = priority ? (int)size_min(priority, LOWEST_PRIORITY) : DEFAULT_PRIORITY;
    request->timeout_us = timeout_us ? timeout_us : DEFAULT_TIMEOUT_MS * INT64_C(1000);
    pace_rank(request->priority, request->timeout_us);
}

static bool read_schedule(const Field *parameters, JobRequest *request) {
    Field priority_field = field_member(parameters, "priority");
    Field timeout_field = field_member(parameters, "timeout");
    int64_t priority = 0, timeout = 0;
    if (!field_read_integer(&priority_field, 0, INT64_MAX, &priority) ||
        !field_read_integer(&timeout_field, 0, INT64_MAX, &timeout))
        return false;
    set_schedule(request, priority, timeout);
    return true;
}

static bool read_id(const Field *root, Infer *infer) {
    Field field = field_member(root, "id");
    const char *id = NULL;
    if (!field_read_string(&field, &id))
        return false;
    if (id)
        buffer_append_json_string(&infer->id, id);
    return !infer->id.failed || fail_out_of_memory(root->reader->error);
}

static bool read_request(const JsonReader *reader, const Signature *signature, JobRequest *request,
                         Infer *infer) {
    Field root = field_root(reader), parameters;
    if (!open_object(&root, &parameters))
        return false;
    Field binary = field_member(&parameters, "binary_data_output");
    return read_id(&root, infer) && field_read_bool(&binary, &infer->binary) &&
           read_schedule(&parameters, request) && read_outputs(&root, infer) &&
           read_input(&root, signature, &request->steps);
}

bool infer_read(Body body, const Signature *signature, JobRequest *request, Infer *infer,
                Error *error) {
    JsonReader reader = {.tail = body.tail, .error = error};
    bool done = document_parse(&reader.document, body.bytes, body.size, error) &&
                read_request(&reader, signature, request, infer);
    document_clear(&reader.document);
    return done;
}

bool infer_read_raw(Body body, const Signature *signature, JobRequest *request, Infer *infer,
                    Error *error) {
    Array array = {.dtype = signature->input_dtype,
                   .shape = signature_fill_shape(signature->input_shape, 1)};
    if (!infer_check_dtype("input", array.dtype, false, error))
        return false;
    // The last open axis takes up the bytes, and any others are 1.
    for (int axis = array.shape.rank - 1; axis >= 0; axis--) {
        if (signature->input_shape.dims[axis] == ANY_SIZE) {
            array.shape.dims[axis] = body.size / size_max(array_bytes(&array), 1);
            break;
        }
    }
    if (body.size == 0 || array_bytes(&array) != body.size)
        return fail(error, ERROR_INVALID_DATA, JSON_LENGTH_HEADER,
                    JSON_LENGTH_HEADER " is 0, so the body is the input alone, but its %zu bytes "
                                       "do not fill the shape that the model's metadata gives",
                    body.size);
    infer->binary = true;
    set_schedule(request, 0, 0);
    StepList *list = &request->steps;
    list->input_field = "the body";
    list->input = array_load(&array, &(Source){.bytes = body.bytes, .size = body.size}, error);
    return list->input;
}

bool infer_choose_outputs(Infer *infer, JobRequest *request, Error *error) {
    StepList *list = &request->steps;
    bool ranks = steps_top_k(list);
    if (infer->output_count == 0) {
        infer->outputs[infer->output_count++] = (Output){OUTPUT_VALUES, infer->binary, 0};
        if (ranks)
            infer->outputs[infer->output_count++] = (Output){OUTPUT_INDICES, infer->binary, 0};
    }
    size_t classes = 0;
    request->encoding = ENCODING_BINARY;
    for (size_t i = 0; i < infer->output_count; i++) {
        const Output *output = &infer->outputs[i];
        if (output->kind == OUTPUT_INDICES && !ranks)
            return fail(error, ERROR_INVALID_VALUE, "outputs",
                        "outputs asks for \"indices\", which only a model that ends in top_k has");
        if (!output->binary || output->classes)
            request->encoding = ENCODING_JSON;
        classes = size_max(classes, output->classes);
    }
    if (classes == 0 || ranks)
        return true;
    Step *step = steps_add(list, OP_TOP_K, "classification", error);
    if (step)
        step->top_k.k = classes;
    return step;
}

void infer_clear(Infer *infer) {
    buffer_clear(&infer->id);
}
