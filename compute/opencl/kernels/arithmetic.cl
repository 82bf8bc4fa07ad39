// The ops of one and of two values, in any lane.
INLINE bool is_comparison(int op) {
    return op >= OP_EQ && op < OP_RELU;
}

#define DEFINE_OPS(Number, suffix)                                                                 \
    static Code compare_##suffix(int op, Number a, Number b) {                                     \
        switch (op) {                                                                              \
            COMPARISON_OPS(BINARY_CASE)                                                            \
        default: return 0;                                                                         \
        }                                                                                          \
    }                                                                                              \
    static Number calculate_##suffix(int op, Number a, Number b) {                                 \
        switch (op) {                                                                              \
            ARITHMETIC_OPS(BINARY_CASE)                                                            \
        default: return 0;                                                                         \
        }                                                                                          \
    }

DEFINE_OPS(float, floats)
DEFINE_OPS(double, reals)
DEFINE_OPS(long, signed)
DEFINE_OPS(ulong, unsigned)

static Code float_binary(int op, DType lane, Code a, Code b) {
    double left = to_real(lane, a), right = to_real(lane, b);
    if (is_comparison(op))
        return compare_reals(op, left, right);
    if (op == OP_POW || op == OP_FMOD)
        return from_real(lane, op == OP_POW ? pow(left, right) : fmod(left, right));
    return lane == DTYPE_FP32
               ? as_uint(calculate_floats(op, as_float((uint)a), as_float((uint)b)))
               : from_real(lane, calculate_reals(op, left, right));
}

static Code integer_power(bool has_sign, Code base, Code exponent) {
    if (has_sign && (long)exponent < 0 && base != 1 && base != ULONG_MAX)
        return 0;
    Code result = 1;
    for (; exponent; exponent >>= 1, base *= base)
        result *= exponent & 1 ? base : 1;
    return result;
}

static Code integer_binary(int op, bool has_sign, Code a, Code b) {
    long left = a, right = b;
    if (is_comparison(op))
        return has_sign ? compare_signed(op, left, right) : compare_unsigned(op, a, b);
    if (op == OP_ORDER_MIXED)
        return left < 0 || right < 0 ? 1 : (left > right) - (left < right);
    if (op == OP_POW)
        return integer_power(has_sign, a, b);
    if ((op == OP_DIV || op == OP_FMOD) && (b == 0 || (has_sign && right == -1)))
        return op == OP_DIV ? a * b : 0;
    if (op == OP_FMOD)
        return has_sign ? left % right : a % b;
    return has_sign && op >= OP_DIV ? calculate_signed(op, left, right)
                                    : calculate_unsigned(op, a, b);
}

APART Code binary(int op, DType lane, Code a, Code b) {
    return is_float(lane) ? float_binary(op, lane, a, b)
                          : integer_binary(op, lane == DTYPE_INT64, a, b);
}

#define FUNCTION_CASE(NAME, name)                                                                  \
    case OP_##NAME: return name(x);

APART double unary(int op, double x) {
    switch (op) {
        FUNCTION_OPS(FUNCTION_CASE)
    default: return activate(op, x);
    }
}
