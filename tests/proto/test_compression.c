// gzip and deflate: choosing, both directions, limits and damage.
#include "tests/proto/support.h"

#include <string.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"
#include "proto/accept.h"

// zlib's header and checksum.
enum { WRAPPER_START = 2, WRAPPER_END = 4 };

static Buffer letters(size_t size) {
    Random random = {size};
    Buffer text = {0};
    buffer_reserve(&text, size);
    for (; text.size < size; text.size++)
        text.bytes[text.size] = (char)('a' + random_below(&random, 16));
    return text;
}

static Buffer packed(size_t size, Coding coding) {
    Buffer body = letters(size);
    Error error;
    ck_assert(compression_deflate(&body, coding, &error));
    return body;
}

static void assert_inflates(Buffer *body, Coding coding, size_t size) {
    Error error;
    Buffer expected = letters(size);
    ck_assert(compression_inflate(body, coding, size, &error));
    ck_assert(body->size == size && memcmp(body->bytes, expected.bytes, size) == 0);
    buffer_clear(&expected);
    buffer_clear(body);
}

static void assert_refused(Buffer *body, Coding coding, size_t limit, const char *phrase) {
    Error error;
    ck_assert(!compression_inflate(body, coding, limit, &error));
    ck_assert_msg(strstr(error.message, phrase), "%s", error.message);
}

START_TEST(inflates_up_to_the_limit_exactly) {
    static const size_t SIZES[] = {0, 1, 16383, 16384, 16385, 300000};
    for (size_t i = 0; i < COUNT_OF(SIZES); i++) {
        Buffer body = packed(SIZES[i], _i);
        if (SIZES[i] > 0)
            assert_refused(&body, _i, SIZES[i] - 1, "--max-body");
        assert_inflates(&body, _i, SIZES[i]);
    }
    ck_assert_uint_eq(budget_used(), 0);
}
END_TEST

START_TEST(takes_bare_deflate_and_joined_gzip_files) {
    Buffer body = packed(100, CODING_DEFLATE);
    body.size -= WRAPPER_START + WRAPPER_END;
    memmove(body.bytes, body.bytes + WRAPPER_START, body.size);
    assert_inflates(&body, CODING_DEFLATE, 100);

    body = packed(0, CODING_GZIP);
    Buffer second = packed(100, CODING_GZIP);
    buffer_append(&body, second.bytes, second.size);
    buffer_clear(&second);
    assert_inflates(&body, CODING_GZIP, 100);
}
END_TEST

START_TEST(refuses_cut_and_damaged_bodies) {
    Buffer body = packed(200, _i);
    size_t size = body.size;
    for (body.size = 0; body.size < size; body.size++)
        assert_refused(&body, _i, 1000, "but the body is not");
    buffer_append_text(&body, "more");
    assert_refused(&body, _i, 1000, "but the body is not");
    body.size = size;
    body.bytes[size - 1] ^= 1;
    assert_refused(&body, _i, 1000, "check");
    buffer_clear(&body);
    ck_assert_uint_eq(budget_used(), 0);
}
END_TEST

static const struct {
    const char *header;
    Coding coding;
} CHOICES[] = {
    {NULL, CODING_IDENTITY},
    {"*", CODING_IDENTITY},
    {"gzip;q=0", CODING_IDENTITY},
    {"gzip, deflate, br", CODING_IDENTITY},
    {"gzip;q=0.5, identity", CODING_IDENTITY},
    {"GZIP", CODING_GZIP},
    {"gzip, deflate, identity;q=0", CODING_GZIP},
    {"gzip;q=0.5, deflate", CODING_DEFLATE},
};

START_TEST(compresses_for_clients_that_single_out_a_coding) {
    ck_assert_int_eq(accept_choose_coding(CHOICES[_i].header), CHOICES[_i].coding);
}
END_TEST

SUITE(compression) {
    tcase_add_loop_test(tests, inflates_up_to_the_limit_exactly, CODING_GZIP, CODING_COUNT);
    tcase_add_test(tests, takes_bare_deflate_and_joined_gzip_files);
    tcase_add_loop_test(tests, refuses_cut_and_damaged_bodies, CODING_GZIP, CODING_COUNT);
    tcase_add_loop_test(tests, compresses_for_clients_that_single_out_a_coding, 0,
                        COUNT_OF(CHOICES));
}
