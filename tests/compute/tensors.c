// Fills tensors with given or random values.
#include "tests/compute/tensors.h"

#include <stdio.h>
#include <string.h>

#include "compute/tensor/number.h"

Shape shape_transposed(Shape shape) {
    Shape result = shape;
    result.dims[shape.rank - 2] = shape.dims[shape.rank - 1];
    result.dims[shape.rank - 1] = shape.dims[shape.rank - 2];
    return result;
}

static Tensor *tensor_blank(DType dtype, const Shape *shape) {
    Error error = {0};
    Tensor *tensor = tensor_create(dtype, shape, &error);
    if (!tensor)
        ck_abort_msg("%s", error.message);
    return tensor;
}

Tensor *tensor_filled(DType dtype, Shape shape, double value) {
    Tensor *tensor = tensor_blank(dtype, &shape);
    uint64_t code = code_from_double(dtype, value);
    for (size_t i = 0, count = shape_count(&shape); i < count; i++)
        code_store(dtype, tensor->data, i, code);
    return tensor;
}

static uint64_t random_code(Random *random, DType dtype) {
    if (dtype == DTYPE_FP8E8M0) // it has no sign
        return code_from_double(dtype, (random_unit(random) + 1) / 2);
    if (dtype_is_float(dtype))
        return code_from_double(dtype, random_unit(random));
    return random_bits(random) >> (dtype == DTYPE_BOOL ? 63 : 64 - dtype_bits(dtype));
}

Tensor *tensor_random(Random *random, DType dtype, Shape shape) {
    Tensor *tensor = tensor_blank(dtype, &shape);
    for (size_t i = 0, count = shape_count(&shape); i < count; i++)
        code_store(dtype, tensor->data, i, random_code(random, dtype));
    return tensor;
}

Tensor *tensor_of(DType dtype, Shape shape, const double *values) {
    Tensor *tensor = tensor_blank(dtype, &shape);
    for (size_t i = 0, count = shape_count(&shape); i < count; i++)
        tensor_set(tensor, i, values[i]);
    return tensor;
}

Tensor *tensor_between(Random *random, DType dtype, Shape shape, double low, double high) {
    Tensor *tensor = tensor_blank(dtype, &shape);
    for (size_t i = 0, count = shape_count(&shape); i < count; i++)
        tensor_set(tensor, i, low + (high - low) * (random_unit(random) + 1) / 2);
    return tensor;
}

Tensor *tensor_any_bits(Random *random, DType dtype, Shape shape) {
    Tensor *tensor = tensor_blank(dtype, &shape);
    for (size_t i = 0, count = shape_count(&shape); i < count; i++)
        code_store(dtype, tensor->data, i, random_bits(random));
    return tensor;
}

QuantisationSpec spec_of(Tensor *scale, Tensor *zero_point, Shape block) {
    return (QuantisationSpec){scale, zero_point, .has_block = block.rank > 0, .block = block};
}

Tensor *tensor_quantised(Tensor *tensor, QuantisationSpec spec) {
    Error error = {0};
    if (!quantisation_resolve(&spec, tensor->dtype, &tensor->shape, "x", &tensor->quantisation,
                              &error))
        ck_abort_msg("%s", error.message);
    quantisation_spec_clear(&spec);
    return tensor;
}

Tensor *tensor_guarded(const Tensor *tensor, GuardSide side) {
    if (!tensor)
        return NULL;
    void *data = guard_alloc(tensor_bytes(tensor), side);
    memcpy(data, tensor->data, tensor_bytes(tensor));
    Error error = {0};
    Tensor *copy = tensor_wrap(tensor->dtype, &tensor->shape, data, guard_free, data, &error);
    if (!copy)
        ck_abort_msg("%s", error.message);
    copy->quantisation = tensor->quantisation;
    copy->quantisation.scale = tensor_guarded(tensor->quantisation.scale, side);
    copy->quantisation.zero_point = tensor_guarded(tensor->quantisation.zero_point, side);
    return copy;
}

void tensor_set(Tensor *tensor, size_t index, double value) {
    code_store(tensor->dtype, tensor->data, index, code_from_double(tensor->dtype, value));
}

bool tensor_identical(const Tensor *a, const Tensor *b) {
    return a->dtype == b->dtype && shape_equal(&a->shape, &b->shape) &&
           memcmp(a->data, b->data, tensor_bytes(a)) == 0;
}

TensorText tensor_text(const Tensor *tensor) {
    TensorText result = {"none"};
    if (tensor)
        snprintf(result.text, sizeof result.text, "%s%s", dtype_name(tensor->dtype),
                 shape_text(&tensor->shape).text);
    return result;
}
