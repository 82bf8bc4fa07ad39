// Primitives in plain C, for any CPU. This header is also the description of each primitive.
#pragma once

#define VECTOR_BYTES 16
#include "compute/cpu/isa/minifloat.h"

enum {
    TILE_ROWS = 4,       // that fit the registers at two vectors a row
    WIDE_TILE_ROWS = 2,  // and at four
    FLOAT_SPEED = 12000, // operations a microsecond on one core, roughly
    BYTE_SPEED = 8000,
};
#define DOT_BYTES_EXACT 0 // whether dot_bytes takes codes above 127

// a * b + c. Whether it rounds once or twice is up to the ISA.
INLINE float fused(float a, float b, float c) {
    return a * b + c;
}

INLINE Floats fused_floats(Floats a, Floats b, Floats c) {
    return a * b + c;
}

INLINE Doubles fused_doubles(Doubles a, Doubles b, Doubles c) {
    return a * b + c;
}

// The loads widen LANES values.
INLINE Words load_bytes(const uint8_t *at) {
    return (Words){at[0], at[1], at[2], at[3]};
}

INLINE Words load_shorts(const uint16_t *at) {
    return (Words){at[0], at[1], at[2], at[3]};
}

INLINE Floats load_halves(const uint16_t *at) {
    Floats values = {0};
    for (int lane = 0; lane < LANES; lane++)
        values[lane] = minifloat_decode(HALF, at[lane]);
    return values;
}

INLINE void store_halves(uint16_t *at, Floats values) {
    for (int lane = 0; lane < LANES; lane++)
        at[lane] = (uint16_t)minifloat_encode(HALF, values[lane]);
}

INLINE Floats field_to_floats(Words words, unsigned bits, unsigned index) {
    return __builtin_convertvector((Ints)word_field(words, bits, index), Floats);
}

// Each byte of `indices` is under 16.
INLINE Words look_up_bytes(const uint8_t table[16], Words indices) {
    for (uint8_t *byte = (uint8_t *)&indices; byte < (uint8_t *)(&indices + 1); byte++)
        *byte = table[*byte];
    return indices;
}

// Adds the products of each word's four unsigned codes and four signed bytes.
INLINE Words dot_bytes(Words sums, Words codes, Words bytes) {
    UNROLLED
    for (unsigned i = 0; i < 4; i++)
        sums += word_field(codes, 8, i) * (Words)((Ints)(bytes << (24 - 8 * i)) >> 24);
    return sums;
}

// Where dot_bytes is not exact: two of each word's codes as 16-bit values, and their dot product.
INLINE Words code_pair(Words codes, unsigned pair) {
    return word_field(codes, 8, 2 * pair) | word_field(codes, 8, 2 * pair + 1) << 16;
}

INLINE Words dot_pairs(Words sums, Words codes, Words shorts) {
    // Each product of a code and a byte fits 16 bits, and every CPU multiplies those in vectors.
    typedef uint16_t Shorts VECTOR;
    Words products = (Words)((Shorts)codes * (Shorts)shorts);
    return sums + (Words)((Ints)(products << 16) >> 16) + (Words)((Ints)products >> 16);
}

// Whether any lane of a comparison's result is set.
INLINE bool any_lane(Ints mask) {
    return mask[0] | mask[1] | mask[2] | mask[3];
}

// An aligned store that need not pass through the caches, and the fence that must follow such.
#define store_streaming(at, words) (*(at) = (words))
#define settle_streaming() ((void)0)
