// base64 with AVX2, eight groups at a time, by the nibble lookups of Muła and Lemire.
#include "proto/base64/codec.h"

#ifdef __x86_64__
#include <immintrin.h>

#define TARGET __attribute__((target("avx2")))
#define BOTH_LANES(...) _mm256_broadcastsi128_si256(_mm_setr_epi8(__VA_ARGS__))

enum { STEP = 8 };

static bool usable(void) {
    return __builtin_cpu_supports("avx2");
}

TARGET static inline __m256i equals(__m256i bytes, char value) {
    return _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(value));
}

// Each high nibble has a bit, and each low nibble the bits of the high ones it is valid with.
TARGET static inline bool all_valid(__m256i characters, __m256i high_nibbles) {
    __m256i by_high = BOTH_LANES(0, 0, 1, 2, 4, 8, 4, 16, 0, 0, 0, 0, 0, 0, 0, 0);
    __m256i by_low = BOTH_LANES(26, 30, 30, 30, 30, 30, 30, 30, 30, 30, 28, 5, 4, 5, 4, 13);
    __m256i shared =
        _mm256_shuffle_epi8(by_high, high_nibbles) & _mm256_shuffle_epi8(by_low, characters);
    return _mm256_movemask_epi8(equals(shared, 0)) == 0;
}

TARGET static inline __m256i to_values(__m256i characters, __m256i high_nibbles) {
    __m256i offsets = BOTH_LANES(0, 0, 62 - '+', 52 - '0', -'A', -'A', 26 - 'a', 26 - 'a', 0, 0, 0,
                                 0, 0, 0, 0, 0);
    __m256i values = _mm256_add_epi8(characters, _mm256_shuffle_epi8(offsets, high_nibbles));
    // The offset of '+' takes '-' past 62.
    values = _mm256_min_epu8(values, _mm256_set1_epi8(62));
    __m256i last = equals(characters, '/') | equals(characters, '_');
    return values | (last & _mm256_set1_epi8(63));
}

TARGET static size_t decode(const char *text, size_t groups, uint8_t *bytes) {
    size_t done = 0;
    for (; groups - done >= STEP; done += STEP) {
        __m256i characters = _mm256_loadu_si256((const void *)(text + 4 * done));
        __m256i high_nibbles = _mm256_srli_epi16(characters, 4) & _mm256_set1_epi8(15);
        if (!all_valid(characters, high_nibbles))
            break;
        __m256i values = to_values(characters, high_nibbles);
        __m256i pairs = _mm256_maddubs_epi16(values, _mm256_set1_epi16(0x0140));
        __m256i words = _mm256_madd_epi16(pairs, _mm256_set1_epi32(0x00011000));
        __m256i lanes = _mm256_shuffle_epi8(
            words, BOTH_LANES(2, 1, 0, 6, 5, 4, 10, 9, 8, 14, 13, 12, 0, 0, 0, 0));
        __m256i packed =
            _mm256_permutevar8x32_epi32(lanes, _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 0, 0));
        _mm_storeu_si128((void *)(bytes + 3 * done), _mm256_castsi256_si128(packed));
        _mm_storel_epi64((void *)(bytes + 3 * done + 16), _mm256_extracti128_si256(packed, 1));
    }
    return done;
}

// Sorts the values into capitals (0), small letters (1), and the last twelve (2 to 13).
TARGET static inline __m256i to_characters(__m256i values) {
    enum { DIGIT = '0' - 52 };
    __m256i offsets = BOTH_LANES('A', 'a' - 26, DIGIT, DIGIT, DIGIT, DIGIT, DIGIT, DIGIT, DIGIT,
                                 DIGIT, DIGIT, DIGIT, '+' - 62, '/' - 63, 0, 0);
    __m256i kinds = _mm256_sub_epi8(_mm256_subs_epu8(values, _mm256_set1_epi8(51)),
                                    _mm256_cmpgt_epi8(values, _mm256_set1_epi8(25)));
    return _mm256_add_epi8(values, _mm256_shuffle_epi8(offsets, kinds));
}

TARGET static size_t encode(const uint8_t *bytes, size_t groups, char *text) {
    // The upper lane is loaded four bytes early, so that it ends with the last group.
    __m256i spread = _mm256_setr_epi8(1, 0, 2, 1, 4, 3, 5, 4, 7, 6, 8, 7, 10, 9, 11, 10, 5, 4, 6, 5,
                                      8, 7, 9, 8, 11, 10, 12, 11, 14, 13, 15, 14);
    size_t done = 0;
    for (; groups - done >= STEP; done += STEP) {
        const uint8_t *from = bytes + 3 * done;
        __m256i words = _mm256_shuffle_epi8(
            _mm256_loadu2_m128i((const void *)(from + 8), (const void *)from), spread);
        // The multiplications shift each half of a word by its own distance.
        __m256i even = _mm256_mulhi_epu16(words & _mm256_set1_epi32(0x0FC0FC00),
                                          _mm256_set1_epi32(0x04000040));
        __m256i odd = _mm256_mullo_epi16(words & _mm256_set1_epi32(0x003F03F0),
                                         _mm256_set1_epi32(0x01000010));
        _mm256_storeu_si256((void *)(text + 4 * done), to_characters(even | odd));
    }
    return done;
}

const Base64Codec BASE64_AVX2 = {"avx2", usable, decode, encode};
#endif
