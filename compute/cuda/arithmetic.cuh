// The ops of two values, in any lane.
#pragma once

#include "compute/cuda/number.cuh"

__device__ inline bool is_comparison(int op) {
    return op >= OP_EQ && op < OP_RELU;
}

#define BINARY_CASE(NAME, name, formula)                                                           \
    case OP_##NAME: return formula;

template <typename Number> __device__ Code compare(int op, Number a, Number b) {
    switch (op) {
        COMPARISON_OPS(BINARY_CASE)
    default: __builtin_unreachable();
    }
}

template <typename Number> __device__ Number calculate(int op, Number a, Number b) {
    switch (op) {
        ARITHMETIC_OPS(BINARY_CASE)
    default: __builtin_unreachable();
    }
}

template <typename Real> __device__ Code real_binary(int op, Real a, Real b) {
    if (op == OP_POW || op == OP_FMOD)
        return code_of(
            (Real)(op == OP_POW ? pow((double)a, (double)b) : fmod((double)a, (double)b)));
    return is_comparison(op) ? compare(op, a, b) : code_of(calculate(op, a, b));
}

__device__ inline Code integer_power(bool has_sign, Code base, Code exponent) {
    if (has_sign && (int64_t)exponent < 0 && base != 1 && base != ~Code{0})
        return 0;
    Code result = 1;
    for (; exponent; exponent >>= 1, base *= base)
        result *= exponent & 1 ? base : 1;
    return result;
}

__device__ inline Code integer_binary(int op, bool has_sign, Code a, Code b) {
    int64_t left = a, right = b;
    if (is_comparison(op))
        return has_sign ? compare(op, left, right) : compare(op, a, b);
    if (op == OP_ORDER_MIXED)
        return left < 0 || right < 0 ? 1 : (left > right) - (left < right);
    if (op == OP_POW)
        return integer_power(has_sign, a, b);
    if ((op == OP_DIV || op == OP_FMOD) && (b == 0 || (has_sign && right == -1)))
        return op == OP_DIV ? a * b : 0;
    if (op == OP_FMOD)
        return has_sign ? left % right : a % b;
    return has_sign && op >= OP_DIV ? calculate(op, left, right) : calculate(op, a, b);
}

// Not inlining it also keeps a product and a sum from fusing into one rounding.
__device__ __noinline__ inline Code binary(int op, DType lane, Code a, Code b) {
    if (lane == DTYPE_FP32)
        return real_binary(op, __uint_as_float(a), __uint_as_float(b));
    if (lane == DTYPE_FP64)
        return real_binary(op, __longlong_as_double(a), __longlong_as_double(b));
    return integer_binary(op, lane == DTYPE_INT64, a, b);
}
