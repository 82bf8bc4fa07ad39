// HTTP itself: framing, keep-alive, headers and limits.
#include "tests/server/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define POST "POST /v1/matmul HTTP/1.1\r\nHost: test\r\n"

static int client;

static void start_with(const char *flag, const char *value) {
    server_start(ARGUMENTS(flag, value));
    client = client_connect();
}

static void stop(void) {
    close(client);
    server_stop();
}

START_TEST(a_connection_outlives_refusals) {
    start_with("--max-body", "1K");
    expect_service(client);
    client_send(client, "POST", "/nowhere", "", TINY_JOB);
    expect_error(client_receive(client), 404, "not_found");
    client_send(client, "POST", "/v1/tensors/w", "", TINY_JOB);
    const Response *response = client_receive(client);
    expect_error(response, 405, "method_not_allowed");
    ck_assert_str_eq(header_of(response, "Allow"), "GET, HEAD, PUT, DELETE");
    client_send(client, "POST", "/v1/matmul", "Content-Encoding: br\r\n", TINY_JOB);
    expect_error(client_receive(client), 400, "bad_request");

    // More than the socket buffers hold: the client can finish only if the server reads on.
    char *large = zeros_fp16(2048, 2048);
    client_send(client, "POST", "/v1/cast", "", large);
    free(large);
    expect_error(client_receive(client), 413, "too_large");
    expect_service(client);
}
END_TEST

START_TEST(the_body_limit_is_exact) {
    start_with("--max-body", "17");
    expect_service(client);
    client_send(client, "POST", "/v1/matmul", "", TINY_JOB " ");
    expect_error(client_receive(client), 413, "too_large");
    client_write(client, POST "Transfer-Encoding: chunked\r\n\r\n11\r\n" TINY_JOB
                              "\r\n1\r\n \r\n0\r\n\r\n");
    expect_error(client_receive(client), 413, "too_large");
    client_write(client, POST "Content-Length: 99999999999999\r\n\r\n");
    expect_error(client_receive(client), 413, "too_large");
    ck_assert(client_is_closed(client));
}
END_TEST

START_TEST(an_endless_body_is_cut_off) {
    start_with("--max-body", "1K");
    client_write(client, POST "Transfer-Encoding: chunked\r\n\r\n40000000\r\n");
    static char mebibyte[1 << 20];
    size_t sent = 0;
    while (sent < 1000 && send(client, mebibyte, sizeof mebibyte, MSG_NOSIGNAL) > 0)
        sent++;
    ck_assert_uint_lt(sent, 1000);
    ck_assert_double_eq(metric("gemmd_refusals_total{reason=\"too_large\"}"), 1);
}
END_TEST

START_TEST(chunked_and_pipelined_requests_are_served) {
    start_with("--threads", "1");
    client_write(client, POST "Transfer-Encoding: chunked\r\n\r\n"
                              "9\r\n{\"a\":[2],\r\n8\r\n\"b\":[4]}\r\n0\r\n\r\n" POST
                              "Content-Length: 17\r\n\r\n" TINY_JOB);
    expect_member(client_receive(client), "result.data", "8");
    expect_member(client_receive(client), "result.data", "6");
}
END_TEST

START_TEST(expect_continue_is_answered_before_the_body) {
    start_with("--max-body", "1K");
    client_write(client, POST "Expect: 100-continue\r\nContent-Length: 17\r\n\r\n");
    ck_assert_int_eq(client_receive(client)->status, 100);
    client_write(client, TINY_JOB);
    expect_member(client_receive(client), "result.data", "6");
    client_write(client, POST "Expect: 100-continue\r\nContent-Length: 2000\r\n\r\n");
    expect_error(client_receive(client), 413, "too_large");
}
END_TEST

static const char *const BAD_FRAMINGS[] = {
    POST "Transfer-Encoding: gzip\r\n\r\n",
    POST "Transfer-Encoding: chunked\r\nContent-Length: 17\r\n\r\n",
    POST "Content-Length: 17\r\nTransfer-Encoding: chunked\r\n\r\n",
    POST "Content-Length: 17\r\nContent-Length: 18\r\n\r\n",
};

// Newer versions of libmicrohttpd refuse some of these themselves, not in JSON, and an unknown
// coding with 501.
START_TEST(bad_framing_ends_the_connection) {
    start_with("--threads", "1");
    client_write(client, BAD_FRAMINGS[_i]);
    const Response *response = client_receive(client);
    if (!strstr(BAD_FRAMINGS[_i], "gzip") || response->status != 501)
        ck_assert_int_eq(response->status, 400);
    ck_assert_int_eq(strcasecmp(header_of(response, "Connection"), "close"), 0);
}
END_TEST

START_TEST(headers_have_a_limit) {
    start_with("--threads", "1");
    static char header[20000];
    snprintf(header, sizeof header, "Filler: %014000d\r\n", 0);
    client_send(client, "POST", "/v1/matmul", header, TINY_JOB);
    expect_member(client_receive(client), "result.data", "6");
    snprintf(header, sizeof header, "Filler: %017000d\r\n", 0);
    client_send(client, "POST", "/v1/matmul", header, TINY_JOB);
    ck_assert_int_eq(client_receive(client)->status, 431);
}
END_TEST

START_TEST(head_has_no_body) {
    start_with("--threads", "1");
    client_send(client, "HEAD", "/healthz", "", NULL);
    const Response *response = client_receive_head(client);
    ck_assert_int_eq(response->status, 200);
    ck_assert_str_eq(header_of(response, "Content-Length"), "16");
    expect_service(client);
}
END_TEST

START_TEST(request_ids_are_echoed_or_made) {
    start_with("--access-log=true", NULL);
    client_send(client, "GET", "/a%0Ab", "X-Request-Id: trace\x1b\xff-7\r\n", NULL);
    ck_assert_str_eq(header_of(client_receive(client), "X-Request-Id"), "trace__-7");
    await_output("request id=trace__-7 method=GET path=\"/a\\u000ab\" status=404");

    char first[64];
    snprintf(first, sizeof first, "%s", header_of(ask("GET", "/healthz", NULL), "X-Request-Id"));
    ck_assert_uint_eq(strlen(first), 16);
    ck_assert_str_ne(header_of(ask("GET", "/healthz", NULL), "X-Request-Id"), first);
}
END_TEST

START_TEST(a_stalled_upload_gets_408) {
    start_with("--upload-timeout-ms", "50");
    client_write(client, POST "Content-Length: 17\r\n\r\n{");
    expect_error(client_receive(client), 408, "upload_timeout");
    ck_assert(client_is_closed(client));
}
END_TEST

START_TEST(an_answer_in_the_middle_of_a_body_has_the_usual_headers) {
    start_with("--upload-timeout-ms", "50");
    client_write(client, "POST /healthz HTTP/1.1\r\nHost: test\r\nContent-Length: 17\r\n\r\n{");
    const Response *response = client_receive(client);
    expect_error(response, 405, "method_not_allowed");
    ck_assert_str_eq(header_of(response, "Allow"), "GET, HEAD");
    ck_assert_str_eq(header_of(response, "Connection"), "close");
}
END_TEST

START_TEST(a_half_sent_body_is_forgotten) {
    start_with("--access-log=true", NULL);
    int leaver = client_begin_upload(17);
    client_write(leaver, "{");
    close(leaver);
    await_output("status=499");
    expect_service(client);
}
END_TEST

START_TEST(a_silent_connection_is_closed) {
    start_with("--idle-timeout-s", "1");
    ck_assert(client_is_closed(client));
}
END_TEST

SUITE(http) {
    tcase_add_checked_fixture(tests, NULL, stop);
    tcase_add_test(tests, a_connection_outlives_refusals);
    tcase_add_test(tests, the_body_limit_is_exact);
    tcase_add_test(tests, an_endless_body_is_cut_off);
    tcase_add_test(tests, chunked_and_pipelined_requests_are_served);
    tcase_add_test(tests, expect_continue_is_answered_before_the_body);
    tcase_add_loop_test(tests, bad_framing_ends_the_connection, 0, COUNT_OF(BAD_FRAMINGS));
    tcase_add_test(tests, headers_have_a_limit);
    tcase_add_test(tests, head_has_no_body);
    tcase_add_test(tests, request_ids_are_echoed_or_made);
    tcase_add_test(tests, a_stalled_upload_gets_408);
    tcase_add_test(tests, an_answer_in_the_middle_of_a_body_has_the_usual_headers);
    tcase_add_test(tests, a_half_sent_body_is_forgotten);
    tcase_add_test(tests, a_silent_connection_is_closed);
}
