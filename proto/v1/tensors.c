// Tells the forms of a tensor apart, and reads the quantisation that tensors and targets share.
#include "proto/v1/tensors.h"

#include <string.h>

#include "proto/json/numbers.h"
#include "proto/v1/bindings.h"
#include "proto/v1/layout.h"
#include "proto/v1/members.h"

#define QUANTISATION_KEYS (KEY(SCALE) | KEY(ZERO_POINT) | KEY(AXIS) | KEY(BLOCK))
#define INLINE_KEYS (KEY(DTYPE) | KEY(SHAPE) | KEY(DATA) | KEY(OFFSET) | KEY(ROW_BYTES))

static bool read_quantisation(const Members *members, DType dtype, QuantisationSpec *spec) {
    const char *scale_text = json_string_value(member(members, KEY_SCALE)->value);
    spec->automatic = scale_text && strcmp(scale_text, "auto") == 0;
    spec->has_axis = members->present & KEY(AXIS);
    spec->has_block = members->present & KEY(BLOCK);
    int64_t axis = 0;
    if (!field_read_integer(member(members, KEY_AXIS), -MAX_RANK, MAX_RANK - 1, &axis))
        return false;
    spec->axis = (int)axis;
    return field_read_shape(member(members, KEY_BLOCK), &spec->block) &&
           (spec->automatic || read_tensor(member(members, KEY_SCALE), DTYPE_NONE, &spec->scale)) &&
           read_tensor(member(members, KEY_ZERO_POINT), dtype, &spec->zero_point);
}

static bool quantise(const Members *members, Tensor *tensor) {
    // The fp64 reading would lack the quantisation.
    tensor_forget_bare(tensor);
    QuantisationSpec spec = {0};
    bool done = read_quantisation(members, tensor->dtype, &spec) &&
                (!spec.automatic ||
                 members_forbid(members, KEY(SCALE), "may be \"auto\" only in a target")) &&
                quantisation_resolve(&spec, tensor->dtype, &tensor->shape,
                                     field_spell(members->object).text, &tensor->quantisation,
                                     members->object->reader->error);
    quantisation_spec_clear(&spec);
    return done;
}

static bool read_ref(const Members *members, Tensor **result) {
    const Field *ref = member(members, KEY_REF);
    const JsonReader *reader = members->object->reader;
    const char *name = "";
    if (!members_forbid(members, INLINE_KEYS, "cannot stand beside \"ref\"; leave one out") ||
        !field_read_string(ref, &name))
        return false;
    Tensor *stored =
        reader->catalog ? reader->catalog->find_tensor(reader->catalog->context, name) : NULL;
    if (!stored)
        return field_fail(ref, ERROR_NOT_FOUND,
                          "is \"%.160s\", and no tensor is stored under that name; GET /v1/tensors "
                          "lists those that are",
                          name);
    *result = stored;
    if (!(members->present & QUANTISATION_KEYS))
        return true;
    if (tensor_is_quantised(stored))
        return members_forbid(members, QUANTISATION_KEYS,
                              "cannot override a stored tensor's own quantisation; store the "
                              "tensor anew, or without it");
    // Others share the stored tensor, so the quantisation goes on a view of it.
    *result = tensor_reshape(stored, &stored->shape, reader->error);
    tensor_release(stored);
    return *result;
}

// "NaN" and "Infinity" are base64 too, and only the number of values tells which is meant.
static bool is_base64(const Field *data, const Shape *shape) {
    const Span *span = field_span(data);
    return span && span->kind == SPAN_STRING &&
           ((shape && shape_count(shape) != 1) || !numbers_present(data));
}

static bool read_row_bytes(const Field *field, Layout *layout) {
    int64_t row_bytes = 0;
    if (!field_read_integer(field, 0, INT64_MAX, &row_bytes))
        return false;
    layout->padded = field->value;
    layout->row_bytes = row_bytes;
    size_t columns = shape_columns(&layout->shape);
    size_t needed = dtype_bytes(layout->dtype, columns);
    return !layout->padded || layout->row_bytes >= needed ||
           field_fail(field, ERROR_INVALID_VALUE, "is %zu, but a row of %zu %s values takes %zu",
                      layout->row_bytes, columns, dtype_name(layout->dtype), needed);
}

static bool read_inline(const Members *members, DType bare, Tensor **result) {
    const Field *data = member(members, KEY_DATA);
    Layout layout = {.dtype = bare};
    bool in_tail = members->present & KEY(OFFSET);
    if (!(in_tail
              ? members_forbid(members, KEY(DATA), "cannot stand beside \"offset\"; leave one out")
              : members_require(members, KEY(DATA))) ||
        !field_read_dtype(member(members, KEY_DTYPE), &layout.dtype) ||
        !field_read_shape(member(members, KEY_SHAPE), &layout.shape) ||
        !field_check_addressable(member(members, KEY_SHAPE), &layout.shape))
        return false;
    const Shape *shape = members->present & KEY(SHAPE) ? &layout.shape : NULL;
    if (in_tail || is_base64(data, shape))
        return members_require(members, KEY(DTYPE) | KEY(SHAPE)) &&
               read_row_bytes(member(members, KEY_ROW_BYTES), &layout) &&
               (*result = in_tail ? layout_read_tail(member(members, KEY_OFFSET), &layout)
                                  : layout_read_base64(data, &layout));
    return members_forbid(members, KEY(ROW_BYTES), "goes only with base64 data or an offset") &&
           (*result = numbers_read_tensor(data, layout.dtype, shape));
}

static bool read_any_form(const Field *field, DType bare, Tensor **result) {
    if (!json_is_object(field->value))
        return numbers_present(field)
                   ? (*result = numbers_read_tensor(field, bare, NULL)) != NULL
                   : field_fail_type(field, "a tensor: numbers, {\"dtype\", \"shape\", \"data\"} "
                                            "or {\"ref\": NAME}");
    Members members;
    return members_read(field, INLINE_KEYS | KEY(REF) | QUANTISATION_KEYS, &members) &&
           (members.present & KEY(REF) ? read_ref(&members, result)
                                       : read_inline(&members, bare, result)) &&
           (!(members.present & QUANTISATION_KEYS) || quantise(&members, *result));
}

bool read_tensor(const Field *field, DType bare, Tensor **result) {
    if (!field->value)
        return true;
    if (!field->reader->bindings)
        return read_any_form(field, bare, result);
    *result = bindings_recall(field);
    if (!*result && !read_any_form(field, bare, result))
        return false;
    bindings_note(field, *result);
    return true;
}

bool came_as_numbers(const Field *field, const Tensor *tensor) {
    if (!json_is_object(field->value))
        return true;
    Field data = field_member(field, "data");
    return data.value && !is_base64(&data, &tensor->shape);
}

bool read_target(const Field *field, Target *target) {
    if (!field->value || json_is_string(field->value))
        return field_read_dtype(field, &target->dtype);
    if (!json_is_object(field->value))
        return field_fail_type(field, "a dtype, or an object with \"dtype\"");
    Members members;
    bool saturate = true;
    bool done = members_read(field, KEY(DTYPE) | QUANTISATION_KEYS | KEY(SATURATE), &members) &&
                members_require(&members, KEY(DTYPE)) &&
                field_read_dtype(member(&members, KEY_DTYPE), &target->dtype) &&
                field_read_bool(member(&members, KEY_SATURATE), &saturate) &&
                read_quantisation(&members, target->dtype, &target->quantisation);
    target->overflows = !saturate;
    return done;
}
