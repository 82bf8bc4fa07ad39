// Powers of ten to 128 bits, which carry numbers between decimal and binary in both directions.
#pragma once

#include <stdint.h>

typedef unsigned __int128 Wide;

enum { MIN_POWER = -292, MAX_POWER = 324, MAX_EXACT_POWER = 55 };

// floor(log2(10^power)), for every power in the table.
static inline int power_binary_exponent(int power) {
    return (power * 1741647) >> 19;
}

typedef struct {
    uint64_t high, middle, low;
} Triple;

// `factor` times the leading 128 bits of 10^power. Those are rounded up, which loses nothing for
// powers from 0 to MAX_EXACT_POWER.
Triple power_multiply(uint64_t factor, int power);
