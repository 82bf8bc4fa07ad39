// What is known of a value before it is computed.
#pragma once

#include "compute/tensor/tensor.h"

// Which floats have gone into a value, as a set of (1 << DType).
typedef unsigned FloatSet;
_Static_assert(DTYPE_COUNT <= 8 * sizeof(FloatSet), "every dtype needs a bit");

typedef struct {
    DType dtype;
    Shape shape;
    DType scale_dtype; // DTYPE_NONE without a scale
    Shift shift;
    FloatSet lineage; // of the input and the b operands; it decides the default rounding
} ValueType;

static inline ValueType value_type(DType dtype, const Shape *shape, const Quantisation *given) {
    return (ValueType){.dtype = dtype,
                       .shape = *shape,
                       .scale_dtype = given->scale ? given->scale->dtype : DTYPE_NONE,
                       .shift = given->shift,
                       .lineage = 1U << dtype};
}

static inline ValueType tensor_type(const Tensor *tensor) {
    return value_type(tensor->dtype, &tensor->shape, &tensor->quantisation);
}

static inline bool type_is_quantised(const ValueType *type) {
    return type->scale_dtype || type->shift;
}

// Whether data - zero_point is a whole number.
static inline bool type_has_integer_codes(const ValueType *type) {
    return !dtype_is_float(type->dtype) && type->shift != SHIFT_FLOAT;
}

// Whether what it stands for is a whole number.
static inline bool type_is_integer(const ValueType *type) {
    return type_has_integer_codes(type) && !type->scale_dtype;
}

// Whether data - zero_point is a whole number of at most 255 in size.
static inline bool type_has_byte_codes(const ValueType *type) {
    return !dtype_is_float(type->dtype) && dtype_bits(type->dtype) <= 8 &&
           type->shift <= SHIFT_IN_RANGE;
}

static inline bool type_needs_fp64(const ValueType *type) {
    return type->dtype == DTYPE_FP64 || type->scale_dtype == DTYPE_FP64;
}

// The dtype of an integer once its zero point is taken off.
static inline DType type_integer_dtype(const ValueType *type) {
    return type->shift ? DTYPE_INT64 : type->dtype;
}
