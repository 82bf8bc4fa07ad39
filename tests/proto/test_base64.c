// Every codec against plain C, and every form of base64 that clients send.
#include "tests/proto/support.h"

#include <stdio.h>
#include <string.h>

#include "proto/base64/base64.h"
#include "proto/base64/codec.h"
#include "tests/support/guard.h"

static uint8_t *random_bytes(size_t size, GuardSide side, Random *random) {
    uint8_t *bytes = guard_alloc(size, side);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)random_bits(random);
    return bytes;
}

static const Base64Codec *usable_codec(int index) {
    if (BASE64_CODECS[index]->usable())
        return BASE64_CODECS[index];
    printf("skipped: this CPU cannot run the %s base64 codec\n", BASE64_CODECS[index]->name);
    fflush(stdout);
    return NULL;
}

START_TEST(matches_rfc_4648) {
    static const char *const TEXTS[] = {"",         "Zg==",     "Zm8=",    "Zm9v",
                                        "Zm9vYg==", "Zm9vYmE=", "Zm9vYmFy"};
    for (size_t size = 0; size < COUNT_OF(TEXTS); size++) {
        char text[9] = "", bytes[6];
        base64_encode("foobar", size, text);
        ck_assert_str_eq(text, TEXTS[size]);
        ck_assert(base64_decode(text, strlen(text), bytes, size));
        ck_assert_mem_eq(bytes, "foobar", size);
    }
    char text[5] = "";
    base64_encode("\xFB\xFF\xFE", 3, text);
    ck_assert_str_eq(text, "+//+");
}
END_TEST

static void check_length(const Base64Codec *codec, size_t groups, GuardSide side, Random *random) {
    uint8_t *bytes = random_bytes(3 * groups, side, random);
    uint8_t *decoded = guard_alloc(3 * groups, side);
    char *expected = guard_alloc(4 * groups, side), *text = guard_alloc(4 * groups, side);
    BASE64_PLAIN.encode(bytes, groups, expected);
    size_t done = codec->encode(bytes, groups, text);
    ck_assert_uint_lt(groups - done, 16);
    ck_assert_mem_eq(text, expected, 4 * done);
    done = codec->decode(expected, groups, decoded);
    ck_assert_uint_lt(groups - done, 16);
    ck_assert_mem_eq(decoded, bytes, 3 * done);
    guard_free(bytes);
    guard_free(decoded);
    guard_free(expected);
    guard_free(text);
}

static void check_character(const Base64Codec *codec, int character, size_t position) {
    enum { GROUPS = 32 };
    char text[4 * GROUPS];
    uint8_t expected[3 * GROUPS], bytes[3 * GROUPS];
    memset(text, 'k', sizeof text);
    text[position] = (char)character;
    bool valid = character && (strchr(BASE64_ALPHABET, character) || strchr("-_", character));
    size_t limit = BASE64_PLAIN.decode(text, GROUPS, expected);
    size_t done = codec->decode(text, GROUPS, bytes);
    if (limit != (valid ? GROUPS : position / 4) || limit - done >= 16 ||
        memcmp(bytes, expected, 3 * done) != 0)
        ck_abort_msg("%s: byte %d at %zu", codec->name, character, position);
}

START_TEST(codec_agrees_with_plain_c) {
    const Base64Codec *codec = usable_codec(_i);
    Random random = {1};
    for (size_t groups = 0; codec && groups <= 100; groups++)
        for (int side = 0; side < GUARD_SIDE_COUNT; side++)
            check_length(codec, groups, side, &random);
    for (int character = 0; codec && character < 256; character++)
        for (size_t position = 0; position < 128; position++)
            check_character(codec, character, position);
}
END_TEST

static const struct {
    const char *plus, *slash, *padding, *line_break;
    size_t width;
} FORMS[] = {
    {"+", "/", "=", "", 1},     {"-", "_", "", "", 1},
    {"+", "/", "=", "\\n", 76}, {"+", "\\/", "=", "\\r\\n", 64},
    {"-", "_", "", "\\n", 1},   {"\\u002B", "\\u002f", "\\u003d", "\\u000A", 61},
};

static Buffer dress(const char *text, size_t length, int form) {
    Buffer out = {0};
    buffer_reserve(&out, 0);
    for (size_t i = 0; i < length; i++) {
        buffer_append_text(&out, text[i] == '+'   ? FORMS[form].plus
                                 : text[i] == '/' ? FORMS[form].slash
                                 : text[i] == '=' ? FORMS[form].padding
                                                  : (char[]){text[i], 0});
        if ((i + 1) % FORMS[form].width == 0 || i + 1 == length)
            buffer_append_text(&out, FORMS[form].line_break);
    }
    return out;
}

static void check_form(int form, size_t size, Random *random) {
    uint8_t *bytes = random_bytes(size, GUARD_END, random);
    char *clean = guard_alloc(base64_length(size), GUARD_END);
    base64_encode(bytes, size, clean);
    Buffer dressed = dress(clean, base64_length(size), form);
    char *text = memcpy(guard_alloc(dressed.size, GUARD_END), dressed.bytes, dressed.size);
    uint8_t *room = guard_alloc(size + 1, GUARD_END);
    size_t measured = 0;
    ck_assert(base64_measure(text, dressed.size, "x", &measured, &(Error){0}));
    ck_assert_uint_eq(measured, size);
    ck_assert(!base64_decode(text, dressed.size, room, size + 1));
    ck_assert(size == 0 || !base64_decode(text, dressed.size, room + 2, size - 1));
    ck_assert(base64_decode(text, dressed.size, room + 1, size));
    ck_assert_mem_eq(room + 1, bytes, size);
    guard_free(room);
    guard_free(text);
    buffer_clear(&dressed);
    guard_free(clean);
    guard_free(bytes);
}

START_TEST(reads_every_form_at_every_length) {
    Random random = {2};
    for (size_t size = 0; size < 200; size++)
        check_form(_i, size, &random);
    // Across the ends of the staging buffer.
    for (size_t size = 3060; size < 3200; size++)
        check_form(_i, size, &random);
    check_form(_i, 100000, &random);
}
END_TEST

START_TEST(whatever_fails_to_decode_is_explained) {
    static const char *const PIECES[] = {"A", "z", "QUJD", "=", "\\n", "\\/", " ", "\\u00e9"};
    Random random = {3};
    for (int round = 0; round < 20000; round++) {
        char text[64] = "", *end = text;
        for (size_t pieces = random_below(&random, 8); pieces > 0; pieces--)
            end = stpcpy(end, PIECES[random_below(&random, COUNT_OF(PIECES))]);
        size_t measured = SIZE_MAX;
        base64_measure(text, end - text, "x", &measured, &(Error){0});
        uint8_t bytes[24];
        for (size_t size = 0; size < sizeof bytes; size++)
            if (base64_decode(text, end - text, bytes, size) != (size == measured))
                ck_abort_msg("%s as %zu bytes", text, size);
    }
}
END_TEST

SUITE(base64) {
    tcase_add_test(tests, matches_rfc_4648);
    tcase_add_loop_test(tests, codec_agrees_with_plain_c, 0, BASE64_CODEC_COUNT);
    tcase_add_loop_test(tests, reads_every_form_at_every_length, 0, COUNT_OF(FORMS));
    tcase_add_test(tests, whatever_fails_to_decode_is_explained);
}
