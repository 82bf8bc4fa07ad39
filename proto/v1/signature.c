// Checks a list twice, with different sizes on the open axes. What differs in the two results
// is open too.
#include "proto/v1/signature.h"

#include "compute/steps/typing.h"

const char *const OUTPUT_NAMES[OUTPUT_KIND_COUNT] = {"output", "indices"};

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

Shape signature_fill_shape(Shape shape, size_t size) {
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] == ANY_SIZE)
            shape.dims[axis] = size;
    return shape;
}

static bool try_size(const Signature *signature, const StepList *list, size_t size,
                     ValueType *result, Error *error) {
    Shape shape = signature_fill_shape(signature->input_shape, size);
    if (is_open_at_end(&signature->input_shape))
        shape.dims[shape.rank - 1] += WIDE;
    if (!shape_is_addressable(&shape))
        return fail(error, ERROR_INVALID_VALUE, "input.shape",
                    "input.shape is more than any memory can hold");
    StepList trial = {.input = tensor_wrap(signature->input_dtype, &shape, NULL, NULL, NULL, error),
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

bool signature_infer(Signature *signature, const StepList *list, Error *error) {
    Shape *input = &signature->input_shape, *output = &signature->output_shape;
    signature->declares_width = input->rank > 0 && !is_open_at_end(input);
    if (is_open_at_end(input))
        input->dims[input->rank - 1] = input_width(list);
    ValueType first, second;
    if (!try_size(signature, list, 1, &first, error))
        return false;
    if (!try_size(signature, list, 2, &second, error))
        return refuse_second_size(error);
    signature->has_indices = steps_top_k(list);
    signature->output_dtype = first.dtype;
    *output = first.shape;
    for (int axis = 0; axis < output->rank; axis++)
        if (first.shape.dims[axis] != second.shape.dims[axis])
            output->dims[axis] = ANY_SIZE;
    // A narrow input may have fewer than k columns.
    if (is_open_at_end(input))
        output->dims[output->rank - 1] = ANY_SIZE;
    return true;
}

void signature_write_shape(Buffer *out, const Shape *shape) {
    buffer_append_text(out, "[");
    for (int axis = 0; axis < shape->rank; axis++) {
        buffer_append_text(out, axis ? "," : "");
        if (shape->dims[axis] == ANY_SIZE)
            buffer_append_text(out, "-1");
        else
            buffer_append_unsigned(out, shape->dims[axis]);
    }
    buffer_append_text(out, "]");
}
