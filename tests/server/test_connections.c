// Clients that are slow, silent, many or gone.
#include "tests/server/harness.h"

#include <poll.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "server/observe/process.h"

#define ANSWERED "gemmd_requests_total{route=\"/v1/matmul\",status=\"200\"}"

enum { DRIBBLE_MS = 20 };

static bool has_news(int client, int patience_ms) {
    return poll(&(struct pollfd){.fd = client, .events = POLLIN}, 1, patience_ms) > 0;
}

// Returns once the server answers or hangs up.
static void dribble(int client, const char *text) {
    while (!has_news(client, DRIBBLE_MS))
        send(client, text, strlen(text), MSG_NOSIGNAL);
}

static double server_cpu_seconds(void) {
    clockid_t clock;
    struct timespec used;
    ck_assert_int_eq(clock_getcpuclockid(server_pid(), &clock), 0);
    clock_gettime(clock, &used);
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

// Work that ends passes sooner or later. Spinning never does, unless the machine starves it.
static void await_rest(void) {
    for (int tries = 0; tries < 50; tries++) {
        double before = server_cpu_seconds();
        usleep(100 * 1000);
        if (server_cpu_seconds() - before < 0.005)
            return;
    }
    ck_abort_msg("gemmd spins");
}

// What is sent at once, and what is then repeated. Empty lines may precede a request.
static const char *const SLOW_HEADERS[][2] = {
    {"GET /", "a"}, {"GET /healthz HTTP/1.1\r\nName: ", "a"}, {"\r\n", "\r\n"}};

START_TEST(slow_headers_are_cut_off) {
    server_start(ARGUMENTS("--idle-timeout-s", "1"));
    struct pollfd clients[COUNT_OF(SLOW_HEADERS)];
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        clients[i] = (struct pollfd){.fd = client_connect(), .events = POLLIN};
        if (i == 1)
            expect_service(clients[i].fd);
        client_write(clients[i].fd, SLOW_HEADERS[i][0]);
    }
    while (poll(clients, COUNT_OF(clients), 0) < (int)COUNT_OF(clients)) {
        for (size_t i = 0; i < COUNT_OF(clients); i++)
            send(clients[i].fd, SLOW_HEADERS[i][1], strlen(SLOW_HEADERS[i][1]), MSG_NOSIGNAL);
        usleep(DRIBBLE_MS * 1000);
    }
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        ck_assert(client_is_closed(clients[i].fd));
    await_metric("gemmd_connections", 1);
}
END_TEST

START_TEST(a_dribbled_body_gets_408) {
    server_start(ARGUMENTS("--upload-timeout-ms", "100"));
    int client = client_connect();
    client_write(client,
                 "POST /v1/matmul HTTP/1.1\r\nHost: test\r\nContent-Length: 100000\r\n\r\n");
    dribble(client, " ");
    expect_error(client_finish(client), 408, "upload_timeout");
}
END_TEST

// An empty sum: a short request whose answer is larger than the socket buffers.
static int ask_for_much(void) {
    int client = client_post("/v1/matmul", "{'a':{'dtype':'fp32','shape':[1024,0],'data':''},"
                                           "'b':{'dtype':'fp32','shape':[0,2048],'data':''}}");
    await_metric(ANSWERED, 1);
    return client;
}

START_TEST(a_stalled_reader_loses_its_answer) {
    server_start(ARGUMENTS("--idle-timeout-s", "1"));
    double at_rest = metric("gemmd_memory_bytes");
    int client = ask_for_much();
    await_metric("gemmd_connections", 1);
    ck_assert_double_lt(metric("gemmd_memory_bytes"), at_rest + (1 << 20));
    close(client);
}
END_TEST

// Small answers pile up in the socket until one does not fit, and that one is soon overdue.
START_TEST(a_reader_has_a_deadline_however_it_dribbles) {
    server_start(ARGUMENTS("--download-timeout-ms", "50", "--idle-timeout-s", "86400"));
    int client = client_connect();
    for (int i = 0; i < 40; i++)
        client_send(client, "POST", "/v1/matmul", "",
                    "{'a':{'dtype':'fp32','shape':[400,0],'data':''},"
                    "'b':{'dtype':'fp32','shape':[0,400],'data':''}}");
    for (char byte; !strstr(server_output(), "slow_reader"); usleep(DRIBBLE_MS * 1000))
        recv(client, &byte, 1, MSG_DONTWAIT);
    await_metric("gemmd_connections", 1);
    ck_assert_double_lt(metric(ANSWERED), 40);
    close(client);
}
END_TEST

enum { CROWD = 5000 };

START_TEST(idle_connections_cost_no_work) {
    server_start(ARGUMENTS("--max-connections", "6000"));
    static int clients[CROWD];
    for (size_t i = 0; i < CROWD; i++) {
        clients[i] = client_connect();
        if (i % 100 == 0) // keeps the backlog short
            expect_service(clients[i]);
    }
    await_metric("gemmd_connections", CROWD + 1);
    await_rest();
    expect_service(clients[1]);
    for (size_t i = 0; i < CROWD; i++)
        close(clients[i]);
    await_metric("gemmd_connections", 1);
}
END_TEST

START_TEST(at_the_limit_idle_connections_give_way_and_busy_ones_do_not) {
    server_start(ARGUMENTS("--max-connections", "2", "--idle-timeout-s", "86400"));
    int busy = client_begin_upload(17), idle = client_connect();
    int newcomer = client_begin_upload(17);
    ck_assert(client_is_closed(idle));

    int waiting = client_post("/v1/matmul", TINY_JOB);
    await_rest();
    ck_assert(!has_news(waiting, 0));
    client_write(busy, "{\"a\":[2],\"b\":[4]}");
    expect_member(client_finish(busy), "result.data", "8");
    expect_member(client_finish(waiting), "result.data", "6");
    close(newcomer);
}
END_TEST

// First a limit that the server knows of at its start, then one that it runs into unawares.
START_TEST(it_rests_at_the_descriptor_limit_and_recovers) {
    enum { KNOWN = 64, UNKNOWN = 24, CLIENTS = 48 };
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){KNOWN, KNOWN}), 0);
    server_start(ARGUMENTS("--device", "cpu", "--io-threads", "1")); // each loop takes some
    if (_i == 1)
        ck_assert_int_eq(
            prlimit(server_pid(), RLIMIT_NOFILE, &(struct rlimit){UNKNOWN, KNOWN}, NULL), 0);
    int clients[CLIENTS];
    for (size_t i = 0; i < CLIENTS; i++)
        clients[i] = client_post("/v1/matmul", TINY_JOB);
    await_rest();
    for (size_t i = 0; i < CLIENTS; i++)
        expect_member(client_finish(clients[i]), "result.data", "6");
}
END_TEST

START_TEST(a_half_close_counts_as_leaving) {
    server_start(ARGUMENTS("--batch-delay-us", "60000000"));
    expect_done("PUT", "/v1/tensors/w", "[[1],[2]]");
    int client = client_post("/v1/matmul", "{'a':[[1,10]],'b':{'ref':'w'}}");
    shutdown(client, SHUT_WR);
    ck_assert(client_is_closed(client));
    await_metric("gemmd_requests_total{route=\"/v1/matmul\",status=\"499\"}", 1);
    ck_assert_double_eq(metric("gemmd_queue_depth"), 0);
}
END_TEST

SUITE(connections) {
    tcase_add_checked_fixture(tests, NULL, server_stop);
    tcase_add_test(tests, slow_headers_are_cut_off);
    tcase_add_test(tests, a_dribbled_body_gets_408);
    tcase_add_test(tests, a_stalled_reader_loses_its_answer);
    tcase_add_test(tests, a_reader_has_a_deadline_however_it_dribbles);
    tcase_add_test(tests, at_the_limit_idle_connections_give_way_and_busy_ones_do_not);
    tcase_add_loop_test(tests, it_rests_at_the_descriptor_limit_and_recovers, 0, 2);
    tcase_add_test(tests, a_half_close_counts_as_leaving);
    if (process_raise_file_limit() > CROWD + 100)
        tcase_add_test(tests, idle_connections_cost_no_work);
    else
        fputs("skipped: idle_connections_cost_no_work, as too few files may be open\n", stderr);
}
