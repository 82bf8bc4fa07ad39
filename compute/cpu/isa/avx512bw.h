// Primitives for AVX-512 (F, BW, DQ, VL). scalar.h describes them.
#pragma once

#include <immintrin.h>

#define VECTOR_BYTES 64
#include "compute/cpu/isa/minifloat.h"

enum {
    TILE_ROWS = 12,
    WIDE_TILE_ROWS = 6,
    FLOAT_SPEED = 140000,
};

INLINE float fused(float a, float b, float c) {
    return __builtin_fmaf(a, b, c);
}

// In assembly, or gcc picks forms that overwrite an operand and then copies registers back.
INLINE Floats fused_floats(Floats a, Floats b, Floats c) {
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
    return c;
}

INLINE Doubles fused_doubles(Doubles a, Doubles b, Doubles c) {
    return _mm512_fmadd_pd(a, b, c);
}

INLINE Words load_bytes(const uint8_t *at) {
    return (Words)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)at));
}

INLINE Words load_shorts(const uint16_t *at) {
    return (Words)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)at));
}

INLINE Floats load_halves(const uint16_t *at) {
    return _mm512_cvtph_ps(_mm256_loadu_si256((const void *)at));
}

INLINE void store_halves(uint16_t *at, Floats values) {
    _mm256_storeu_si256((void *)at, _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

INLINE Floats field_to_floats(Words words, unsigned bits, unsigned index) {
    if (bits == 8) {
        Words order =
            (Words){0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12} + index + 0x80808000U;
        return _mm512_cvtepi32_ps(_mm512_shuffle_epi8((__m512i)words, (__m512i)order));
    }
    // The permutation reads only an index's low four bits, so it masks and converts at once.
    Words codes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    Floats table =
        __builtin_convertvector((Ints)word_field(codes, bits, index % (4 / bits)), Floats);
    return _mm512_permutexvar_ps((__m512i)(words >> bits * index / 4 * 4), table);
}

#define field_of_fp4 field_of_fp4
INLINE Floats field_of_fp4(Words words, unsigned index) {
    Floats table = {0, 0.5F, 1, 1.5F, 2, 3, 4, 6, -0.0F, -0.5F, -1, -1.5F, -2, -3, -4, -6};
    return _mm512_permutexvar_ps((__m512i)(words >> 4 * index), table);
}

INLINE Words look_up_bytes(const uint8_t table[16], Words indices) {
    return (Words)_mm512_shuffle_epi8(_mm512_broadcast_i32x4(_mm_loadu_si128((const void *)table)),
                                      (__m512i)indices);
}

#ifndef DOT_BYTES_EXACT
enum { BYTE_SPEED = 150000 };
#define PAIRS_OF_BYTES(a, b) ((Words)_mm512_maddubs_epi16((__m512i)(a), (__m512i)(b)))
#define PAIRS_OF_SHORTS(a, b) ((Words)_mm512_madd_epi16((__m512i)(a), (__m512i)(b)))
#define SHUFFLE_BYTES(a, b) ((Words)_mm512_shuffle_epi8((__m512i)(a), (__m512i)(b)))
#include "compute/cpu/isa/byte_pairs.h"
#endif

INLINE bool any_lane(Ints mask) {
    return _mm512_movepi32_mask((__m512i)mask) != 0;
}

#define store_streaming(at, words) _mm512_stream_si512((void *)(at), (__m512i)(words))
#define settle_streaming _mm_sfence
