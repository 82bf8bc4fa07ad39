// Scalar conversions, written from the dtype table alone so that a new float format needs no code.
#include "compute/tensor/number.h"

#include <math.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensor bytes are little-endian");

static uint64_t low_bits(unsigned count) {
    return UINT64_MAX >> (64 - count);
}

uint64_t code_load(DType dtype, const void *data, size_t index) {
    const uint8_t *bytes = data;
    unsigned bits = dtype_bits(dtype);
    uint64_t code = 0;
    switch (bits) {
    case 64: memcpy(&code, bytes + index * 8, 8); return code;
    case 32: memcpy(&code, bytes + index * 4, 4); return code;
    case 16: memcpy(&code, bytes + index * 2, 2); return code;
    default: return bytes[index * bits / 8] >> (index * bits % 8) & low_bits(bits);
    }
}

void code_store(DType dtype, void *data, size_t index, uint64_t code) {
    unsigned bits = dtype_bits(dtype);
    uint8_t *at = (uint8_t *)data + index * bits / 8;
    switch (bits) {
    case 64: memcpy(at, &code, 8); break;
    case 32: memcpy(at, &code, 4); break;
    case 16: memcpy(at, &code, 2); break;
    case 8: *at = (uint8_t)code; break;
    default: {
        unsigned shift = index * bits % 8;
        *at = (uint8_t)((*at & ~(low_bits(bits) << shift)) | (code & low_bits(bits)) << shift);
    }
    }
}

int64_t code_to_integer(DType dtype, uint64_t code) {
    if (dtype == DTYPE_BOOL)
        return code != 0;
    unsigned spare = dtype_is_signed(dtype) ? 64 - dtype_bits(dtype) : 0;
    return (int64_t)(code << spare) >> spare;
}

typedef struct {
    FloatStyle style;
    int fraction_bits;
    int lowest_exponent; // of normal numbers
    uint64_t sign;
    uint64_t beyond; // the least magnitude that is no finite number
} FloatFormat;

static FloatFormat float_format(DType dtype) {
    const DTypeInfo *info = &DTYPES[dtype];
    uint64_t magnitude = low_bits(info->bits - 1);
    return (FloatFormat){
        .style = info->style,
        .fraction_bits = (int)info->fraction_bits,
        .lowest_exponent = dtype_lowest_exponent(dtype),
        .sign = magnitude + 1,
        .beyond = info->style == FLOAT_IEEE ? magnitude & ~low_bits(info->fraction_bits)
                                            : magnitude + (info->style != FLOAT_FINITE),
    };
}

static double decode_float(DType dtype, uint64_t code) {
    if (DTYPES[dtype].style == FLOAT_POWERS)
        return code == UINT8_MAX ? NAN : ldexp(1, (int)code + dtype_lowest_exponent(dtype));
    FloatFormat format = float_format(dtype);
    uint64_t magnitude = code & (format.sign - 1);
    double value;
    if (format.style == FLOAT_FNUZ && code == format.sign)
        return NAN;
    if (magnitude >= format.beyond) {
        value = magnitude == format.beyond && format.style == FLOAT_IEEE ? INFINITY : NAN;
    } else {
        uint64_t binade = magnitude >> format.fraction_bits;
        binade -= binade > 0;
        value = ldexp((double)(magnitude - (binade << format.fraction_bits)),
                      (int)binade + format.lowest_exponent - format.fraction_bits);
    }
    return code & format.sign ? -value : value;
}

static uint64_t encode_power(DType dtype, double value) {
    int lowest = dtype_lowest_exponent(dtype);
    if (!(value >= 0 && value <= dtype_largest(dtype)))
        return UINT8_MAX;
    return value <= ldexp(1, lowest) ? 0 : (uint64_t)(ilogb(nextafter(value, 0)) + 1 - lowest);
}

// It may be `beyond`, but no more.
static uint64_t encode_magnitude(const FloatFormat *format, double value) {
    if (!isfinite(value))
        return format->beyond;
    int exponent = value == 0 ? format->lowest_exponent : ilogb(value);
    if (exponent < format->lowest_exponent)
        exponent = format->lowest_exponent;
    // The significand includes its leading 1, so a carry out of it raises the exponent by itself.
    uint64_t significand = (uint64_t)rint(ldexp(fabs(value), format->fraction_bits - exponent));
    uint64_t magnitude =
        ((uint64_t)(exponent - format->lowest_exponent) << format->fraction_bits) + significand;
    return magnitude < format->beyond ? magnitude : format->beyond;
}

static uint64_t encode_float(DType dtype, double value) {
    if (DTYPES[dtype].style == FLOAT_POWERS)
        return encode_power(dtype, value);
    FloatFormat format = float_format(dtype);
    uint64_t sign = signbit(value) ? format.sign : 0, magnitude = encode_magnitude(&format, value);
    switch (format.style) {
    case FLOAT_FNUZ: return magnitude ? sign | magnitude : 0; // `beyond` is its NaN
    case FLOAT_NUMBERS:
        return isnan(value) ? format.sign : sign | (magnitude - (magnitude == format.beyond));
    default: return sign | magnitude | (uint64_t)(isnan(value) != 0) << (format.fraction_bits - 1);
    }
}

double code_to_double(DType dtype, uint64_t code) {
    double wide;
    float single;
    switch (dtype) {
    case DTYPE_FP64: memcpy(&wide, &code, sizeof wide); return wide;
    case DTYPE_FP32: memcpy(&single, &code, sizeof single); return single;
    case DTYPE_UINT64: return (double)code;
    default:
        return dtype_is_float(dtype) ? decode_float(dtype, code)
                                     : (double)code_to_integer(dtype, code);
    }
}

static uint64_t truncate_to_integer(DType dtype, double value) {
    if (isnan(value))
        return 0;
    if (value >= (double)dtype_max(dtype))
        return dtype_max(dtype);
    if (value >= 0)
        return (uint64_t)value;
    int64_t integer = value <= (double)dtype_min(dtype) ? dtype_min(dtype) : (int64_t)value;
    return (uint64_t)integer & low_bits(dtype_bits(dtype));
}

uint64_t code_from_double(DType dtype, double value) {
    uint64_t code = 0;
    float single = (float)value;
    switch (dtype) {
    case DTYPE_FP64: memcpy(&code, &value, sizeof value); return code;
    case DTYPE_FP32: memcpy(&code, &single, sizeof single); return code;
    case DTYPE_BOOL: return value != 0;
    default:
        return dtype_is_float(dtype) ? encode_float(dtype, value)
                                     : truncate_to_integer(dtype, value);
    }
}

// Drops the bits that fp64 may not hold, leaving a 1 in their place. Rounding to a narrower float
// then gives what a single rounding would.
static double round_to_odd(uint64_t magnitude) {
    if (magnitude >> 53 && magnitude & 0x7FF)
        magnitude = (magnitude & ~(uint64_t)0x7FF) | 0x800;
    return (double)magnitude;
}

uint64_t code_convert(DType to, DType from, uint64_t code) {
    if (dtype_is_float(from))
        return to == from ? code : code_from_double(to, code_to_double(from, code));
    int64_t integer = code_to_integer(from, code);
    if (!dtype_is_float(to))
        return to == DTYPE_BOOL ? integer != 0 : (uint64_t)integer & low_bits(dtype_bits(to));
    if (to == DTYPE_FP64)
        return code_from_double(to, code_to_double(from, code));
    bool negative = dtype_is_signed(from) && integer < 0;
    return code_from_double(to, negative ? -round_to_odd(-(uint64_t)integer)
                                         : round_to_odd((uint64_t)integer));
}
