// The limits on input that the server keeps itself. tests/proto/test_limits.c has the readers'.
#include "tests/server/harness.h"

#include <stdio.h>
#include <string.h>

static void expect_refusal(const Response *response, int status, const char *code,
                           const char *phrase) {
    expect_error(response, status, code);
    ck_assert_msg(strstr(response->body, phrase), "no \"%s\" in %s", phrase, response->body);
}

static const struct {
    const char *kind, *body;
    bool bound_by_max_body;
} STORED[] = {{"tensors", "[1]", false}, {"models", "{'steps':[]}", true}};

// The name is `length` zeros, and the body is padded with blanks to `size`.
static const Response *put(int row, int length, int size) {
    char path[256], body[2048];
    snprintf(path, sizeof path, "/v1/%s/%0*d", STORED[row].kind, length, 0);
    snprintf(body, sizeof body, "%-*s", size, STORED[row].body);
    return ask("PUT", path, body);
}

START_TEST(names_and_bodies_pass_up_to_their_limits) {
    server_start(ARGUMENTS("--max-body", "1000"));
    ck_assert_int_eq(put(_i, 128, 1000)->status, 200);
    expect_refusal(put(_i, 129, 1000), 400, "invalid_value", "up to 128");
    if (STORED[_i].bound_by_max_body)
        expect_refusal(put(_i, 128, 1001), 413, "too_large", "limit of 1000 bytes");
    else
        ck_assert_int_eq(put(_i, 128, 1001)->status, 200);
    server_stop();
}
END_TEST

SUITE(limits) {
    tcase_add_loop_test(tests, names_and_bodies_pass_up_to_their_limits, 0, COUNT_OF(STORED));
}
