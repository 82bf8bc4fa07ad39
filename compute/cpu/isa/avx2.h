// Primitives for AVX2 with FMA and F16C. scalar.h describes them.
#pragma once

#include <immintrin.h>

#define VECTOR_BYTES 32
#include "compute/cpu/isa/minifloat.h"

enum {
    TILE_ROWS = 6,
    WIDE_TILE_ROWS = 2,
    FLOAT_SPEED = 75000,
};

INLINE float fused(float a, float b, float c) {
    return __builtin_fmaf(a, b, c);
}

// In assembly, or gcc picks forms that overwrite an operand and then copies registers back.
INLINE Floats fused_floats(Floats a, Floats b, Floats c) {
    __asm__("vfmadd231ps %2, %1, %0" : "+x"(c) : "x"(a), "x"(b));
    return c;
}

INLINE Doubles fused_doubles(Doubles a, Doubles b, Doubles c) {
    return _mm256_fmadd_pd(a, b, c);
}

INLINE Words load_bytes(const uint8_t *at) {
    return (Words)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)at));
}

INLINE Words load_shorts(const uint16_t *at) {
    return (Words)_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)at));
}

INLINE Floats load_halves(const uint16_t *at) {
    return _mm256_cvtph_ps(_mm_loadu_si128((const void *)at));
}

INLINE void store_halves(uint16_t *at, Floats values) {
    _mm_storeu_si128((void *)at, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

INLINE Floats field_to_floats(Words words, unsigned bits, unsigned index) {
    if (bits == 2) // the permutation reads only an index's low three bits
        return _mm256_permutevar8x32_ps((Floats){0, 1, 2, 3, 0, 1, 2, 3},
                                        (__m256i)(words >> 2 * index));
    return _mm256_cvtepi32_ps((__m256i)word_field(words, bits, index));
}

// The table's entries undo the three bits that come up with the sign.
#define field_of_fp4 field_of_fp4
INLINE Floats field_of_fp4(Words words, unsigned index) {
    Words table = (Words)(Floats){0, 0.5F, 1, 1.5F, 2, 3, 4, 6} ^ (Words) { 0, 1, 2, 3, 4, 5, 6, 7 }
                                                                      << 28;
    Words codes = words >> 4 * index;
    return (Floats)((Words)_mm256_permutevar8x32_ps((Floats)table, (__m256i)codes) ^ codes << 28);
}

INLINE Words look_up_bytes(const uint8_t table[16], Words indices) {
    return (Words)_mm256_shuffle_epi8(
        _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)table)), (__m256i)indices);
}

#ifndef DOT_BYTES_EXACT
enum { BYTE_SPEED = 110000 };
#define PAIRS_OF_BYTES(a, b) ((Words)_mm256_maddubs_epi16((__m256i)(a), (__m256i)(b)))
#define PAIRS_OF_SHORTS(a, b) ((Words)_mm256_madd_epi16((__m256i)(a), (__m256i)(b)))
#define SHUFFLE_BYTES(a, b) ((Words)_mm256_shuffle_epi8((__m256i)(a), (__m256i)(b)))
#include "compute/cpu/isa/byte_pairs.h"
#endif

INLINE bool any_lane(Ints mask) {
    return _mm256_movemask_ps((__m256)mask) != 0;
}

#define store_streaming(at, words) _mm256_stream_si256((void *)(at), (__m256i)(words))
#define settle_streaming _mm_sfence
