// One function for each form of step.
#include "compute/cpu/fuse.h"

#include "compute/typing.h"

static bool is_uint64(const ValueType *type) {
    return type_is_integer(type) && type_integer_dtype(type) == DTYPE_UINT64;
}

// No one type holds both a uint64 and a negative number, so this compares their order with 0.
static void fuse_mixed_comparison(Epilogue *epilogue, const Step *step, const Tensor *other,
                                  bool other_is_unsigned) {
    Link *link = epilogue_add_tensor(epilogue, OP_ORDER_MIXED, DTYPE_INT64, other);
    if (link)
        link->swap = other_is_unsigned;
    link = epilogue_add_constant(epilogue, step->op, DTYPE_INT64, 0);
    if (link)
        link->swap = step->swap != other_is_unsigned;
}

static void fuse_binary(Epilogue *epilogue, const Step *step, const ValueType *source,
                        const Tensor *other) {
    ValueType other_type = tensor_type(other);
    if (step->lane == DTYPE_INT64 && OPS[step->op].form == FORM_COMPARISON &&
        is_uint64(source) != is_uint64(&other_type)) {
        fuse_mixed_comparison(epilogue, step, other, is_uint64(&other_type));
        return;
    }
    DType lane = is_uint64(source) && is_uint64(&other_type) ? DTYPE_UINT64 : step->lane;
    Link *link = epilogue_add_tensor(epilogue, step->op, lane, other);
    if (link) {
        link->swap = step->swap;
        link->result = step->result.dtype;
    }
}

static void fuse_activation(Epilogue *epilogue, const Step *step, const ValueType *source) {
    if (step->op != OP_RELU)
        epilogue_add_unary(epilogue, step->op, step->lane);
    else if (!is_uint64(source))
        epilogue_add_constant(epilogue, OP_MAX, step->lane, 0);
}

static void fuse_parameter(Epilogue *epilogue, Op op, DType lane, const Tensor *parameter) {
    if (!parameter)
        return;
    View view;
    view_init(&view, epilogue->kernels, parameter, epilogue->output->quantisation.block, false,
              &epilogue->shape);
    epilogue_add_view(epilogue, op, lane, &view);
}

// Storing the values does the last rounding, and clamps integers.
static void fuse_cast(Epilogue *epilogue, const Step *step) {
    const Tensor *target = epilogue->output;
    DType dtype = target->dtype;
    if (tensor_is_quantised(target)) {
        fuse_parameter(epilogue, OP_DIV, step->lane, target->quantisation.scale);
        if (!dtype_is_float(dtype))
            epilogue_add_unary(epilogue, OP_ROUND, step->lane);
        fuse_parameter(epilogue, OP_ADD, dtype_fits_fp32(dtype) ? step->lane : DTYPE_FP64,
                       target->quantisation.zero_point);
    }
    if (dtype_is_float(dtype) && dtype_bits(dtype) == 8 && !step->to.overflows) {
        DType lane = step->lane == DTYPE_FP64 ? DTYPE_FP64 : DTYPE_FP32;
        epilogue_add_constant(epilogue, OP_MIN, lane, dtype_largest(dtype));
        epilogue_add_constant(epilogue, OP_MAX, lane, -dtype_largest(dtype));
    }
}

void fuse_step(Epilogue *epilogue, const Program *program, const Step *step,
               Tensor *const *values) {
    ValueType source = program_value_type(program, step->source);
    const Tensor *operand = operand_tensor(&step->operand, values);
    const Tensor *addend = operand_tensor(&step->addend, values);
    switch (OPS[step->op].form) {
    case FORM_ARITHMETIC:
    case FORM_COMPARISON: fuse_binary(epilogue, step, &source, operand); break;
    case FORM_ACTIVATION: fuse_activation(epilogue, step, &source); break;
    case FORM_CAST: fuse_cast(epilogue, step); break;
    case FORM_LAYER_NORM:
        if (operand)
            epilogue_add_tensor(epilogue, OP_MUL, step->lane, operand);
        if (addend)
            epilogue_add_tensor(epilogue, OP_ADD, step->lane, addend);
        break;
    default: break;
    }
}
