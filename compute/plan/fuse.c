// One function for each form of step.
#include "compute/plan/fuse.h"

#include "compute/plan/values.h"

static bool is_uint64(const ValueType *type) {
    return type_is_integer(type) && type_integer_dtype(type) == DTYPE_UINT64;
}

// No one type holds both a uint64 and a negative number, so this compares their order with 0.
static void fuse_mixed_comparison(Chain *chain, const Step *step, const Tensor *other,
                                  bool other_is_unsigned) {
    Link *link = chain_add_tensor(chain, OP_ORDER_MIXED, DTYPE_INT64, other);
    if (link)
        link->swap = other_is_unsigned;
    link = chain_add_constant(chain, step->op, DTYPE_INT64, 0);
    if (link)
        link->swap = step->swap != other_is_unsigned;
}

static void fuse_binary(Chain *chain, const Step *step, const ValueType *source,
                        const Tensor *other) {
    ValueType other_type = tensor_type(other);
    if (step->lane == DTYPE_INT64 && OPS[step->op].form == FORM_COMPARISON &&
        is_uint64(source) != is_uint64(&other_type)) {
        fuse_mixed_comparison(chain, step, other, is_uint64(&other_type));
        return;
    }
    DType lane = is_uint64(source) && is_uint64(&other_type) ? DTYPE_UINT64 : step->lane;
    Link *link = chain_add_tensor(chain, step->op, lane, other);
    if (link) {
        link->swap = step->swap;
        link->result = step->result.dtype;
    }
}

static void fuse_activation(Chain *chain, const Step *step, const ValueType *source) {
    if (step->op != OP_RELU)
        chain_add_unary(chain, step->op, step->lane);
    else if (!is_uint64(source))
        chain_add_constant(chain, OP_MAX, step->lane, 0);
}

static void fuse_parameter(Chain *chain, Op op, DType lane, const Tensor *parameter) {
    if (!parameter)
        return;
    View view;
    view_init(&view, parameter, chain->output->quantisation.block, false, &chain->shape);
    chain_add_view(chain, op, lane, &view);
}

// Storing the values does the last rounding, and clamps integers.
static void fuse_cast(Chain *chain, const Step *step) {
    const Tensor *target = chain->output;
    DType dtype = target->dtype;
    if (tensor_is_quantised(target)) {
        fuse_parameter(chain, OP_DIV, step->lane, target->quantisation.scale);
        if (!dtype_is_float(dtype))
            chain_add_unary(chain, OP_ROUND, step->lane);
        fuse_parameter(chain, OP_ADD, dtype_fits_fp32(dtype) ? step->lane : DTYPE_FP64,
                       target->quantisation.zero_point);
    }
    if (dtype_is_float(dtype) && dtype_bits(dtype) == 8 && !step->to.overflows) {
        DType lane = step->lane == DTYPE_FP64 ? DTYPE_FP64 : DTYPE_FP32;
        chain_add_constant(chain, OP_MIN, lane, dtype_largest(dtype));
        chain_add_constant(chain, OP_MAX, lane, -dtype_largest(dtype));
    }
}

static void fuse_step(Chain *chain, const Program *program, const Step *step,
                      Tensor *const *values) {
    ValueType source = program_value_type(program, step->source);
    const Tensor *operand = operand_tensor(&step->operand, values);
    const Tensor *addend = operand_tensor(&step->addend, values);
    switch (OPS[step->op].form) {
    case FORM_ARITHMETIC:
    case FORM_COMPARISON: fuse_binary(chain, step, &source, operand); break;
    case FORM_ACTIVATION: fuse_activation(chain, step, &source); break;
    case FORM_CAST: fuse_cast(chain, step); break;
    case FORM_LAYER_NORM:
        if (operand)
            chain_add_tensor(chain, OP_MUL, step->lane, operand);
        if (addend)
            chain_add_tensor(chain, OP_ADD, step->lane, addend);
        break;
    default: break;
    }
}

const Step *fuse_last(const Step *first) {
    while (first->fuses)
        first++;
    return first;
}

Chain fuse_begin(const Step *first, const Tensor *source, Tensor *output) {
    const Step *last = fuse_last(first);
    if (last->op == OP_CAST)
        output->quantisation = quantisation_share(&last->quantisation);
    return (Chain){.shape = first->op == OP_TOP_K ? source->shape : first->result.shape,
                   .output = output};
}

void fuse_steps(Chain *chain, const Program *program, const Step *first, Tensor *const *values) {
    for (const Step *step = first, *last = fuse_last(first); step <= last; step++)
        fuse_step(chain, program, step, values);
}
