// Grows and fills runs of characters, and tells their classes.
#include "proto/tokeniser/chars.h"

#include <unictype.h>
#include <unistr.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"

enum { FIRST_CAPACITY = 256 };

bool chars_grow(Chars *chars) {
    if (chars->failed)
        return false;
    size_t capacity = size_max(chars->capacity * 2, FIRST_CAPACITY);
    uint32_t *codes = memory_resize(chars->codes, capacity * sizeof *codes);
    ByteRange *origins = codes ? memory_resize(chars->origins, capacity * sizeof *origins) : NULL;
    chars->codes = codes ? codes : chars->codes;
    chars->failed = !origins;
    if (!origins)
        return false;
    chars->origins = origins;
    chars->capacity = capacity;
    return true;
}

void chars_free(Chars *chars) {
    memory_free(chars->codes);
    memory_free(chars->origins);
    *chars = (Chars){0};
}

void chars_append(Chars *chars, const Chars *more) {
    for (size_t i = 0; i < more->count; i++)
        chars_push(chars, more->codes[i], more->origins[i]);
}

void chars_insert(Chars *chars, const Chars *more, ByteRange origin) {
    for (size_t i = 0; i < more->count; i++)
        chars_push(chars, more->codes[i], origin);
}

void chars_decode(Chars *chars, const char *text, size_t from, size_t to) {
    while (from < to) {
        ucs4_t code;
        size_t next = from + u8_mbtouc_unsafe(&code, (const uint8_t *)text + from, to - from);
        chars_push(chars, code, (ByteRange){from, next});
        from = next;
    }
}

static bool is_ascii_alphanumeric(uint32_t code) {
    return (code | 0x20) - 'a' < 26 || code - '0' < 10;
}

bool char_is_space(uint32_t code) {
    return code < 0x80 ? code == ' ' || code - '\t' < 5 : uc_is_property_white_space(code);
}

// \w of Unicode's regular expressions.
bool char_is_word(uint32_t code) {
    if (code < 0x80)
        return is_ascii_alphanumeric(code) || code == '_';
    return uc_is_property_alphabetic(code) || uc_is_property_join_control(code) ||
           uc_is_general_category_withtable(code, UC_CATEGORY_MASK_M | UC_CATEGORY_MASK_Nd |
                                                      UC_CATEGORY_MASK_Pc);
}

// BERT counts ASCII's symbols too, such as '$' and '+'.
bool char_is_punctuation(uint32_t code) {
    if (code < 0x80)
        return code > ' ' && code < 0x7F && !is_ascii_alphanumeric(code);
    return uc_is_general_category_withtable(code, UC_CATEGORY_MASK_P);
}

bool char_is_numeric(uint32_t code) {
    return code < 0x80 ? code - '0' < 10
                       : uc_is_general_category_withtable(code, UC_CATEGORY_MASK_N);
}

bool char_is_solid(uint32_t code) {
    enum { REPLACEMENT_CHARACTER = 0xFFFD };
    return code != REPLACEMENT_CHARACTER &&
           uc_is_general_category_withtable(code, UC_CATEGORY_MASK_Lu | UC_CATEGORY_MASK_Ll |
                                                      UC_CATEGORY_MASK_Lo | UC_CATEGORY_MASK_N |
                                                      UC_CATEGORY_MASK_P | UC_CATEGORY_MASK_So);
}
