// Batching, deadlines, the queue and the drain, through the real server.
//
// No test races a clock. A batch delay of a minute holds jobs until their stack is full, and the
// long job would take one thread far longer than any test lasts.
#include "tests/server/harness.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "proto/buffer.h"
#include "tests/support/random.h"

#define HELD_JOB "{'a':[[1,10]],'b':{'ref':'w'}}"
#define QUEUE_DEPTH "gemmd_queue_depth"

static void start_holding(const char *rows, const char *queue) {
    server_start(
        ARGUMENTS("--batch-delay-us=60000000", "--max-batch-rows", rows, "--max-queue", queue));
    expect_done("PUT", "/v1/tensors/w", "[[1],[2]]");
}

static int hold_a_job(void) {
    double depth = metric(QUEUE_DEPTH);
    int client = client_post("/v1/matmul", HELD_JOB);
    await_metric(QUEUE_DEPTH, depth + 1);
    return client;
}

static void append_matrix(Buffer *out, Random *random, size_t rows, size_t columns) {
    buffer_printf(out, "{'dtype':'fp16','shape':[%zu,%zu],'data':[", rows, columns);
    for (size_t i = 0; i < rows * columns; i++)
        buffer_printf(out, "%s%.4f", i ? "," : "", random_unit(random));
    buffer_append_text(out, "]}");
}

static const char *terminated(Buffer *buffer) {
    buffer_append(buffer, "", 1);
    return buffer->bytes;
}

START_TEST(stacked_jobs_get_the_bits_they_would_get_alone) {
    enum { JOBS = 5, INNER_SIZE = 131, COLUMNS = 37 };
    start_holding("5", "100");
    Random random = {1};
    Buffer weights = {0}, jobs[JOBS] = {0};
    append_matrix(&weights, &random, INNER_SIZE, COLUMNS);
    expect_done("PUT", "/v1/tensors/w", terminated(&weights));

    int clients[JOBS];
    for (size_t i = 0; i < JOBS; i++) {
        buffer_append_text(&jobs[i], "{'to':'fp32','encoding':'base64','b':{'ref':'w'},'a':");
        append_matrix(&jobs[i], &random, 1, INNER_SIZE);
        buffer_append_text(&jobs[i], "}");
        expect_error(ask("POST", "/v1/matmul", HELD_JOB), 400, "shape_mismatch");
        clients[i] = client_post("/v1/matmul", terminated(&jobs[i]));
    }
    json_t *batched[JOBS];
    for (size_t i = 0; i < JOBS; i++) {
        const Response *response = client_finish(clients[i]);
        expect_member(response, "batch", "{'requests':5,'rows':5}");
        batched[i] = json_incref(member_of(response, "result"));
    }
    server_stop();

    server_start(ARGUMENTS("--threads", "1"));
    expect_done("PUT", "/v1/tensors/w", weights.bytes);
    for (size_t i = 0; i < JOBS; i++) {
        const Response *response = ask("POST", "/v1/matmul", jobs[i].bytes);
        expect_member(response, "batch.requests", "1");
        ck_assert(json_equal(member_of(response, "result"), batched[i]));
        json_decref(batched[i]);
        buffer_clear(&jobs[i]);
    }
    buffer_clear(&weights);
}
END_TEST

START_TEST(the_batch_delay_ends) {
    server_start(ARGUMENTS("--batch-delay-us", "2000"));
    expect_done("PUT", "/v1/tensors/w", "[[1],[2]]");
    expect_member(ask("POST", "/v1/matmul", HELD_JOB), "result.data", "[[21]]");
}
END_TEST

START_TEST(an_accepted_job_keeps_its_tensor) {
    server_start(ARGUMENTS("--batch-delay-us", "1000000"));
    expect_done("PUT", "/v1/tensors/w", "[[1],[2]]");
    int client = client_post("/v1/matmul", HELD_JOB);
    while (metric(QUEUE_DEPTH) == 0 && metric("gemmd_batch_rows_count") == 0)
        continue;
    expect_done("PUT", "/v1/tensors/w", "[[5],[5]]");
    expect_done("DELETE", "/v1/tensors/w", NULL);
    expect_member(client_finish(client), "result.data", "[[21]]");
}
END_TEST

START_TEST(a_full_queue_refuses_until_a_client_leaves) {
    start_holding("100", "2");
    int first = hold_a_job(), second = hold_a_job();
    expect_error(ask("POST", "/v1/matmul", TINY_JOB), 503, "queue_full");
    close(first);
    await_metric("gemmd_requests_total{route=\"/v1/matmul\",status=\"499\"}", 1);
    expect_member(ask("POST", "/v1/matmul", TINY_JOB), "result.data", "6");
    close(second);
}
END_TEST

START_TEST(a_queued_job_times_out) {
    start_holding("100", "100");
    expect_error(ask("POST", "/v1/matmul", "{'a':[[1,10]],'b':{'ref':'w'},'timeout_ms':20}"), 504,
                 "deadline_exceeded");
}
END_TEST

static int start_long_job(int timeout_ms) {
    server_start(ARGUMENTS("--threads", "1"));
    char *weights = zeros_fp16(2048, 2048);
    expect_done("PUT", "/v1/tensors/w", weights);
    free(weights);
    Buffer job = {0};
    buffer_printf(&job, "{'x':{'ref':'w'},'timeout_ms':%d,'steps':[", timeout_ms);
    for (int i = 0; i < 250; i++)
        buffer_printf(&job, "%s{'op':'matmul','b':{'ref':'w'}}", i ? "," : "");
    buffer_append_text(&job, "]}");
    int client = client_post("/v1/run", terminated(&job));
    buffer_clear(&job);
    return client;
}

START_TEST(short_jobs_pass_a_long_one_which_stops_when_its_client_leaves) {
    int client = start_long_job(0);
    while (metric("gemmd_compute_busy_seconds_total") == 0)
        continue;
    // One kind runs on the loop, and the other between slices.
    expect_done("PUT", "/v1/tensors/three", "[3]");
    for (int i = 0; i < 5; i++)
        expect_member(ask("POST", "/v1/matmul", i % 2 ? TINY_JOB : "{'a':[2],'b':{'ref':'three'}}"),
                      "result.data", "6");
    ck_assert_double_eq(metric(QUEUE_DEPTH), 1);
    close(client);
    await_metric(QUEUE_DEPTH, 0);
    ck_assert_double_eq(metric("gemmd_compute_duration_seconds_count"), 5);
}
END_TEST

START_TEST(a_running_job_times_out) {
    expect_error(client_finish(start_long_job(100)), 504, "deadline_exceeded");
    expect_member(ask("POST", "/v1/matmul", TINY_JOB), "result.data", "6");
}
END_TEST

START_TEST(many_clients_each_get_their_own_answer) {
    enum { CLIENTS = 300 };
    server_start(NULL);
    expect_done("PUT", "/v1/tensors/w", "[[1],[2]]");
    int clients[CLIENTS];
    char text[128];
    for (int i = 0; i < CLIENTS; i++) {
        snprintf(text, sizeof text, "{'a':[[%d,0]],'b':%s,'priority':%d}", i,
                 i % 2 ? "{'ref':'w'}" : "[[1],[2]]", i % 3 + 1);
        clients[i] = client_post("/v1/matmul", text);
    }
    for (int i = 0; i < CLIENTS; i++) {
        snprintf(text, sizeof text, "[[%d]]", i);
        expect_member(client_finish(clients[i]), "result.data", text);
    }
}
END_TEST

SUITE(scheduling) {
    tcase_add_checked_fixture(tests, NULL, server_stop);
    tcase_add_test(tests, stacked_jobs_get_the_bits_they_would_get_alone);
    tcase_add_test(tests, the_batch_delay_ends);
    tcase_add_test(tests, an_accepted_job_keeps_its_tensor);
    tcase_add_test(tests, a_full_queue_refuses_until_a_client_leaves);
    tcase_add_test(tests, a_queued_job_times_out);
    tcase_add_test(tests, short_jobs_pass_a_long_one_which_stops_when_its_client_leaves);
    tcase_add_test(tests, a_running_job_times_out);
    tcase_add_test(tests, many_clients_each_get_their_own_answer);
}

START_TEST(a_drain_finishes_accepted_work_and_refuses_the_rest) {
    start_holding("2", "100");
    int idle = client_connect(), queued = hold_a_job(), uploading = client_begin_upload(29);

    server_signal(_i ? SIGINT : SIGTERM);
    await_output("stopping");
    server_signal(SIGTERM);
    expect_error(ask("GET", "/readyz", NULL), 503, "stopping");
    expect_error(ask("POST", "/v1/matmul", TINY_JOB), 503, "stopping");
    expect_member(ask("GET", "/healthz", NULL), "status", "'ok'");

    client_write(uploading, "{\"a\":[[1,1]],\"b\":{\"ref\":\"w\"}}");
    expect_member(client_finish(uploading), "result.data", "[[3]]");
    expect_member(client_finish(queued), "result.data", "[[21]]");
    ck_assert(client_is_closed(idle));
    ck_assert_int_eq(server_wait(), 0);
}
END_TEST

START_TEST(a_drain_waits_for_a_slow_reader) {
    server_start(NULL);
    // An empty sum: a short request whose answer is larger than any socket buffer.
    int client = client_post("/v1/matmul", "{'a':{'dtype':'fp32','shape':[3072,0],'data':''},"
                                           "'b':{'dtype':'fp32','shape':[0,2048],'data':''}}");
    await_metric("gemmd_requests_total{route=\"/v1/matmul\",status=\"200\"}", 1);
    server_signal(SIGTERM);
    await_output("stopping");
    ck_assert_uint_eq(json_string_length(member_of(client_finish(client), "result.data")), 1 << 25);
    ck_assert_int_eq(server_wait(), 0);
}
END_TEST

START_TEST(a_second_interrupt_does_not_wait) {
    start_holding("2", "100");
    hold_a_job();
    server_signal(SIGINT);
    await_output("stopping");
    server_signal(SIGINT);
    ck_assert_int_eq(server_wait(), 128 + SIGINT);
}
END_TEST

SUITE(drain) {
    tcase_add_loop_test(tests, a_drain_finishes_accepted_work_and_refuses_the_rest, 0, 2);
    tcase_add_test(tests, a_drain_waits_for_a_slow_reader);
    tcase_add_test(tests, a_second_interrupt_does_not_wait);
}
