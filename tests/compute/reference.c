#include "tests/compute/reference.h"

#include <math.h>
#include <string.h>

typedef struct {
    int exponent_bits, fraction_bits;
} FloatFormat;

static const FloatFormat FORMATS[DTYPE_COUNT] = {
    [DTYPE_FP64] = {11, 52},
    [DTYPE_FP32] = {8, 23},
    [DTYPE_FP16] = {5, 10},
    [DTYPE_BF16] = {8, 7},
};

static int exponent_bias(FloatFormat format) {
    return (1 << (format.exponent_bits - 1)) - 1;
}

static uint64_t bit_field(uint64_t code, int lowest, int count) {
    return code >> lowest & UINT64_MAX >> (64 - count);
}

static double decode_float(FloatFormat format, uint64_t code) {
    double sign = bit_field(code, format.exponent_bits + format.fraction_bits, 1) ? -1 : 1;
    int exponent = (int)bit_field(code, format.fraction_bits, format.exponent_bits);
    double fraction =
        (double)bit_field(code, 0, format.fraction_bits) / (double)(1ULL << format.fraction_bits);
    int bias = exponent_bias(format);
    if (exponent == 2 * bias + 1)
        return fraction == 0 ? sign * INFINITY : NAN;
    if (exponent == 0)
        return sign * ldexp(fraction, 1 - bias);
    return sign * ldexp(1 + fraction, exponent - bias);
}

// Keeps the low bits that an integer dtype has room for.
static int64_t decode_integer(DType dtype, uint64_t code) {
    int bits = (int)dtype_bits(dtype);
    uint64_t sign = dtype_is_signed(dtype) ? 1ULL << (bits - 1) : 0;
    return (int64_t)((bit_field(code, 0, bits) ^ sign) - sign);
}

double reference_decode(DType dtype, uint64_t code) {
    return dtype_is_float(dtype) ? decode_float(FORMATS[dtype], code)
                                 : (double)decode_integer(dtype, code);
}

// The bits above the value's own are unspecified.
static uint64_t load(const Tensor *tensor, size_t index) {
    size_t bits = dtype_bits(tensor->dtype);
    const uint8_t *bytes = (const uint8_t *)tensor->data + index * bits / 8;
    uint64_t code = 0;
    memcpy(&code, bytes, (bits + 7) / 8);
    return code >> index * bits % 8;
}

double reference_value(const Tensor *tensor, size_t index) {
    return reference_decode(tensor->dtype, load(tensor, index));
}

static double round_to_float(FloatFormat format, double value) {
    if (value == 0 || !isfinite(value))
        return value;
    int bias = exponent_bias(format);
    int exponent = ilogb(value) > -bias ? ilogb(value) : 1 - bias;
    double spacing = ldexp(1, exponent - format.fraction_bits);
    double rounded = rint(value / spacing) * spacing;
    return ilogb(rounded) > bias ? copysign(INFINITY, value) : rounded;
}

static double round_to_integer(DType dtype, double value) {
    double values = ldexp(1, (int)dtype_bits(dtype));
    double lowest = dtype_is_signed(dtype) ? -values / 2 : 0;
    double whole = isnan(value) ? 0 : fmax(lowest, fmin(trunc(value), lowest + values - 1));
    return whole == 0 ? 0 : whole;
}

double reference_round(DType dtype, double value) {
    return dtype_is_float(dtype) ? round_to_float(FORMATS[dtype], value)
                                 : round_to_integer(dtype, value);
}

double reference_cast(DType to, DType from, double value) {
    if (dtype_is_float(to) || dtype_is_float(from))
        return reference_round(to, value);
    return (double)decode_integer(to, (uint64_t)(int64_t)value);
}

bool same_value(double a, double b) {
    return isnan(a) ? isnan(b) : a == b && !signbit(a) == !signbit(b);
}
