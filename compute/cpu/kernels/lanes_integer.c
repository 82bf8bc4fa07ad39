// Element-wise arithmetic on 64-bit integers. It wraps, and never traps.
#include "compute/cpu/kernels/lanes.h"

INLINE uint64_t power(uint64_t base, uint64_t exponent) {
    uint64_t result = 1;
    for (; exponent; exponent >>= 1, base *= base)
        result *= exponent & 1 ? base : 1;
    return result;
}

static void binary_uint64(int op, void *out, const void *left, const void *right, size_t count) {
    typedef uint64_t Lane;
    if (op == OP_DIV) {
        EACH_PAIR(Lane, b ? a / b : 0);
        return;
    }
    switch (op) {
        BINARY_CASES
    case OP_POW: EACH_PAIR(Lane, power(a, b)); break;
    case OP_FMOD: EACH_PAIR(Lane, b ? a % b : 0); break;
    default: break;
    }
}

INLINE int64_t divide(int64_t a, int64_t b) {
    if (b == -1)
        return (int64_t)(0 - (uint64_t)a);
    return b ? a / b : 0;
}

// The sign of a - b, where a is really a uint64.
INLINE int64_t order_mixed(int64_t a, int64_t b) {
    return a < 0 || b < 0 ? 1 : (a > b) - (a < b);
}

static void binary_int64(int op, void *out, const void *left, const void *right, size_t count) {
    typedef int64_t Lane;
    if (op < OP_DIV) {
        binary_uint64(op, out, left, right, count);
        return;
    }
    if (op == OP_DIV) {
        EACH_PAIR(Lane, divide(a, b));
        return;
    }
    switch (op) {
        BINARY_CASES
    // A negative power is a fraction, which rounds toward zero.
    case OP_POW: EACH_PAIR(Lane, b >= 0 || a == 1 || a == -1 ? (Lane)power(a, b) : 0); break;
    case OP_FMOD: EACH_PAIR(Lane, b && b != -1 ? a % b : 0); break;
    default: EACH_PAIR(Lane, order_mixed(a, b)); break;
    }
}

const LaneKernels ISA_NAME(lanes_int64) = {.binary = binary_int64};
const LaneKernels ISA_NAME(lanes_uint64) = {.binary = binary_uint64};
