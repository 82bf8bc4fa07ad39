// Vector types of VECTOR_BYTES, on which each ISA's header builds its few primitives.
#pragma once

#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))

// Unrolled and then instrumented, the microkernels would take many minutes to compile.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define UNROLLED
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

enum { LANES = VECTOR_BYTES / 4 };

// Unaligned and free to alias, so that a cast and a star make a load or a store.
#define VECTOR __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias))
typedef float Floats VECTOR;
typedef double Doubles VECTOR;
typedef int32_t Ints VECTOR;
typedef uint32_t Words VECTOR;
typedef uint64_t Longs VECTOR;

// Subtracting 0 changes no value, not even -0, so the compiler leaves just the broadcast.
#define BROADCAST(Type, value) ((value) - (Type){0})

// Lane orders that interleave the low halves, and the high halves, of two vectors.
#if VECTOR_BYTES == 64
#define ZIP_LOW 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define ZIP_HIGH 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#elif VECTOR_BYTES == 32
#define ZIP_LOW 0, 8, 1, 9, 2, 10, 3, 11
#define ZIP_HIGH 4, 12, 5, 13, 6, 14, 7, 15
#else
#define ZIP_LOW 0, 4, 1, 5
#define ZIP_HIGH 2, 6, 3, 7
#endif

// Field `index` of each word, `bits` wide.
INLINE Words word_field(Words words, unsigned bits, unsigned index) {
    return words >> bits * index & ((1U << bits) - 1);
}

// Field `index` of each byte.
INLINE Words byte_field(Words words, unsigned bits, unsigned index) {
    return words >> bits * index & ((1U << bits) - 1) * 0x01010101U;
}

INLINE uint32_t float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

INLINE float bits_float(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}
