// Decoding and encoding take turns, and stop when nobody wants them.
//
// No test races a clock: the long work here never ends unless it is abandoned.
#include "tests/server/harness.h"

#include <stdlib.h>
#include <unistd.h>

#include "compute/base/clock.h"
#include "compute/base/pace.h"
#include "proto/buffer.h"
#include "server/schedule/errands.h"

enum { SMALL = 200, LARGE = 1000000, CROWD = 8 };

START_TEST(priorities_share_the_turns_16_to_4_to_1) {
    Turns turns;
    Place places[PRIORITY_COUNT];
    int counts[PRIORITY_COUNT] = {0};
    turns_init(&turns, 1);
    for (int i = 0; i < PRIORITY_COUNT; i++)
        turns_add(&turns, &places[i], LARGE, i + 1);
    for (int i = 0; i < 210; i++) {
        Place *place = turns_begin(&turns);
        counts[place - places]++;
        turns_end(&turns, place, NS_PER_MS);
    }
    ck_assert(counts[0] == 160 && counts[1] == 40 && counts[2] == 10);
}
END_TEST

START_TEST(only_the_first_of_a_queue_start_until_one_is_ranked) {
    Turns turns;
    Place places[3];
    turns_init(&turns, 2);
    for (int i = 0; i < 3; i++)
        turns_add(&turns, &places[i], LARGE, UNRANKED);
    ck_assert_ptr_eq(turns_begin(&turns), &places[0]);
    ck_assert_ptr_eq(turns_begin(&turns), &places[1]);
    ck_assert_ptr_null(turns_begin(&turns));
    turns_rank(&turns, &places[0], 3);
    ck_assert_ptr_eq(turns_begin(&turns), &places[2]);
}
END_TEST

static Loop loop;
static Errands *errands;
static Errand crowd[CROWD], probe;
static uv_sem_t gate;

static void open_errands(void) {
    ck_assert(loop_init(&loop, 0, &(Error){0}));
    loop_enter(&loop);
    uv_sem_init(&gate, 0);
    errands = errands_create(1, &(Error){0});
}

static void close_errands(void) {
    errands_destroy(errands);
    loop_close(&loop);
}

static void note_return(Errand *errand) {
    errand->context = errand;
}

static void send_off(Errand *errand, void (*work)(Errand *), Effort effort) {
    *errand = (Errand){.work = work, .on_done = note_return, .arrival = clock_now()};
    errands_submit(errands, errand, effort);
}

static ErrandFate await_return(const Errand *errand) {
    while (!errand->context)
        uv_run(&loop.uv, UV_RUN_ONCE);
    return errand->fate;
}

static void do_little(Errand *errand) {
    (void)errand;
}

static void go_on(Errand *errand) {
    (void)errand;
    while (pace())
        continue;
}

static void go_on_with_a_timeout(Errand *errand) {
    pace_rank(1, 5000);
    go_on(errand);
}

static void wait_at_the_gate(Errand *errand) {
    (void)errand;
    uv_sem_wait(&gate);
}

static const struct {
    void (*work)(Errand *);
    Effort effort;
    ErrandFate fate;
} PROBES[] = {
    {do_little, {SMALL, 2, 0}, ERRAND_WANTED},
    {do_little, {LARGE, 1, 0}, ERRAND_WANTED},
    {do_little, {LARGE, 3, 0}, ERRAND_WANTED},
    {do_little, {LARGE, 2, 5000}, ERRAND_EXPIRED}, // in the crowd's queue
    {go_on, {LARGE, 1, 5000}, ERRAND_EXPIRED},
    {go_on_with_a_timeout, {LARGE, UNRANKED, 0}, ERRAND_EXPIRED},
};

START_TEST(an_errand_comes_back_through_an_endless_crowd) {
    for (int i = 0; i < CROWD; i++)
        send_off(&crowd[i], go_on, (Effort){LARGE, 2, 0});
    send_off(&probe, PROBES[_i].work, PROBES[_i].effort);
    ck_assert_int_eq(await_return(&probe), PROBES[_i].fate);
    for (int i = CROWD - 1; i >= 0; i--) {
        errands_cancel(errands, &crowd[i]);
        ck_assert_int_eq(await_return(&crowd[i]), ERRAND_CANCELLED);
    }
}
END_TEST

START_TEST(work_that_never_paces_holds_up_no_other_queue) {
    send_off(&crowd[0], wait_at_the_gate, (Effort){LARGE, 2, 0});
    send_off(&probe, do_little, (Effort){SMALL, 2, 0});
    ck_assert_int_eq(await_return(&probe), ERRAND_WANTED);
    errands_cancel(errands, &crowd[0]);
    uv_sem_post(&gate);
    ck_assert_int_eq(await_return(&crowd[0]), ERRAND_WANTED);
}
END_TEST

SUITE(errands) {
    tcase_add_checked_fixture(tests, open_errands, close_errands);
    tcase_add_test(tests, priorities_share_the_turns_16_to_4_to_1);
    tcase_add_test(tests, only_the_first_of_a_queue_start_until_one_is_ranked);
    tcase_add_loop_test(tests, an_errand_comes_back_through_an_endless_crowd, 0, COUNT_OF(PROBES));
    tcase_add_test(tests, work_that_never_paces_holds_up_no_other_queue);
}

// An outer product: quick to compute, and slow to write as numbers.
static int post_outer_product(int side, const char *options) {
    Buffer job = {0};
    buffer_printf(&job, "{%s'a':[", options);
    for (int i = 0; i < side; i++)
        buffer_printf(&job, "%s[%d.123]", i ? "," : "", i);
    buffer_append_text(&job, "],'b':[[");
    for (int i = 0; i < side; i++)
        buffer_printf(&job, "%s0.%d7", i ? "," : "", i);
    buffer_append(&job, "]]}", 4);
    int client = client_post("/v1/matmul", job.bytes);
    buffer_clear(&job);
    return client;
}

START_TEST(a_write_and_a_job_pass_long_answers_which_stop_when_their_clients_leave) {
    enum { CLIENTS = 4 };
    server_start(NULL);
    int clients[CLIENTS];
    for (int i = 0; i < CLIENTS; i++)
        clients[i] = post_outer_product(4000, "'timeout_ms':0,");
    await_metric("gemmd_compute_duration_seconds_count", CLIENTS);
    expect_done("PUT", "/v1/tensors/w", "[1]");
    ck_assert_int_eq(client_finish(post_outer_product(100, "'priority':1,"))->status, 200);
    ck_assert_double_ge(metric("gemmd_queue_depth"), 1);
    for (int i = 0; i < CLIENTS; i++)
        close(clients[i]);
    await_metric("gemmd_queue_depth", 0);
}
END_TEST

START_TEST(a_timeout_ends_the_reading_of_a_long_body) {
    server_start(NULL);
    Buffer job = {0};
    buffer_append_text(&job, "{'timeout_ms':1,'to':'fp16','x':[");
    for (int i = 0; i < 2000000; i++)
        buffer_append_text(&job, "0.1,");
    // Only a reader that went on to the end would find this fault.
    buffer_append(&job, "null]}", 7);
    expect_error(ask("POST", "/v1/cast", job.bytes), 504, "deadline_exceeded");
    buffer_clear(&job);
}
END_TEST

START_TEST(a_long_upload_is_dropped_when_its_client_leaves) {
    server_start(NULL);
    Buffer body = {0};
    buffer_append_text(&body, _i ? "{'steps':[{'op':'add','other':[" : "[");
    for (int i = 0; i < 5000000; i++)
        buffer_append_text(&body, "0.1,");
    buffer_append_text(&body, _i ? "1]}]}" : "1]");
    buffer_append(&body, "", 1);
    const char *path = _i ? "/v1/models/w" : "/v1/tensors/w";
    int client = client_connect();
    client_send(client, "PUT", path, "", body.bytes);
    close(client);
    await_metric(_i ? "gemmd_requests_total{route=\"/v1/models/{name}\",status=\"499\"}"
                    : "gemmd_requests_total{route=\"/v1/tensors/{name}\",status=\"499\"}",
                 1);
    expect_error(ask("GET", path, NULL), 404, "not_found");
    expect_done("PUT", path, body.bytes);
    buffer_clear(&body);
}
END_TEST

START_TEST(numbers_that_can_never_fit_are_too_large_even_in_a_crowd) {
    server_start(ARGUMENTS("--max-memory", "40M", "--threads", "1"));
    char *ballast = zeros_fp16(2048, 2048);
    expect_done("PUT", "/v1/tensors/ballast", ballast);
    free(ballast);
    expect_error(client_finish(post_outer_product(1800, "")), 413, "too_large");
    // This one would fit without the ballast.
    expect_error(client_finish(post_outer_product(1500, "")), 503, "out_of_memory");
}
END_TEST

SUITE(long_text) {
    tcase_add_checked_fixture(tests, NULL, server_stop);
    tcase_add_test(tests, a_write_and_a_job_pass_long_answers_which_stop_when_their_clients_leave);
    tcase_add_test(tests, a_timeout_ends_the_reading_of_a_long_body);
    tcase_add_loop_test(tests, a_long_upload_is_dropped_when_its_client_leaves, 0, 2);
    tcase_add_test(tests, numbers_that_can_never_fit_are_too_large_even_in_a_crowd);
}
