// Turns quantisation as clients write it into the one form that back ends read.
#include "compute/tensor/quantisation.h"

#include "compute/base/checked.h"
#include "compute/tensor/range.h"

void quantisation_spec_clear(QuantisationSpec *spec) {
    tensor_release(spec->scale);
    tensor_release(spec->zero_point);
    *spec = (QuantisationSpec){0};
}

Quantisation quantisation_share(const Quantisation *quantisation) {
    tensor_retain(quantisation->scale);
    tensor_retain(quantisation->zero_point);
    return *quantisation;
}

void quantisation_clear(Quantisation *quantisation) {
    tensor_release(quantisation->scale);
    tensor_release(quantisation->zero_point);
    quantisation->scale = quantisation->zero_point = NULL;
    quantisation->shift = SHIFT_NONE;
}

static int axis_of(const QuantisationSpec *spec, const Shape *shape) {
    return spec->axis < 0 ? spec->axis + shape->rank : spec->axis;
}

// One entry for each block, or for each value without blocks.
static Shape entries_shape(const QuantisationSpec *spec, const Shape *shape) {
    Shape entries = *shape;
    for (int axis = 0; spec->has_block && axis < shape->rank; axis++)
        entries.dims[axis] = ceil_div(shape->dims[axis], spec->block.dims[axis]);
    return entries;
}

static Shape along_axis(int rank, int axis, size_t count) {
    Shape shape = {.rank = rank};
    for (int i = 0; i < rank; i++)
        shape.dims[i] = i == axis ? count : 1;
    return shape;
}

Shape quantisation_automatic_shape(const QuantisationSpec *spec, const Shape *shape) {
    Shape entries = entries_shape(spec, shape);
    if (spec->has_block || shape->rank == 0)
        return entries;
    if (spec->has_axis)
        return along_axis(shape->rank, axis_of(spec, shape), shape->dims[axis_of(spec, shape)]);
    entries.dims[shape->rank - 1] = 1;
    return entries;
}

static bool check_layout(const QuantisationSpec *spec, const Shape *shape, const char *field,
                         Error *error) {
    FieldPath path = field_path(field, spec->has_block ? "block" : "axis");
    if ((spec->has_block || spec->has_axis) && !spec->scale && !spec->zero_point &&
        !spec->automatic)
        return fail(error, ERROR_MISSING_FIELD, field_path(field, "scale").text,
                    "%s needs a scale or a zero_point beside it", path.text);
    if (spec->has_block && spec->block.rank != shape->rank)
        return fail(error, ERROR_SHAPE_MISMATCH, path.text,
                    "%s is %s and the data is %s: give one block size for each axis", path.text,
                    shape_text(&spec->block).text, shape_text(shape).text);
    if (spec->has_block && shape_count(&spec->block) == 0)
        return fail(error, ERROR_INVALID_VALUE, path.text, "%s is %s: sizes must be at least 1",
                    path.text, shape_text(&spec->block).text);
    path = field_path(field, "axis");
    if (spec->has_axis && (spec->axis < -shape->rank || spec->axis >= shape->rank))
        return fail(error, ERROR_INVALID_VALUE, path.text,
                    "%s is %d, but the data is %s and has no such axis", path.text, spec->axis,
                    shape_text(shape).text);
    return true;
}

// The shape under which `given` lines up with the data.
static bool align_parameter(const Shape *given, const QuantisationSpec *spec, const Shape *shape,
                            const char *path, Shape *aligned, Error *error) {
    if (given->rank == shape->rank)
        *aligned = *given;
    else if (shape_count(given) == 1)
        *aligned = (Shape){0};
    else if (given->rank == 1 && spec->has_axis)
        *aligned = along_axis(shape->rank, axis_of(spec, shape), given->dims[0]);
    else
        return fail(error, ERROR_SHAPE_MISMATCH, path,
                    "%s is %s and the data is %s: give one value, a tensor of the data's rank, or "
                    "a 1-D tensor with \"axis\"",
                    path, shape_text(given).text, shape_text(shape).text);
    Shape entries = entries_shape(spec, shape);
    if (!shape_broadcasts_to(aligned, &entries))
        return fail(error, ERROR_SHAPE_MISMATCH, path,
                    "%s lines up as %s, but data of %s %s takes %s, where any size may be 1", path,
                    shape_text(aligned).text, shape_text(shape).text,
                    spec->has_block ? "in these blocks" : "without \"block\"",
                    shape_text(&entries).text);
    return true;
}

static bool resolve_parameter(Tensor *given, const QuantisationSpec *spec, DType dtype,
                              const Shape *shape, FieldPath path, Tensor **result, Error *error) {
    if (!given)
        return true;
    if (tensor_is_quantised(given))
        return fail(error, ERROR_INVALID_VALUE, path.text,
                    "%s has a scale or zero_point of its own; give plain values", path.text);
    if (dtype == DTYPE_FP64 && given->as_fp64)
        given = given->as_fp64;
    Shape aligned;
    if (!align_parameter(&given->shape, spec, shape, path.text, &aligned, error))
        return false;
    *result = shape_equal(&aligned, &given->shape) ? tensor_retain(given)
                                                   : tensor_reshape(given, &aligned, error);
    return *result != NULL;
}

static Shift classify_shift(const Tensor *zero_point, DType dtype) {
    if (!zero_point)
        return SHIFT_NONE;
    if (dtype_is_float(zero_point->dtype) || dtype_is_float(dtype))
        return SHIFT_FLOAT;
    bool in_range =
        zero_point->dtype == dtype ||
        tensor_holds_integers(zero_point, (double)dtype_min(dtype), (double)dtype_max(dtype));
    return in_range ? SHIFT_IN_RANGE : SHIFT_WIDE;
}

bool quantisation_resolve(const QuantisationSpec *spec, DType dtype, const Shape *shape,
                          const char *field, Quantisation *result, Error *error) {
    *result = (Quantisation){.blocked = spec->has_block};
    for (int axis = 0; axis < MAX_RANK; axis++)
        result->block[axis] =
            spec->has_block && axis < spec->block.rank ? spec->block.dims[axis] : 1;
    if (!check_layout(spec, shape, field, error))
        return false;
    if (spec->automatic && spec->zero_point)
        return fail(error, ERROR_INVALID_VALUE, field_path(field, "zero_point").text,
                    "a scale of \"auto\" picks its own zero point; leave %s out",
                    field_path(field, "zero_point").text);
    if (!resolve_parameter(spec->scale, spec, dtype, shape, field_path(field, "scale"),
                           &result->scale, error) ||
        !resolve_parameter(spec->zero_point, spec, dtype, shape, field_path(field, "zero_point"),
                           &result->zero_point, error)) {
        quantisation_clear(result);
        return false;
    }
    result->shift = classify_shift(spec->zero_point, dtype);
    return true;
}
