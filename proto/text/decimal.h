// Decimal text to values of any dtype and back: exact, and the same in every locale.
#pragma once

#include "compute/tensor/dtype.h"

// A number as written: digits * 10^exponent, and a little more if `truncated`.
typedef struct {
    const char *start, *end;
    bool negative, truncated;
    uint64_t digits;
    int64_t exponent;
} Decimal;

static inline bool decimal_is_digit(char character) {
    return character >= '0' && character <= '9';
}

// The end of the JSON number that starts at `text`, or NULL if none does.
const char *decimal_skip(const char *text, const char *end);

// `text` starts with a number that decimal_skip accepts.
Decimal decimal_read(const char *text, const char *end);

// `nearest` is the number rounded to fp64. Rounding that again could land on the wrong side of a
// midpoint, so narrower floats start from `odd`: rounded to odd, it is never a false tie.
typedef struct {
    double nearest, odd;
} Rounded;
Rounded decimal_round(const Decimal *decimal);

// False unless the number is whole and within the range of `dtype`, an integer type or bool.
bool decimal_to_integer(const Decimal *decimal, DType dtype, uint64_t *code);

// The writers need this much room, and return the end of the text, which has no terminator.
enum { DECIMAL_SIZE = 32 };

char *decimal_write_unsigned(char *out, uint64_t value);

// One value as JSON. A float gets the fewest digits that read back to the same code.
char *decimal_write(char *out, DType dtype, uint64_t code);
