// One typing rule for each form of step.
#include "compute/steps/typing.h"

#include <math.h>

#include "compute/base/checked.h"
#include "compute/steps/bare.h"
#include "compute/tensor/number.h"
#include "compute/tensor/range.h"

// A step being checked, and the types it reads. An absent operand has DTYPE_NONE.
typedef struct {
    const StepList *list;
    Step *step;
    ValueType source, operand, addend;
    Error *error;
} Check;

static ValueType operand_type(const StepList *list, const Operand *operand) {
    if (*operand->variable)
        return steps_value_type(list, operand->value);
    if (!operand->tensor)
        return (ValueType){0};
    ValueType type = tensor_type(operand->tensor);
    type.lineage = 0; // of the constants, only b has a say in the final rounding
    return type;
}

static void widen_bare(Tensor **tensor) {
    Tensor *narrow = *tensor;
    if (narrow && narrow->as_fp64) {
        *tensor = tensor_retain(narrow->as_fp64);
        tensor_release(narrow);
    }
}

static bool is_fp64(const Tensor *tensor) {
    return tensor && tensor->dtype == DTYPE_FP64;
}

void widen_bare_input(StepList *list) {
    for (size_t i = 0; i < list->step_count; i++) {
        const Step *step = &list->steps[i];
        if (step->source == 0 &&
            (is_fp64(step->operand.tensor) || (step->beta != 0 && is_fp64(step->addend.tensor))))
            widen_bare(&list->input);
    }
}

static FieldPath source_name(const Check *check) {
    int source = check->step->source;
    const char *input = check->list->input_field;
    if (source == 0)
        return field_path(input ? input : "the input", "");
    return field_path("the value that reaches this step", "");
}

static DType float_lane(const Check *check) {
    bool wide = type_needs_fp64(&check->source) || type_needs_fp64(&check->operand) ||
                (check->step->beta != 0 && type_needs_fp64(&check->addend));
    return wide ? DTYPE_FP64 : DTYPE_FP32;
}

static bool yield(const Check *check, DType lane, DType dtype, const Shape *shape) {
    Step *step = check->step;
    if (!shape_is_addressable(shape))
        return fail(check->error, ERROR_TOO_LARGE, step->field,
                    "the result of %s would be %s, which is too large to address", step_label(step),
                    shape_text(shape).text);
    step->lane = lane;
    step->result = (ValueType){
        .dtype = dtype,
        .shape = *shape,
        .lineage = check->source.lineage | check->operand.lineage | check->addend.lineage,
    };
    return true;
}

static bool yield_float(const Check *check, const Shape *shape) {
    return yield(check, float_lane(check), float_lane(check), shape);
}

// An integer stays the integer it is; anything else becomes a float.
static bool yield_like_source(const Check *check, const Shape *shape) {
    return type_is_integer(&check->source)
               ? yield(check, DTYPE_INT64, type_integer_dtype(&check->source), shape)
               : yield_float(check, shape);
}

static bool require(const Check *check, bool present, const char *key) {
    if (present)
        return true;
    FieldPath path = field_path(check->step->field, key);
    return fail(check->error, ERROR_MISSING_FIELD, path.text, "%s needs the tensor %s",
                OPS[check->step->op].name, path.text);
}

static bool require_an_axis(const Check *check, const Shape *shape, FieldPath name,
                            const char *field) {
    return shape->rank > 0 ||
           fail(check->error, ERROR_SHAPE_MISMATCH, field,
                "%s is a single number, and %s needs at least one axis: give it shape [1]",
                name.text, OPS[check->step->op].name);
}

static bool require_source_axis(const Check *check) {
    return check->source.shape.rank > 0 ||
           require_an_axis(check, &check->source.shape, source_name(check),
                           check->step->source ? check->step->field : check->list->input_field);
}

static bool require_broadcast_to(const Check *check, const Shape *given, const char *key,
                                 const Shape *shape) {
    if (shape_broadcasts_to(given, shape))
        return true;
    FieldPath path = field_path(check->step->field, key);
    return fail(check->error, ERROR_SHAPE_MISMATCH, path.text,
                "%s is %s, which does not broadcast to %s; from the last axis back, each size must "
                "be the same or 1",
                path.text, shape_text(given).text, shape_text(shape).text);
}

static Shape batch_shape(Shape matrices) {
    matrices.rank = matrices.rank > 2 ? matrices.rank - 2 : 0;
    return matrices;
}

static bool fail_depths(const Check *check, const MatmulSizes *sizes) {
    const Step *step = check->step;
    FieldPath path = field_path(step->field, "b");
    const char *hint =
        "; b needs a row for each column of the left operand, so check their order and shapes";
    if (check->operand.shape.rank > 1 && sizes->columns == sizes->depth)
        hint = step->trans_b ? "; they would match without trans_b"
                             : "; they would match with \"trans_b\": true";
    return fail(check->error, ERROR_SHAPE_MISMATCH, path.text,
                "%s is %s%s and %s is %s%s: inner sizes %zu and %zu differ%s",
                source_name(check).text, shape_text(&check->source.shape).text,
                step->trans_a ? " transposed" : "", path.text,
                shape_text(&check->operand.shape).text, step->trans_b ? " transposed" : "",
                sizes->depth, sizes->b_depth, hint);
}

static bool fail_broadcast(const Check *check, const char *what) {
    FieldPath path = field_path(check->step->field, operand_key(check->step));
    return fail(check->error, ERROR_SHAPE_MISMATCH, path.text,
                "%s is %s and %s is %s: their %s do not broadcast; from the last axis back, sizes "
                "must be the same or 1",
                source_name(check).text, shape_text(&check->source.shape).text, path.text,
                shape_text(&check->operand.shape).text, what);
}

static bool type_matmul(Check *check) {
    const Step *step = check->step;
    const ValueType *a = &check->source, *b = &check->operand, *c = &check->addend;
    FieldPath b_path = field_path(step->field, "b");
    if (!require(check, step->operand.tensor, "b") || !require_source_axis(check) ||
        !require_an_axis(check, &b->shape, b_path, b_path.text))
        return false;
    Matmul matmul = step_matmul(step);
    MatmulSizes sizes = matmul_sizes(&a->shape, &b->shape, &matmul);
    if (sizes.depth != sizes.b_depth)
        return fail_depths(check, &sizes);
    Shape shape = batch_shape(a->shape), b_batch = batch_shape(b->shape);
    if (!shape_broadcast(&shape, &b_batch, &shape))
        return fail_broadcast(check, "batch dimensions");
    if (a->shape.rank > 1)
        shape.dims[shape.rank++] = sizes.rows;
    if (b->shape.rank > 1)
        shape.dims[shape.rank++] = sizes.columns;
    if (c->dtype && !require_broadcast_to(check, &c->shape, "c", &shape))
        return false;

    check->operand.lineage = 1U << b->dtype;
    if (!type_is_integer(a) || !type_is_integer(b) || !type_is_integer(c) || step->alpha != 1 ||
        step->beta != 1)
        return yield_float(check, &shape);
    bool fits = type_has_byte_codes(a) && type_has_byte_codes(b) && sizes.depth <= MAX_INT32_DEPTH;
    return yield(check, DTYPE_INT64, fits ? DTYPE_INT32 : DTYPE_INT64, &shape);
}

static bool is_wide_integer(const ValueType *type) {
    return type_is_integer(type) && !dtype_fits_fp32(type->dtype);
}

static bool type_binary(Check *check) {
    const ValueType *left = &check->source, *right = &check->operand;
    Shape shape;
    if (!require(check, right->dtype, "other"))
        return false;
    if (!shape_broadcast(&left->shape, &right->shape, &shape))
        return fail_broadcast(check, "shapes");
    bool compares = OPS[check->step->op].form == FORM_COMPARISON;
    if (type_is_integer(left) && type_is_integer(right)) {
        DType dtype = type_integer_dtype(left);
        if (dtype != type_integer_dtype(right))
            dtype = DTYPE_INT64;
        return yield(check, DTYPE_INT64, compares ? DTYPE_BOOL : dtype, &shape);
    }
    if (!compares)
        return yield_float(check, &shape);
    // In fp32, 2^24 + 1 would equal 2^24.
    bool wide = is_wide_integer(left) || is_wide_integer(right);
    return yield(check, wide ? DTYPE_FP64 : float_lane(check), DTYPE_BOOL, &shape);
}

static bool type_activation(Check *check) {
    return check->step->op == OP_RELU ? yield_like_source(check, &check->source.shape)
                                      : yield_float(check, &check->source.shape);
}

static bool type_row(Check *check) {
    return require_source_axis(check) && yield_float(check, &check->source.shape);
}

static bool type_layer_norm(Check *check) {
    const Step *step = check->step;
    const Shape *shape = &check->source.shape;
    if (!(step->epsilon >= 0) || isinf(step->epsilon)) {
        FieldPath path = field_path(step->field, "epsilon");
        return fail(check->error, ERROR_INVALID_VALUE, path.text,
                    "%s is %g: it must be finite and not negative", path.text, step->epsilon);
    }
    return type_row(check) && require_broadcast_to(check, &check->operand.shape, "weight", shape) &&
           require_broadcast_to(check, &check->addend.shape, "bias", shape);
}

static DType cast_lane(const Check *check) {
    const ValueType *source = &check->source, *target = &check->step->result;
    if (type_is_integer(source) && !type_is_quantised(target))
        return DTYPE_INT64;
    // fp32 would lose digits that the source has, or that a 32- or 64-bit target keeps.
    bool wide = is_wide_integer(source) || type_needs_fp64(target) ||
                (type_is_quantised(source) && !dtype_fits_fp32(source->dtype) &&
                 !dtype_fits_fp32(target->dtype));
    return wide ? DTYPE_FP64 : float_lane(check);
}

static bool type_cast(Check *check) {
    Step *step = check->step;
    const QuantisationSpec *spec = &step->to.quantisation;
    DType dtype = step->to.dtype;
    FieldPath path = field_path(step->field, "to");
    if (!dtype)
        return fail(check->error, ERROR_MISSING_FIELD, path.text, "a cast needs the dtype %s",
                    path.text);
    if (!dtype_can_hold_codes(dtype) && (spec->scale || spec->zero_point || spec->automatic))
        return fail(check->error, ERROR_INVALID_VALUE, path.text,
                    "%s is %s, which takes no scale or zero_point", path.text, dtype_name(dtype));
    if (check->source.dtype == DTYPE_FP64 && !step->own_input)
        widen_bare(&step->to.quantisation.scale);
    if (!quantisation_resolve(spec, dtype, &check->source.shape, path.text, &step->quantisation,
                              check->error))
        return false;
    step->result = value_type(dtype, &check->source.shape, &step->quantisation);
    if (spec->automatic) {
        step->result.scale_dtype = DTYPE_FP32;
        step->result.shift = DTYPES[dtype].kind == KIND_UNSIGNED ? SHIFT_IN_RANGE : SHIFT_NONE;
    }
    step->lane = cast_lane(check);
    return true;
}

static bool check_indices(const Check *check, const Tensor *indices, const char *key) {
    if (!indices)
        return true;
    FieldPath path = field_path(check->step->field, key);
    if (indices->as_fp64)
        indices = indices->as_fp64;
    if (indices->shape.rank > 1 || indices->dtype == DTYPE_BOOL || tensor_is_quantised(indices))
        return fail(check->error, ERROR_INVALID_VALUE, path.text,
                    "%s is %s %s: it must be a plain list of column indices", path.text,
                    dtype_name(indices->dtype), shape_text(&indices->shape).text);
    size_t columns = shape_columns(&check->source.shape), count = shape_count(&indices->shape);
    if (tensor_holds_integers(indices, 0, (double)columns - 1))
        return true;
    for (size_t i = 0; i < count; i++) {
        double index = code_to_double(indices->dtype, code_load(indices->dtype, indices->data, i));
        if (index < 0 || index >= (double)columns || index != floor(index))
            return fail(check->error, ERROR_INVALID_VALUE, path.text,
                        "%s[%zu] is %.17g, which is not an index of one of the %zu columns",
                        path.text, i, index, columns);
    }
    return true;
}

static bool type_top_k(Check *check) {
    Step *step = check->step;
    Shape shape = check->source.shape;
    if (step != &check->list->steps[check->list->step_count - 1])
        return fail(check->error, ERROR_INVALID_VALUE, step->field,
                    "%s is a top_k, which must be the last step", step_label(step));
    if (!require_source_axis(check) || !check_indices(check, step->top_k.allow, "allow") ||
        !check_indices(check, step->top_k.deny, "deny") ||
        (step->top_k.mask &&
         !require_broadcast_to(check, &step->top_k.mask->shape, "mask", &shape)))
        return false;
    widen_bare(&step->top_k.allow);
    widen_bare(&step->top_k.deny);
    shape.dims[shape.rank - 1] = size_min(step->top_k.k, shape_columns(&shape));
    return yield_like_source(check, &shape);
}

static bool (*const RULES[FORM_COUNT])(Check *) = {
    [FORM_MATMUL] = type_matmul,     [FORM_ARITHMETIC] = type_binary,
    [FORM_COMPARISON] = type_binary, [FORM_ACTIVATION] = type_activation,
    [FORM_ROW] = type_row,           [FORM_LAYER_NORM] = type_layer_norm,
    [FORM_CAST] = type_cast,         [FORM_TOP_K] = type_top_k,
};

static ValueType source_type(const StepList *list, const Step *step) {
    ValueType type = steps_value_type(list, step->source);
    if (step->own_input)
        type.dtype = step->own_input->dtype; // its lineage stays, and so the final rounding
    return type;
}

static Check gather_types(const StepList *list, Step *step, Error *error) {
    return (Check){list,
                   step,
                   source_type(list, step),
                   operand_type(list, &step->operand),
                   operand_type(list, &step->addend),
                   error};
}

bool type_step(const StepList *list, Step *step, Error *error) {
    if (!bare_refine(list, step, error))
        return false;
    Check check = gather_types(list, step, error);
    if (float_lane(&check) == DTYPE_FP64) {
        widen_bare(&step->operand.tensor);
        widen_bare(&step->addend.tensor);
        check = gather_types(list, step, error);
    }
    return RULES[OPS[step->op].form](&check);
}
