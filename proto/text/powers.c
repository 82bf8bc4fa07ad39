// Works out the table of powers of ten as the program loads; it is read-only from then on.
#include "proto/text/powers.h"

// Holds 5^MAX_POWER, and leaves more than 128 bits after division by 5^-MIN_POWER.
enum { LIMBS = 14 };

static Wide leading_bits[MAX_POWER - MIN_POWER + 1];

// Limbs are least significant first, and the lowest two only give room for this shift.
static Wide leading_128(const uint64_t limbs[LIMBS]) {
    int top = LIMBS - 1;
    while (top > 2 && limbs[top] == 0)
        top--;
    int shift = __builtin_clzll(limbs[top]);
    return ((Wide)limbs[top] << 64 | limbs[top - 1]) << shift | (Wide)limbs[top - 2] << shift >> 64;
}

// Powers of five have the same leading bits as powers of ten.
__attribute__((constructor)) static void fill_table(void) {
    uint64_t rising[LIMBS] = {[2] = 1};
    for (int power = 0; power <= MAX_POWER; power++) {
        leading_bits[power - MIN_POWER] = leading_128(rising) + (power > MAX_EXACT_POWER);
        Wide carry = 0;
        for (int i = 0; i < LIMBS; i++, carry >>= 64) {
            carry += (Wide)rising[i] * 5;
            rising[i] = (uint64_t)carry;
        }
    }
    uint64_t falling[LIMBS] = {[LIMBS - 1] = UINT64_C(1) << 63};
    for (int power = -1; power >= MIN_POWER; power--) {
        Wide rest = 0;
        for (int i = LIMBS - 1; i >= 0; i--, rest %= 5) {
            rest = rest << 64 | falling[i];
            falling[i] = (uint64_t)(rest / 5);
        }
        leading_bits[power - MIN_POWER] = leading_128(falling) + 1;
    }
}

Triple power_multiply(uint64_t factor, int power) {
    Wide bits = leading_bits[power - MIN_POWER];
    Wide lower = (Wide)factor * (uint64_t)bits;
    Wide upper = (Wide)factor * (uint64_t)(bits >> 64) + (lower >> 64);
    return (Triple){(uint64_t)(upper >> 64), (uint64_t)upper, (uint64_t)lower};
}
