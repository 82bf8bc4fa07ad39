// --max-memory, as clients meet it.
#include "tests/server/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MB = 1 << 20, COLUMNS = 512, ROWS_PER_MB = 1024 };

static const char PRODUCT[] = "{'a':[[1,2]],'b':[[3],[4]]}";

static void start(void) {
    server_start(ARGUMENTS("--max-memory", "32M", "--threads", "1", "--device", "cpu"));
}

static void expect_shortage(const Response *response, int status, const char *code) {
    expect_error(response, status, code);
    ck_assert_ptr_nonnull(strstr(response->body, "--max-memory"));
    ck_assert_ptr_nonnull(strstr(response->body, "33554432"));
}

static const Response *send_zeros(const char *method, const char *path, size_t megabytes) {
    char *tensor = zeros_fp16(megabytes * ROWS_PER_MB, COLUMNS);
    const Response *response = ask(method, path, tensor);
    free(tensor);
    return response;
}

// A job of a few bytes whose result has so many megabytes.
static const Response *ask_for_megabytes(size_t megabytes, const char *more) {
    char *column = zeros_fp16(megabytes * ROWS_PER_MB, 1), *row = zeros_fp16(1, COLUMNS), *body;
    ck_assert_int_gt(asprintf(&body, "{'a':%s,'b':%s%s}", column, row, more), 0);
    const Response *response = ask("POST", "/v1/matmul", body);
    free(column);
    free(row);
    free(body);
    return response;
}

// Returns how many tensors of a megabyte, named t0 and so on, found room.
static size_t fill_store(void) {
    for (size_t count = 0;; count++) {
        char path[64];
        snprintf(path, sizeof path, "/v1/tensors/t%zu", count);
        const Response *response = send_zeros("PUT", path, 1);
        ck_assert_uint_lt(count, 32);
        if (response->status != 200) {
            expect_shortage(response, 507, "no_room");
            return count;
        }
    }
}

START_TEST(the_limit_is_shown) {
    expect_member(ask("GET", "/v1/info", NULL), "limits.max_memory", "33554432");
    ck_assert_double_eq(metric("gemmd_memory_limit_bytes"), 32 * MB);
}
END_TEST

START_TEST(a_job_that_can_never_fit_gets_413) {
    expect_shortage(ask_for_megabytes(40, ""), 413, "too_large");
    expect_shortage(ask_for_megabytes(16, ""), 413, "too_large"); // with its copy in the reply
    expect_shortage(ask_for_megabytes(12, ",'steps':[{'op':'softmax'}]"), 413,
                    "too_large"); // in fp32
    expect_shortage(ask_for_megabytes(3, ",'steps':[{'op':'top_k','k':1000000}]"), 413,
                    "too_large"); // with its heaps
    expect_shortage(send_zeros("POST", "/v1/cast", 30), 413, "too_large");
    ck_assert_int_eq(ask_for_megabytes(10, "")->status, 200);
}
END_TEST

START_TEST(a_body_that_fits_only_without_its_tensor_gets_413) {
    char *tensor = zeros_fp16(15 * (size_t)ROWS_PER_MB, COLUMNS), *body;
    ck_assert_int_gt(asprintf(&body, "{'x':%s,'to':'bool'}", tensor), 0);
    expect_shortage(ask("POST", "/v1/cast", body), 413, "too_large");
    free(tensor);
    free(body);
}
END_TEST

START_TEST(a_full_store_leaves_room_for_small_jobs_and_gives_it_back) {
    size_t count = fill_store();
    ck_assert_uint_ge(count, 20);
    expect_shortage(ask_for_megabytes(10, ""), 503, "out_of_memory");
    expect_member(ask("POST", "/v1/matmul", PRODUCT), "result.data", "[[11]]");
    while (count-- > 0) {
        char path[64];
        snprintf(path, sizeof path, "/v1/tensors/t%zu", count);
        expect_done("DELETE", path, NULL);
    }
    ck_assert_int_eq(ask_for_megabytes(10, "")->status, 200);
}
END_TEST

START_TEST(a_change_without_room_leaves_the_old_tensor) {
    expect_done("PUT", "/v1/tensors/w", "[[1,2]]");
    fill_store();
    expect_shortage(send_zeros("PUT", "/v1/tensors/w", 3), 507, "no_room");
    expect_shortage(send_zeros("PUT", "/v1/tensors/w?to=fp64", 1), 507, "no_room");
    expect_shortage(send_zeros("POST", "/v1/tensors/t0/rows", 3), 507, "no_room");
    expect_member(ask("GET", "/v1/tensors/w?encoding=json", NULL), "data", "[[1,2]]");
    expect_member(ask("GET", "/v1/tensors/t0", NULL), "shape", "[1024,512]");
}
END_TEST

START_TEST(appended_rows_count) {
    const Response *response = send_zeros("PUT", "/v1/tensors/w", 1);
    for (size_t count = 0; response->status == 200; count++) {
        ck_assert_uint_lt(count, 32);
        response = send_zeros("POST", "/v1/tensors/w/rows", 1);
    }
    expect_shortage(response, 507, "no_room");
    ck_assert_double_ge(metric("gemmd_memory_bytes"), metric("gemmd_stored_bytes"));
}
END_TEST

START_TEST(weights_serve_without_room_for_their_packed_copy) {
    ck_assert_int_eq(send_zeros("PUT", "/v1/tensors/w", 6)->status, 200);
    fill_store();
    double before = metric("gemmd_memory_bytes");
    char *row = zeros_fp16(1, COLUMNS), *body;
    ck_assert_int_gt(asprintf(&body, "{'a':%s,'b':{'ref':'w'},'trans_b':true}", row), 0);
    expect_member(ask("POST", "/v1/matmul", body), "result.shape", "[1,6144]");
    ck_assert_double_lt(metric("gemmd_memory_bytes"), before + MB);
    free(row);
    free(body);
}
END_TEST

// Readers that stall hold their replies, until not even a small one finds room.
START_TEST(probes_and_errors_are_answered_when_all_is_spent) {
    ck_assert_int_eq(send_zeros("PUT", "/v1/tensors/w", 6)->status, 200);
    int readers[8], status = 200;
    size_t count = 0;
    while (status == 200 && count < COUNT_OF(readers)) {
        client_send(readers[count] = client_connect(), "GET", "/v1/tensors/w", "", NULL);
        status = client_receive_head(readers[count++])->status;
    }
    ck_assert_int_eq(status, 503);
    expect_shortage(ask_for_megabytes(10, ""), 503, "out_of_memory");
    expect_member(ask("GET", "/healthz", NULL), "status", "'ok'");
    ck_assert_double_gt(metric("gemmd_memory_bytes"), 20 * MB);
    while (count > 0)
        close(readers[--count]);
}
END_TEST

START_TEST(a_limit_below_the_scratch_memory_stops_the_start) {
    server_stop();
    server_spawn(ARGUMENTS("--max-memory", "2M", "--threads", "2"));
    ck_assert_int_eq(server_wait(), 1);
    ck_assert_ptr_nonnull(strstr(server_output(), "raise --max-memory, or lower --threads"));
    start();
}
END_TEST

SUITE(memory) {
    tcase_add_checked_fixture(tests, start, server_stop);
    tcase_add_test(tests, the_limit_is_shown);
    tcase_add_test(tests, a_job_that_can_never_fit_gets_413);
    tcase_add_test(tests, a_body_that_fits_only_without_its_tensor_gets_413);
    tcase_add_test(tests, a_full_store_leaves_room_for_small_jobs_and_gives_it_back);
    tcase_add_test(tests, a_change_without_room_leaves_the_old_tensor);
    tcase_add_test(tests, appended_rows_count);
    tcase_add_test(tests, weights_serve_without_room_for_their_packed_copy);
    tcase_add_test(tests, probes_and_errors_are_answered_when_all_is_spent);
    tcase_add_test(tests, a_limit_below_the_scratch_memory_stops_the_start);
}
