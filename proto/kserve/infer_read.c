// Reads an inference request. Members that we do not know are passed over, as the protocol expects.
#include <stdio.h>
#include <string.h>

#include "compute/base/checked.h"
#include "proto/json/numbers.h"
#include "proto/kserve/infer_json.h"
#include "proto/kserve/infer_texts.h"
#include "proto/kserve/members.h"
#include "proto/model/of_text.h"

// An element of a list, with room for the name that errors give it.
typedef struct {
    char name[32];
    Field field, parameters;
} Element;

static bool forbid_v1_fields(const Field *object) {
    for (size_t i = 0; object->value && V1_FIELDS[i]; i++) {
        Field field = field_member(object, V1_FIELDS[i]);
        if (field.value)
            return field_fail(&field, ERROR_UNKNOWN_FIELD, NO_V1_FIELD);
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
    Field region = field_member(&element->parameters, "shared_memory_region");
    return !region.value || field_fail(&region, ERROR_INVALID_VALUE, NO_SHARED_MEMORY);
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

// The inputs take their bytes in turn, from `array->offset`. The last one must end the tail.
static bool read_tail(const Field *size_field, const Array *array, bool is_last, Tensor **tensor) {
    const JsonReader *reader = size_field->reader;
    int64_t size = 0;
    if (!field_read_integer(size_field, 0, INT64_MAX, &size))
        return false;
    if ((size_t)size != array_bytes(array))
        return field_fail(size_field, ERROR_INVALID_DATA, "is %zu, but %s %s takes %zu bytes",
                          (size_t)size, DTYPES[array->dtype].kserve, shape_text(&array->shape).text,
                          array_bytes(array));
    size_t left = reader->tail.size - array->offset;
    if (is_last ? (size_t)size != left : (size_t)size > left)
        return field_fail(size_field, ERROR_INVALID_DATA,
                          "is %zu, but %zu bytes follow the JSON%s; " JSON_LENGTH_HEADER
                          " must give the length of the JSON alone",
                          (size_t)size, left, array->offset ? " and the earlier inputs" : "");
    *tensor = size ? array_load(array, &reader->tail, reader->error)
                   : tensor_create(array->dtype, &array->shape, reader->error);
    return *tensor;
}

static bool check_one_form(const Field *data, const Field *size) {
    return !data->value || !size->value ||
           field_fail(data, ERROR_INVALID_VALUE,
                      "cannot stand beside \"binary_data_size\"; leave one out");
}

static bool read_data(const Element *input, Array *array, bool is_last, Tensor **tensor) {
    Field data = field_member(&input->field, "data");
    Field size = field_member(&input->parameters, "binary_data_size");
    if (!check_one_form(&data, &size))
        return false;
    if (size.value) {
        bool done = read_tail(&size, array, is_last, tensor);
        array->offset += array_bytes(array);
        return done;
    }
    size_t left = data.reader->tail.size - array->offset;
    if (is_last && left > 0)
        return field_fail(&size, ERROR_MISSING_FIELD, "is required, as %zu bytes follow the JSON%s",
                          left, array->offset ? " and the earlier inputs" : "");
    return field_require(&input->field, "data", &data) &&
           (*tensor = numbers_read_tensor(&data, array->dtype, &array->shape));
}

static bool read_name(const Element *element, const char **name) {
    Field field;
    return field_require(&element->field, "name", &field) && field_read_string(&field, name);
}

// It is the model's only input, so it has all of the tail.
static bool read_texts(const Element *input, JobRequest *request) {
    const JsonReader *reader = input->field.reader;
    Field datatype, dims, data = field_member(&input->field, "data");
    Field size_field = field_member(&input->parameters, "binary_data_size");
    const char *type = "";
    Shape shape;
    int64_t size = 0;
    if (!field_require(&input->field, "datatype", &datatype) ||
        !field_read_string(&datatype, &type) || !field_require(&input->field, "shape", &dims) ||
        !field_read_shape(&dims, &shape) ||
        !infer_expect_texts(request, type, &shape, input->name, reader->error) ||
        !field_read_integer(&size_field, 0, INT64_MAX, &size) ||
        !check_one_form(&data, &size_field))
        return false;
    if ((size_t)size != reader->tail.size)
        return field_fail(&size_field, ERROR_INVALID_DATA,
                          "must be %zu, as so many bytes follow the JSON", reader->tail.size);
    return size_field.value ? infer_unpack_texts(request, reader->tail.bytes, reader->tail.size,
                                                 input->name, reader->error)
                            : field_require(&input->field, "data", &data) &&
                                  infer_read_texts(request, &data, input->name);
}

// `array` comes from the input before, for its offset in the tail.
static bool read_input(const Element *input, bool is_last, Array *array, JobRequest *request) {
    Error *error = input->field.reader->error;
    const char *name = "";
    size_t index;
    if (!read_name(input, &name) || !infer_find_input(request, name, input->name, &index, error))
        return false;
    if (model_as_text(request->model))
        return read_texts(input, request);
    return read_type(&input->field, array) &&
           infer_check_input(request->model, index, array, input->name, error) &&
           read_data(input, array, is_last, request_input(request, index));
}

static bool read_inputs(const Field *root, JobRequest *request) {
    const Model *model = request->model;
    Field list;
    size_t count;
    if (!field_require(root, "inputs", &list) || !count_elements(&list, &count))
        return false;
    if (model->steps && count != 1)
        return field_fail(&list, ERROR_INVALID_VALUE,
                          "has %zu tensors, but the model takes just one, \"%s\"", count,
                          model->signature.inputs.ports->name);
    request->steps.input_field = "inputs[0]";
    Array array = {0};
    for (size_t i = 0; i < count; i++) {
        Element input;
        if (!open_element(&list, i, &input) || !read_input(&input, i + 1 == count, &array, request))
            return false;
    }
    return true;
}

static bool read_output(const Element *element, const Model *model, Infer *infer) {
    Field binary = field_member(&element->parameters, "binary_data");
    Field classification = field_member(&element->parameters, "classification");
    Output output = {.binary = infer->binary};
    const char *name = "";
    int64_t classes = 0;
    if (!read_name(element, &name) || !field_read_bool(&binary, &output.binary) ||
        !field_read_integer(&classification, 0, INT64_MAX, &classes))
        return false;
    output.classes = classes;
    return infer_ask_for(infer, model, name, output, element->name, element->field.reader->error);
}

static bool read_outputs(const Field *root, const Model *model, Infer *infer) {
    Field list = field_member(root, "outputs");
    size_t count;
    if (!count_elements(&list, &count))
        return false;
    for (size_t i = 0; i < count; i++) {
        Element element;
        if (!open_element(&list, i, &element) || !read_output(&element, model, infer))
            return false;
    }
    return true;
}

static bool read_schedule(const Field *parameters, const Infer *infer, JobRequest *request) {
    Field priority_field = field_member(parameters, "priority");
    Field timeout_field = field_member(parameters, "timeout");
    int64_t priority = 0, timeout = 0;
    if (!field_read_integer(&priority_field, 0, INT64_MAX, &priority) ||
        !field_read_integer(&timeout_field, 0, INT64_MAX, &timeout))
        return false;
    infer_set_schedule(infer, request, priority, timeout);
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

static bool read_request(const JsonReader *reader, JobRequest *request, Infer *infer) {
    Field root = field_root(reader), parameters;
    if (!open_object(&root, &parameters))
        return false;
    Field binary = field_member(&parameters, "binary_data_output");
    return read_id(&root, infer) && field_read_bool(&binary, &infer->binary) &&
           read_schedule(&parameters, infer, request) &&
           read_outputs(&root, request->model, infer) && read_inputs(&root, request);
}

bool infer_read(Body body, JobRequest *request, Infer *infer, Error *error) {
    JsonReader reader = {.tail = body.tail, .error = error};
    bool done = document_parse(&reader.document, body.bytes, body.size, error) &&
                read_request(&reader, request, infer);
    document_clear(&reader.document);
    return done;
}

bool infer_read_raw(Body body, JobRequest *request, Infer *infer, Error *error) {
    ModelPorts inputs = request->model->signature.inputs;
    const ModelPort *port = inputs.ports;
    if (inputs.count != 1 || port->is_text || port->shape.rank == ANY_RANK)
        return fail(error, ERROR_INVALID_DATA, JSON_LENGTH_HEADER,
                    JSON_LENGTH_HEADER " is 0, so the body is the input alone, but that needs a "
                                       "model with one input of numbers, and of a known rank");
    Array array = {.dtype = port->dtype, .shape = signature_fill_shape(port->shape, 1)};
    if (!infer_check_dtype("input", array.dtype, false, error))
        return false;
    // The last open axis takes up the bytes, and any others are 1.
    for (int axis = array.shape.rank - 1; axis >= 0; axis--) {
        if (port->shape.dims[axis] == ANY_SIZE) {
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
    infer_set_schedule(infer, request, 0, 0);
    request->steps.input_field = "the body";
    Source source = {.bytes = body.bytes, .size = body.size};
    return (*request_input(request, 0) = array_load(&array, &source, error)) != NULL;
}
