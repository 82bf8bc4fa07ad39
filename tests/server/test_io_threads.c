// Several loops act as one server: they share batches, limits, counts and the drain.
//
// Connections that are open at once go to different loops.
#include "tests/server/harness.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum { LOOPS = 4, CLIENTS = 2 * LOOPS };

#define WITH_LOOPS(...) ARGUMENTS("--io-threads", "4", __VA_ARGS__)
// Only a full stack ends so long a delay.
#define HELD_UNTIL(rows) "--batch-delay-us", "50000000", "--max-batch-rows", rows

static const char RUN[] = "{'model':'m','x':[[1,2]]}";

static void store_model(void) {
    expect_done("PUT", "/v1/tensors/w", "[[3],[4]]");
    expect_done("PUT", "/v1/models/m", "{'steps':[{'op':'matmul','b':{'ref':'w'}}]}");
}

static void post_runs(int *clients, size_t count) {
    for (size_t i = 0; i < count; i++)
        clients[i] = client_post("/v1/run", RUN);
    await_metric("gemmd_queue_depth", (double)count);
}

START_TEST(jobs_of_all_loops_share_one_batch) {
    server_start(WITH_LOOPS(HELD_UNTIL("8")));
    await_output("io_threads=4");
    store_model();
    int clients[CLIENTS];
    post_runs(clients, CLIENTS - 1);
    clients[CLIENTS - 1] = client_post("/v1/run", RUN);
    for (size_t i = 0; i < CLIENTS; i++)
        expect_member(client_finish(clients[i]), "result.data", "[[11]]");
    ck_assert_double_eq(metric("gemmd_model_batch_rows_count{model=\"m\"}"), 1);
    ck_assert_double_eq(metric("gemmd_model_batch_rows_sum{model=\"m\"}"), CLIENTS);
    server_stop();
}
END_TEST

START_TEST(the_queue_has_one_limit_and_a_client_of_any_loop_can_leave_it) {
    server_start(WITH_LOOPS(HELD_UNTIL("100"), "--max-queue", "8"));
    store_model();
    int clients[CLIENTS];
    post_runs(clients, CLIENTS);
    expect_error(ask("POST", "/v1/run", RUN), 503, "queue_full");
    for (size_t i = 0; i < CLIENTS; i++)
        close(clients[i]);
    await_metric("gemmd_requests_total{route=\"/v1/run\",status=\"499\"}", CLIENTS);
    ck_assert_double_eq(metric("gemmd_queue_depth"), 0);
    server_stop();
}
END_TEST

// The connections are in the middle of requests, so none can be dismissed to make room.
START_TEST(connections_have_one_limit) {
    server_start(WITH_LOOPS("--max-connections", "6"));
    int clients[6];
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        clients[i] = client_begin_upload(strlen(TINY_JOB));
    int late = client_connect();
    client_send(late, "GET", "/metrics", "", NULL);
    ck_assert_int_eq(poll(&(struct pollfd){late, .events = POLLIN}, 1, 200), 0);
    close(clients[_i]);
    ck_assert_double_eq(metric_of(client_receive(late), "gemmd_connections"), 6);
}
END_TEST

START_TEST(counts_stay_exact_among_jobs_changes_and_reloads) {
    enum { ROUNDS = 40 };
    server_start(ARGUMENTS("--io-threads", "4"));
    store_model();
    int clients[CLIENTS];
    for (size_t i = 0; i < CLIENTS; i++)
        clients[i] = client_connect();
    static const char *const REQUESTS[LOOPS][3] = {
        {"POST", "/v1/run", RUN},
        {"POST", "/v1/matmul", TINY_JOB},
        {"PUT", "/v1/models/m", "{'steps':[{'op':'matmul','b':[[5],[6]]}]}"},
        {"GET", "/metrics", NULL}};
    for (size_t round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < CLIENTS; i++) {
            const char *const *request = REQUESTS[(i + round * (i / LOOPS + 1)) % LOOPS];
            client_send(clients[i], request[0], request[1], "", request[2]);
        }
        server_signal(SIGHUP);
        for (size_t i = 0; i < CLIENTS; i++)
            ck_assert_int_eq(client_receive(clients[i])->status, 200);
    }
    const Response *scrape = ask("GET", "/metrics", NULL);
    double each = (double)ROUNDS * CLIENTS / LOOPS;
    ck_assert_double_eq(
        metric_of(scrape, "gemmd_requests_total{route=\"/v1/matmul\",status=\"200\"}"), each);
    ck_assert_double_eq(metric_of(scrape, "gemmd_model_requests_total{model=\"m\"}"), each);
    ck_assert_double_eq(metric_of(scrape, "gemmd_compute_duration_seconds_count"), 2 * each);
    ck_assert_double_eq(metric_of(scrape, "gemmd_connections"), CLIENTS + 1);
    server_stop();
}
END_TEST

START_TEST(a_drain_waits_for_every_loop) {
    server_start(ARGUMENTS("--io-threads", "4"));
    int clients[CLIENTS];
    for (size_t i = 0; i < CLIENTS; i++)
        clients[i] = client_begin_upload(strlen(TINY_JOB));
    server_signal(SIGTERM);
    await_output("stopping");
    for (size_t i = 0; i < CLIENTS; i++) {
        expect_error(ask("POST", "/v1/matmul", TINY_JOB), 503, "stopping");
        client_write(clients[i], TINY_JOB);
        expect_member(client_finish(clients[i]), "result.data", "6");
    }
    ck_assert_int_eq(server_wait(), 0);
}
END_TEST

SUITE(io_threads) {
    tcase_add_test(tests, jobs_of_all_loops_share_one_batch);
    tcase_add_test(tests, the_queue_has_one_limit_and_a_client_of_any_loop_can_leave_it);
    tcase_add_loop_test(tests, connections_have_one_limit, 0, LOOPS);
    tcase_add_test(tests, counts_stay_exact_among_jobs_changes_and_reloads);
    tcase_add_test(tests, a_drain_waits_for_every_loop);
}
