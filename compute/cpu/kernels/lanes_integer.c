// Element-wise arithmetic on 64-bit integers. It wraps, and never traps.
#include "compute/cpu/kernels/lanes.h"

static void binary_uint64(int op, void *out, const void *left, const void *right, size_t count) {
    const uint64_t *a = left, *b = right;
    uint64_t *y = out;
    switch (op) {
    case OP_ADD: EACH(y[i] = a[i] + b[i]); break;
    case OP_SUB: EACH(y[i] = a[i] - b[i]); break;
    case OP_MUL: EACH(y[i] = a[i] * b[i]); break;
    case OP_DIV: EACH(y[i] = b[i] ? a[i] / b[i] : 0); break;
    case OP_MIN: EACH(y[i] = a[i] < b[i] ? a[i] : b[i]); break;
    case OP_MAX: EACH(y[i] = a[i] > b[i] ? a[i] : b[i]); break;
    default: break; COMPARISON_CASES;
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
    const int64_t *a = left, *b = right;
    int64_t *y = out;
    switch (op) {
    case OP_DIV: EACH(y[i] = divide(a[i], b[i])); break;
    case OP_MIN: EACH(y[i] = a[i] < b[i] ? a[i] : b[i]); break;
    case OP_MAX: EACH(y[i] = a[i] > b[i] ? a[i] : b[i]); break;
    case OP_ORDER_MIXED: EACH(y[i] = order_mixed(a[i], b[i])); break;
    default:
        binary_uint64(op, out, left, right, count);
        break;
        COMPARISON_CASES;
    }
}

const LaneKernels ISA_NAME(lanes_int64) = {.binary = binary_int64};
const LaneKernels ISA_NAME(lanes_uint64) = {.binary = binary_uint64};
