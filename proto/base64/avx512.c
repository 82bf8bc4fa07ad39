// base64 with AVX-512 VBMI, sixteen groups at a time: a byte permutation is a whole table lookup.
#include "proto/base64/codec.h"

#ifdef __x86_64__
#include <immintrin.h>

#define TARGET __attribute__((target("avx512f,avx512bw,avx512vbmi")))
#define FOUR(each, first) each(first), each((first) + 1), each((first) + 2), each((first) + 3)
#define EVERY_GROUP(each) FOUR(each, 0), FOUR(each, 4), FOUR(each, 8), FOUR(each, 12)
#define PACK(group) 4 * (group) + 2, 4 * (group) + 1, 4 * (group)
#define SPREAD(group) 3 * (group) + 1, 3 * (group), 3 * (group) + 2, 3 * (group) + 1

enum { STEP = 16 };

static const __mmask64 STEP_BYTES = (UINT64_C(1) << 3 * STEP) - 1;

static bool usable(void) {
    return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vbmi");
}

TARGET static size_t decode(const char *text, size_t groups, uint8_t *bytes) {
    static const uint8_t ORDER[64] = {EVERY_GROUP(PACK)};
    __m512i order = _mm512_loadu_si512(ORDER);
    __m512i low_table = _mm512_loadu_si512(base64_values);
    __m512i high_table = _mm512_loadu_si512(base64_values + 64);
    size_t done = 0;
    for (; groups - done >= STEP; done += STEP) {
        __m512i characters = _mm512_loadu_si512(text + 4 * done);
        __m512i values = _mm512_permutex2var_epi8(low_table, characters, high_table);
        // The top bit marks both BASE64_INVALID and what is not ASCII.
        if (_mm512_movepi8_mask(values | characters))
            break;
        __m512i pairs = _mm512_maddubs_epi16(values, _mm512_set1_epi16(0x0140));
        __m512i words = _mm512_madd_epi16(pairs, _mm512_set1_epi32(0x00011000));
        _mm512_mask_storeu_epi8(bytes + 3 * done, STEP_BYTES,
                                _mm512_permutexvar_epi8(order, words));
    }
    return done;
}

TARGET static size_t encode(const uint8_t *bytes, size_t groups, char *text) {
    static const uint8_t ORDER[64] = {EVERY_GROUP(SPREAD)};
    __m512i order = _mm512_loadu_si512(ORDER);
    __m512i alphabet = _mm512_loadu_si512(BASE64_ALPHABET);
    // The bit at which each of two groups' eight values starts.
    __m512i starts = _mm512_set1_epi64(0x3036242A1016040A);
    size_t done = 0;
    for (; groups - done >= STEP; done += STEP) {
        __m512i loaded = _mm512_maskz_loadu_epi8(STEP_BYTES, bytes + 3 * done);
        __m512i words = _mm512_permutexvar_epi8(order, loaded);
        __m512i values = _mm512_multishift_epi64_epi8(starts, words);
        _mm512_storeu_si512(text + 4 * done, _mm512_permutexvar_epi8(values, alphabet));
    }
    return done;
}

const Base64Codec BASE64_AVX512 = {"avx512", usable, decode, encode};
#endif
