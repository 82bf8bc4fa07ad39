// base64 in plain C, which the other codecs must agree with.
#include "proto/base64/codec.h"

#include <string.h>

const char BASE64_ALPHABET[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

uint8_t base64_values[256];

__attribute__((constructor)) static void fill_values(void) {
    memset(base64_values, BASE64_INVALID, sizeof base64_values);
    for (uint8_t value = 0; value < 64; value++)
        base64_values[(uint8_t)BASE64_ALPHABET[value]] = value;
    base64_values['-'] = base64_values['+'];
    base64_values['_'] = base64_values['/'];
}

static bool usable(void) {
    return true;
}

static size_t decode(const char *text, size_t groups, uint8_t *bytes) {
    for (size_t group = 0; group < groups; group++, text += 4, bytes += 3) {
        uint32_t first = base64_values[(uint8_t)text[0]];
        uint32_t second = base64_values[(uint8_t)text[1]];
        uint32_t third = base64_values[(uint8_t)text[2]];
        uint32_t fourth = base64_values[(uint8_t)text[3]];
        if ((first | second | third | fourth) & BASE64_INVALID)
            return group;
        uint32_t bits = first << 18 | second << 12 | third << 6 | fourth;
        bytes[0] = (uint8_t)(bits >> 16);
        bytes[1] = (uint8_t)(bits >> 8);
        bytes[2] = (uint8_t)bits;
    }
    return groups;
}

static size_t encode(const uint8_t *bytes, size_t groups, char *text) {
    for (size_t group = 0; group < groups; group++, text += 4, bytes += 3) {
        uint32_t bits = bytes[0] << 16 | bytes[1] << 8 | bytes[2];
        text[0] = BASE64_ALPHABET[bits >> 18];
        text[1] = BASE64_ALPHABET[bits >> 12 & 63];
        text[2] = BASE64_ALPHABET[bits >> 6 & 63];
        text[3] = BASE64_ALPHABET[bits & 63];
    }
    return groups;
}

const Base64Codec BASE64_PLAIN = {"plain", usable, decode, encode};
