// Takes each format apart bit by bit, and rounds in long double.
#include "tests/compute/reference.h"

#include <float.h>
#include <math.h>
#include <string.h>

_Static_assert(LDBL_MANT_DIG >= 64, "Exact must hold 64-bit integers");

typedef struct {
    int exponent_bits, fraction_bits;
    double largest;
    enum { HAS_ALL, LACKS_INFINITY, LACKS_MINUS_ZERO, LACKS_NAN } lacks; // and infinity
} FloatFormat;

static const FloatFormat FORMATS[DTYPE_COUNT] = {
    [DTYPE_FP64] = {11, 52, DBL_MAX, HAS_ALL},
    [DTYPE_FP32] = {8, 23, FLT_MAX, HAS_ALL},
    [DTYPE_FP16] = {5, 10, 65504, HAS_ALL},
    [DTYPE_BF16] = {8, 7, 0x1.FEp127, HAS_ALL},
    [DTYPE_FP8E4M3] = {4, 3, 448, LACKS_INFINITY},
    [DTYPE_FP8E5M2] = {5, 2, 57344, HAS_ALL},
    [DTYPE_FP8E4M3FNUZ] = {4, 3, 240, LACKS_MINUS_ZERO},
    [DTYPE_FP8E5M2FNUZ] = {5, 2, 57344, LACKS_MINUS_ZERO},
    [DTYPE_FP8E8M0] = {8, 0, 0x1p127, LACKS_INFINITY},
    [DTYPE_FP4E2M1] = {2, 1, 6, LACKS_NAN},
};

static int exponent_bias(FloatFormat format) {
    return (1 << (format.exponent_bits - 1)) - (format.lacks != LACKS_MINUS_ZERO);
}

static uint64_t bit_field(uint64_t code, int lowest, int count) {
    return code >> lowest & UINT64_MAX >> (64 - count);
}

static double decode_float(DType dtype, uint64_t code) {
    FloatFormat format = FORMATS[dtype];
    if (dtype == DTYPE_FP8E8M0)
        return (uint8_t)code == 255 ? NAN : ldexp(1, (uint8_t)code - 127);
    double sign = bit_field(code, format.exponent_bits + format.fraction_bits, 1) ? -1 : 1;
    int exponent = (int)bit_field(code, format.fraction_bits, format.exponent_bits);
    double fraction =
        (double)bit_field(code, 0, format.fraction_bits) / (double)(1ULL << format.fraction_bits);
    int bias = exponent_bias(format);
    double size = exponent ? ldexp(1 + fraction, exponent - bias) : ldexp(fraction, 1 - bias);
    if (size > format.largest)
        return fraction == 0 ? sign * INFINITY : NAN;
    return format.lacks == LACKS_MINUS_ZERO && sign < 0 && size == 0 ? NAN : sign * size;
}

Exact reference_wrap(DType dtype, uint64_t bits) {
    if (dtype == DTYPE_BOOL)
        return bits != 0;
    int count = (int)dtype_bits(dtype);
    uint64_t sign = dtype_is_signed(dtype) ? 1ULL << (count - 1) : 0;
    return (Exact)(bit_field(bits, 0, count) ^ sign) - sign;
}

uint64_t reference_bits(Exact integer) {
    return integer < 0 ? (uint64_t)(int64_t)integer : (uint64_t)integer;
}

double reference_decode(DType dtype, uint64_t code) {
    return dtype_is_float(dtype) ? decode_float(dtype, code) : (double)reference_wrap(dtype, code);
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

Exact reference_exact(const Tensor *tensor, size_t index) {
    return dtype_is_float(tensor->dtype) ? reference_value(tensor, index)
                                         : reference_wrap(tensor->dtype, load(tensor, index));
}

size_t reference_index(const Shape *from, const Shape *to, const size_t *block, size_t index) {
    size_t source = 0, stride = 1;
    for (int own = from->rank - 1, axis = to->rank - 1; own >= 0; own--, axis--) {
        if (from->dims[own] != 1)
            source += index % to->dims[axis] / (block ? block[axis] : 1) * stride;
        stride *= from->dims[own];
        index /= to->dims[axis];
    }
    return source;
}

double reference_parameter(const Tensor *parameter, const Tensor *tensor, size_t index,
                           double absent) {
    if (!parameter)
        return absent;
    return reference_value(parameter, reference_index(&parameter->shape, &tensor->shape,
                                                      tensor->quantisation.block, index));
}

double reference_dequantised(const Tensor *tensor, size_t index) {
    double zero = reference_parameter(tensor->quantisation.zero_point, tensor, index, 0);
    return (reference_value(tensor, index) - zero) *
           reference_parameter(tensor->quantisation.scale, tensor, index, 1);
}

static Exact round_up_to_power(Exact value) {
    if (!(value >= 0 && value <= 0x1p127))
        return NAN;
    int exponent = value < 0x1p-127 ? -127 : ilogbl(value);
    return ldexpl(value > ldexpl(1, exponent) ? 2 : 1, exponent);
}

static Exact round_to_float(DType dtype, Exact value) {
    FloatFormat format = FORMATS[dtype];
    if (dtype == DTYPE_FP8E8M0)
        return round_up_to_power(value);
    if (isnan(value))
        return format.lacks == LACKS_NAN ? -0.0 : value;
    if (value != 0 && !isinf(value)) {
        int bias = exponent_bias(format), exponent = ilogbl(value);
        Exact spacing = ldexp(1, (exponent > -bias ? exponent : 1 - bias) - format.fraction_bits);
        value = rintl(value / spacing) * spacing;
    }
    if (fabsl(value) <= format.largest)
        return value == 0 && format.lacks == LACKS_MINUS_ZERO ? 0 : value;
    if (format.lacks == LACKS_NAN)
        return copysignl(format.largest, value);
    return format.lacks ? NAN : copysignl(INFINITY, value);
}

static Exact clamp(Exact value, Exact low, Exact high) {
    return value < low ? low : value > high ? high : value;
}

static Exact round_to_integer(DType dtype, Exact value) {
    if (dtype == DTYPE_BOOL)
        return value != 0;
    Exact values = ldexp(1, (int)dtype_bits(dtype));
    Exact lowest = dtype_is_signed(dtype) ? -values / 2 : 0;
    Exact whole = isnan(value) ? 0 : truncl(clamp(value, lowest, lowest + values - 1));
    return whole == 0 ? 0 : whole;
}

Exact reference_round(DType dtype, Exact value) {
    return dtype_is_float(dtype) ? round_to_float(dtype, value) : round_to_integer(dtype, value);
}

Exact reference_cast(DType to, DType from, Exact value) {
    if (dtype_is_float(to) && dtype_bits(to) == 8)
        value = clamp(value, -FORMATS[to].largest, FORMATS[to].largest);
    if (dtype_is_float(to) || dtype_is_float(from))
        return reference_round(to, value);
    return reference_wrap(to, reference_bits(value));
}

bool same_value(Exact a, Exact b) {
    return isnan(a) ? isnan(b) : a == b && !signbit(a) == !signbit(b);
}
