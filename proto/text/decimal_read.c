// Reads decimal numbers with a single rounding.
#include "proto/text/decimal.h"

#include <endian.h>
#include <fenv.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/text/powers.h"

enum {
    // Within these powers of ten, any 64-bit digits give a normal, finite double.
    LARGEST_QUICK_POWER = 288,
    // 5^27 < 2^63: down to here a quotient is whole or visibly far from whole.
    SMALLEST_CLEAR_POWER = -27,
    // No double, and no midpoint between two, has more significant digits.
    DECISIVE_DIGITS = 770,
};

// Beyond any count of digits that could make up for it.
static const int64_t EXPONENT_LIMIT = INT64_C(1) << 56;

// NULL unless there is at least one digit.
static const char *skip_digits(const char *text, const char *end) {
    const char *at = text;
    while (at < end && decimal_is_digit(*at))
        at++;
    return at == text ? NULL : at;
}

// A fraction has too many digits, and too uneven a count, to branch on each. So it is read by the
// word, whose lowest byte is its first character.
enum { WORD_DIGITS = 8 };
static const uint64_t EACH_BYTE = 0x0101010101010101;

// How many digits the word starts with. A carry can only spoil the bytes after the first non-digit.
static inline int load_digits(const char *at, uint64_t *word) {
    memcpy(word, at, sizeof *word);
    *word = le64toh(*word) ^ '0' * EACH_BYTE;
    uint64_t others = (*word | (*word + (0x80 - 10) * EACH_BYTE)) & 0x80 * EACH_BYTE;
    return others ? __builtin_ctzll(others) / 8 : WORD_DIGITS;
}

// Of its first `count` digits, from 1 to 8. Neighbours join into pairs, fours and then all.
static inline uint64_t value_of_digits(uint64_t word, int count) {
    word <<= 8 * (WORD_DIGITS - count);
    word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FF;
    word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFF;
    return (word * 10000 + (word >> 32)) & UINT32_MAX;
}

static const char *skip_fraction(const char *text, const char *end) {
    uint64_t word;
    if (end - text < 2 * (ptrdiff_t)WORD_DIGITS)
        return skip_digits(text, end);
    int first = load_digits(text, &word), second = load_digits(text + WORD_DIGITS, &word);
    int count = first + (second & -(first / WORD_DIGITS));
    if (count == 2 * WORD_DIGITS)
        return skip_digits(text + count - 1, end);
    return count ? text + count : NULL;
}

static bool is_exponent(const char *at, const char *end) {
    return at < end && (*at == 'e' || *at == 'E');
}

const char *decimal_skip(const char *text, const char *end) {
    text += text < end && *text == '-';
    const char *at = skip_digits(text, end);
    if (at && *text == '0' && at > text + 1)
        return NULL;
    if (at && at < end && *at == '.')
        at = skip_fraction(at + 1, end);
    if (at && is_exponent(at, end)) {
        at++;
        at = skip_digits(at + (at < end && (*at == '+' || *at == '-')), end);
    }
    return at;
}

// Takes in a run of digits while they fit; each one that does not raises the exponent instead.
static inline const char *read_digits(const char *at, const char *end, Decimal *decimal) {
    uint64_t digits = decimal->digits;
    for (; at < end && decimal_is_digit(*at); at++) {
        uint64_t digit = (uint64_t)*at - '0';
        if (digits < UINT64_MAX / 10 ||
            (digits == UINT64_MAX / 10 && digit <= UINT64_MAX % 10 && !decimal->truncated)) {
            digits = digits * 10 + digit;
        } else {
            decimal->exponent++;
            decimal->truncated |= digit != 0;
        }
    }
    decimal->digits = digits;
    return at;
}

static inline const char *read_fraction(const char *at, const char *end, Decimal *decimal) {
    static const uint32_t TENS[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000};
    enum { ROOM_FOR_TWO_WORDS = 1000 };
    if (end - at < 2 * (ptrdiff_t)WORD_DIGITS || decimal->digits >= ROOM_FOR_TWO_WORDS)
        return read_digits(at, end, decimal);
    uint64_t high, low;
    int first = load_digits(at, &high);
    int second = load_digits(at + WORD_DIGITS, &low) & -(first / WORD_DIGITS);
    uint64_t rest = value_of_digits(low, second + !second) & -(uint64_t)(second > 0);
    decimal->digits =
        (decimal->digits * TENS[first] + value_of_digits(high, first)) * TENS[second] + rest;
    at += first + second;
    return second == WORD_DIGITS ? read_digits(at, end, decimal) : at;
}

Decimal decimal_read(const char *text, const char *end) {
    Decimal decimal = {.start = text, .negative = *text == '-'};
    const char *at = read_digits(text + decimal.negative, end, &decimal);
    if (at < end && *at == '.') {
        const char *fraction = at + 1;
        at = read_fraction(fraction, end, &decimal);
        decimal.exponent -= at - fraction;
    }
    if (is_exponent(at, end)) {
        bool negative = *++at == '-';
        int64_t exponent = 0;
        for (at += !decimal_is_digit(*at); at < end && decimal_is_digit(*at); at++)
            if (exponent < EXPONENT_LIMIT)
                exponent = exponent * 10 + (*at - '0');
        decimal.exponent += negative ? -exponent : exponent;
    }
    decimal.end = at;
    return decimal;
}

static double from_bits(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint64_t to_bits(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

// One multiplication, after Eisel and Lemire. False in the rare cases that it cannot decide.
static bool round_quickly(const Decimal *decimal, Rounded *result) {
    if (decimal->truncated || decimal->exponent < MIN_POWER ||
        decimal->exponent > LARGEST_QUICK_POWER)
        return false;
    int power = (int)decimal->exponent;
    int shift = __builtin_clzll(decimal->digits);
    Triple product = power_multiply(decimal->digits << shift, power);
    // The product is too large by less than one unit of `middle`.
    if (product.middle == 0 && (power < SMALLEST_CLEAR_POWER || power > MAX_EXACT_POWER))
        return false;
    bool inexact = product.middle != 0 || (power >= 0 && product.low != 0);

    int spare = product.high >> 63 ? 11 : 10;
    uint64_t significand = product.high >> spare;
    uint64_t rest = product.high << (64 - spare) | inexact;
    int exponent = power_binary_exponent(power) + 1 - shift + spare + 52;
    // The significand's leading one adds the last 1 of the bias.
    uint64_t floor = ((uint64_t)(exponent + 1022) << 52) + significand;
    result->nearest = from_bits(floor + ((rest | (floor & 1)) > UINT64_C(1) << 63));
    result->odd = from_bits(floor | (rest != 0));
    return true;
}

static double read_rounding(const char *text, int direction) {
    int saved = fegetround();
    fesetround(direction);
    double value = strtod(text, NULL);
    fesetround(saved);
    return value;
}

// Leaves it to strtod, in a form without the decimal point, which locales spell differently.
static Rounded round_slowly(const Decimal *decimal) {
    char text[DECISIVE_DIGITS + 2 * DECIMAL_SIZE];
    int64_t counted = decimal_write_unsigned(text, decimal->digits) - text;
    int64_t length = 0;
    for (const char *at = decimal->start; at < decimal->end && !is_exponent(at, decimal->end);
         at++) {
        bool significant = *at != '0' || (length > 0 && length < DECISIVE_DIGITS);
        if (decimal_is_digit(*at) && significant && length <= DECISIVE_DIGITS)
            text[length++] = *at;
    }
    snprintf(text + length, DECIMAL_SIZE, "e%lld",
             (long long)(decimal->exponent + counted - length));
    double nearest = strtod(text, NULL);
    // Only a double that ends in many zeros can be a narrower float's midpoint.
    if (to_bits(nearest) & 0xFFFFFFF)
        return (Rounded){nearest, nearest};
    double below = read_rounding(text, FE_DOWNWARD);
    return (Rounded){nearest, to_bits(below) & 1 ? below : read_rounding(text, FE_UPWARD)};
}

Rounded decimal_round(const Decimal *decimal) {
    Rounded result = {0, 0};
    if (decimal->digits != 0 && !round_quickly(decimal, &result))
        result = round_slowly(decimal);
    double sign = 1 - 2 * decimal->negative;
    return (Rounded){copysign(result.nearest, sign), copysign(result.odd, sign)};
}

bool decimal_to_integer(const Decimal *decimal, DType dtype, uint64_t *code) {
    uint64_t value = decimal->digits;
    for (int64_t exponent = decimal->exponent; value != 0 && exponent < 0; exponent++) {
        if (value % 10 != 0)
            return false;
        value /= 10;
    }
    for (int64_t exponent = decimal->exponent; value != 0 && exponent > 0; exponent--)
        if (__builtin_mul_overflow(value, 10, &value))
            return false;
    *code = (decimal->negative ? -value : value) & UINT64_MAX >> (64 - dtype_bits(dtype));
    uint64_t limit = decimal->negative ? -(uint64_t)dtype_min(dtype) : dtype_max(dtype);
    return !decimal->truncated && value <= limit;
}
