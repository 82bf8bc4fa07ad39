// The conversions that a user would write around a library that lacks the request's dtype.
// They are for the x86-64 peers, and expect finite values.
#ifdef __x86_64__
#include <immintrin.h>
#include <stdint.h>
#include <string.h>

enum { LANES = 8, WORTH_SHARING = 1 << 16 };

// Arrays come padded to whole vectors. `result` is an expression in the vector `x`.
#define CONVERSION(name, From, To, result)                                                         \
    __attribute__((target("avx2,f16c"))) static void name##_part(const void *from, void *to,       \
                                                                 size_t first, size_t end) {       \
        for (size_t i = first; i < end; i++) {                                                     \
            From x;                                                                                \
            memcpy(&x, (const char *)from + i * sizeof x, sizeof x);                               \
            To y = (result);                                                                       \
            memcpy((char *)to + i * sizeof y, &y, sizeof y);                                       \
        }                                                                                          \
    }                                                                                              \
    void name(const void *from, void *to, size_t bytes, size_t threads) {                          \
        share(name##_part, from, to, (bytes + sizeof(From) - 1) / sizeof(From), threads);          \
    }

typedef void Part(const void *from, void *to, size_t first, size_t end);

static void share(Part *part, const void *from, void *to, size_t vectors, size_t threads) {
    if (threads == 1 || vectors < WORTH_SHARING / LANES) {
        part(from, to, 0, vectors);
        return;
    }
#pragma omp parallel for num_threads((int)threads)
    for (size_t i = 0; i < threads; i++)
        part(from, to, vectors * i / threads, vectors * (i + 1) / threads);
}

__attribute__((target("avx2"))) static inline __m128i round_to_bf16(__m256i bits) {
    __m256i odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
    __m256i bias = _mm256_add_epi32(odd, _mm256_set1_epi32(0x7fff));
    __m256i high = _mm256_srli_epi32(_mm256_add_epi32(bits, bias), 16);
    return _mm_packus_epi32(_mm256_castsi256_si128(high), _mm256_extracti128_si256(high, 1));
}

CONVERSION(float16_to_float32, __m128i, __m256, _mm256_cvtph_ps(x))
CONVERSION(float32_to_float16, __m256, __m128i, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT))
CONVERSION(bfloat16_to_float32, __m128i, __m256i, _mm256_slli_epi32(_mm256_cvtepu16_epi32(x), 16))
CONVERSION(float32_to_bfloat16, __m256i, __m128i, round_to_bf16(x))
CONVERSION(int8_to_int16, __m128i, __m256i, _mm256_cvtepi8_epi16(x))
// Adds 128, because x86 multiplies unsigned by signed bytes.
CONVERSION(int8_to_uint8, __m256i, __m256i, _mm256_xor_si256(x, _mm256_set1_epi8(INT8_MIN)))
#endif
