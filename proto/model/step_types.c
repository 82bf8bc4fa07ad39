// Checks a list twice, with different sizes on the open axes. What differs in the two results
// is open too.
#include "proto/model/step_types.h"

#include "compute/steps/typing.h"

// An open last axis is tried this wide, so that neither k nor an index is limited by it.
static const size_t WIDE = (size_t)1 << 32;

// The width that a step demands of its source, or ANY_SIZE.
static size_t demanded_width(const Step *step) {
    Matmul matmul = step_matmul(step);
    if (step->op == OP_MATMUL)
        return matmul_sizes(&(Shape){0}, &step->operand.tensor->shape, &matmul).b_depth;
    const Tensor *operands[] = {step->operand.tensor, step->addend.tensor, step->top_k.mask};
    for (size_t i = 0; i < sizeof operands / sizeof(void *); i++)
        if (operands[i] && shape_columns(&operands[i]->shape) != 1)
            return shape_columns(&operands[i]->shape);
    return ANY_SIZE;
}

// Until the first step that demands a width, every value is as wide as the input.
static size_t input_width(const StepList *list) {
    size_t width = ANY_SIZE;
    for (size_t i = 0; i < list->step_count && width == ANY_SIZE; i++)
        width = demanded_width(&list->steps[i]);
    return width;
}

static bool is_open_at_end(const Shape *shape) {
    return shape->rank > 0 && shape->dims[shape->rank - 1] == ANY_SIZE;
}

static bool try_size(const ModelPort *input, const StepList *list, size_t size, ValueType *result,
                     Error *error) {
    Shape shape = signature_fill_shape(input->shape, size);
    if (is_open_at_end(&input->shape))
        shape.dims[shape.rank - 1] += WIDE;
    if (!shape_is_addressable(&shape))
        return fail(error, ERROR_INVALID_VALUE, "input.shape",
                    "input.shape is more than any memory can hold");
    StepList trial = {.input = tensor_wrap(input->dtype, &shape, NULL, NULL, NULL, error),
                      .input_field = "input"};
    bool done = trial.input && steps_append(&trial, list, "", error) && steps_check(&trial, error);
    if (done)
        *result = steps_value_type(&trial, (int)trial.step_count);
    steps_clear(&trial);
    return done;
}

static bool refuse_second_size(Error *error) {
    Error cause = *error;
    return fail(error, cause.code, cause.field,
                "%s; the steps take only some sizes, so give input.shape without that -1",
                cause.message);
}

bool steps_infer_ports(const StepList *list, ModelPort *in, ModelPort *out, Error *error) {
    Shape *input = &in->shape, *output = &out->shape;
    if (is_open_at_end(input))
        input->dims[input->rank - 1] = input_width(list);
    ValueType first, second;
    if (!try_size(in, list, 1, &first, error))
        return false;
    if (!try_size(in, list, 2, &second, error))
        return refuse_second_size(error);
    out->dtype = first.dtype;
    *output = first.shape;
    for (int axis = 0; axis < output->rank; axis++)
        if (first.shape.dims[axis] != second.shape.dims[axis])
            output->dims[axis] = ANY_SIZE;
    // A narrow input may have fewer than k columns.
    if (is_open_at_end(input))
        output->dims[output->rank - 1] = ANY_SIZE;
    return true;
}
