// Writes numbers. Floats of every width share one search, Giulietti's Schubfach method.
#include "proto/text/decimal.h"

#include <math.h>
#include <string.h>

#include "compute/tensor/number.h"
#include "proto/text/powers.h"

// Where the decimal point may lie before we switch to an exponent. Longer runs of digits would be
// read by some clients as integers too large for a double.
enum { MIN_POINT = -4, MAX_POINT = 15 };

static char *write_text(char *out, const char *text) {
    return mempcpy(out, text, strlen(text));
}

// Writes the digits so that they end at `end`, and returns their start.
static char *write_backward(char *end, uint64_t value) {
    for (; value >= 100; value /= 100) {
        unsigned pair = value % 100;
        *--end = (char)('0' + pair % 10);
        *--end = (char)('0' + pair / 10);
    }
    *--end = (char)('0' + value % 10);
    if (value >= 10)
        *--end = (char)('0' + value / 10);
    return end;
}

char *decimal_write_unsigned(char *out, uint64_t value) {
    int length = 1;
    for (uint64_t bound = 10; length < 20 && value >= bound; bound *= 10)
        length++;
    write_backward(out + length, value);
    return out + length;
}

static char *write_signed(char *out, int64_t value) {
    *out = '-';
    return decimal_write_unsigned(out + (value < 0),
                                  value < 0 ? -(uint64_t)value : (uint64_t)value);
}

// value * 2^exponent / 10^power, rounded to odd, so that comparing it with even numbers is exact.
static uint64_t rescale(uint64_t value, int exponent, int power) {
    int shift = exponent + power_binary_exponent(-power) + 1;
    Triple product = power_multiply(value << shift, -power);
    return product.high | (product.middle > 1);
}

// The shortest decimal that rounds to significand * 2^exponent, and of those the closest.
// `lopsided`: the float below is half as far away as the one above.
static Decimal shortest(uint64_t significand, int exponent, bool lopsided) {
    // The largest power of ten that is no wider than the interval which rounds to this float: the
    // interval holds at least one multiple of it, and at most one multiple of the next.
    int power = (exponent * 1262611 - (lopsided ? 524031 : 0)) >> 22;
    // All in quarters. The ends belong to an even significand.
    uint64_t odd = significand & 1;
    uint64_t lowest = rescale(4 * significand - 2 + lopsided, exponent, power) + odd;
    uint64_t highest = rescale(4 * significand + 2, exponent, power) - odd;
    uint64_t exact = rescale(4 * significand, exponent, power);

    uint64_t below = exact / 4;
    uint64_t tens = highest / 40;
    if (below >= 10 && 40 * tens >= lowest)
        return (Decimal){.digits = tens, .exponent = power + 1};
    bool above_is_closer = exact + (below & 1) > 4 * below + 2;
    bool up = 4 * below < lowest || (above_is_closer && 4 * below + 4 <= highest);
    return (Decimal){.digits = below + up, .exponent = power};
}

static char *write_positional(char *out, Decimal decimal) {
    for (; decimal.digits % 10 == 0; decimal.digits /= 10)
        decimal.exponent++;
    char text[DECIMAL_SIZE];
    const char *digits = write_backward(text + sizeof text, decimal.digits);
    int64_t length = text + sizeof text - digits;
    int64_t point = length + decimal.exponent;
    bool scientific = point < MIN_POINT || point > MAX_POINT;
    int64_t before = scientific ? 1 : point;
    if (before <= 0) {
        write_text(out, "0.0000");
        return mempcpy(out + 2 - before, digits, length);
    }
    for (int64_t i = 0; i < length || i < before; i++) {
        if (i == before)
            *out++ = '.';
        *out++ = (char)(i < length ? digits[i] : '0');
    }
    return scientific ? write_signed(write_text(out, "e"), point - 1) : out;
}

static char *write_float(char *out, DType dtype, uint64_t code) {
    double value = code_to_double(dtype, code);
    if (dtype == DTYPE_FP8E8M0) // it rounds up, so the nearest short decimal could read as another
        return write_float(out, DTYPE_FP32, code_from_double(DTYPE_FP32, value));
    if (isnan(value))
        return write_text(out, "\"NaN\"");
    if (isinf(value))
        return write_text(out, value < 0 ? "\"-Infinity\"" : "\"Infinity\"");
    // Many readers take "-0" for an integer, and lose the sign.
    if (value == 0)
        return write_text(out, signbit(value) ? "-0.0" : "0");
    *out = '-';
    out += value < 0;

    int fraction_bits = (int)DTYPES[dtype].fraction_bits;
    int exponent_mask = (1 << (dtype_bits(dtype) - 1 - fraction_bits)) - 1;
    int biased = (int)(code >> fraction_bits) & exponent_mask;
    uint64_t one = UINT64_C(1) << fraction_bits;
    uint64_t fraction = code & (one - 1);
    int exponent = biased - (biased > 0) + dtype_lowest_exponent(dtype) - fraction_bits;
    return write_positional(
        out, shortest(biased ? one | fraction : fraction, exponent, fraction == 0 && biased > 1));
}

char *decimal_write(char *out, DType dtype, uint64_t code) {
    switch (DTYPES[dtype].kind) {
    case KIND_FLOAT: return write_float(out, dtype, code);
    case KIND_SIGNED: return write_signed(out, code_to_integer(dtype, code));
    case KIND_UNSIGNED: return decimal_write_unsigned(out, code);
    default: return write_text(out, code ? "true" : "false");
    }
}
