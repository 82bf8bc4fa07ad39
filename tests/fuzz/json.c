// Lifting finds what plain jansson finds, and lifted numbers have the values that libc gives them.
#include <stdlib.h>

#include "proto/json/numbers.h"
#include "tests/fuzz/support.h"
#include "tests/proto/plain_json.h"

static bool has_shape(json_t *value, const Shape *shape, int axis) {
    if (axis == shape->rank)
        return json_is_real(value);
    bool fits = json_is_array(value) && json_array_size(value) == shape->dims[axis];
    for (size_t i = 0; fits && i < json_array_size(value); i++)
        fits = has_shape(json_array_get(value, i), shape, axis + 1);
    return fits;
}

// Whether the value is a number or a regular array of numbers.
static bool find_shape(json_t *value, Shape *shape) {
    *shape = (Shape){0};
    for (json_t *first = value; json_is_array(first) && shape->rank < MAX_RANK;
         first = json_array_get(first, 0))
        shape->dims[shape->rank++] = json_array_size(first);
    return has_shape(value, shape, 0);
}

static void check_values(const Source *input, const Tensor *tensor) {
    char *text = strndup(input->bytes, input->size), *at = text;
    require(text);
    for (size_t i = 0; i < shape_count(&tensor->shape); i++) {
        at += strcspn(at, "-0123456789");
        require(((const float *)tensor->data)[i] == strtof(at, NULL));
        require(((const double *)tensor->as_fp64->data)[i] == strtod(at, &at));
    }
    free(text);
}

static void check_numbers(const Source *input, const JsonReader *reader) {
    Field root = field_root(reader);
    Tensor *tensor = numbers_read_tensor(&root, DTYPE_NONE, NULL);
    accepted(tensor, reader->error);
    json_t *expected = plain_json_load(input->bytes, input->size, NULL);
    Shape shape;
    if (find_shape(expected, &shape)) {
        require(tensor && shape_equal(&tensor->shape, &shape));
        check_values(input, tensor);
    } else if (expected && tensor) {
        require(tensor->dtype == DTYPE_BOOL || memchr(input->bytes, '"', input->size));
    }
    json_decref(expected);
    tensor_release(tensor);
}

void fuzz_one(const Source *input) {
    Error error = {0};
    JsonReader reader = {.error = &error};
    bool parsed = document_parse(&reader.document, input->bytes, input->size, &error);
    require(plain_json_agrees(input->bytes, input->size, &reader.document, &error));
    if (accepted(parsed, &error))
        check_numbers(input, &reader);
    document_clear(&reader.document);

    require(document_parse_strings(&reader.document, input->bytes, input->size, &error) == parsed);
    require(plain_json_agrees(input->bytes, input->size, &reader.document, &error));
    document_clear(&reader.document);
}
