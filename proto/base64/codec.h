// The inner loops of base64, one pair per instruction set.
//
// They work on groups: three bytes, four characters. Each returns how many leading groups it did
// and touches no memory past `groups`. A SIMD loop may stop early and leave the rest to plain C,
// which stops only at a group that has a character from neither alphabet.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    const char *name;
    bool (*usable)(void);
    size_t (*decode)(const char *text, size_t groups, uint8_t *bytes);
    size_t (*encode)(const uint8_t *bytes, size_t groups, char *text);
} Base64Codec;

extern const Base64Codec BASE64_PLAIN, BASE64_AVX2, BASE64_AVX512, BASE64_NEON;

// Best first, and BASE64_PLAIN last.
extern const Base64Codec *const BASE64_CODECS[];
extern const size_t BASE64_CODEC_COUNT;

extern const char BASE64_ALPHABET[];

// What each character stands for in the standard or the URL-safe alphabet. Filled at load time.
enum { BASE64_INVALID = 0x80 };
extern uint8_t base64_values[256];
