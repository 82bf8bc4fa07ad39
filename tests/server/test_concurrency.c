// Clients that do everything at once. Each is a process, and knows what it must be answered however
// the others' requests fall between its own. `make test-thread` looks for races meanwhile.
#include "tests/server/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/directory.h"

enum { ROUNDS = 40, TEXT_SIZE = 256 };

// For what another client makes and removes.
static void expect_done_or_absent(const char *method, const char *path, const char *body) {
    const Response *response = ask(method, path, body);
    if (response->status != 200)
        expect_error(response, 404, "not_found");
}

// Each column of every version sums to 3, and those of a mixture do not.
static void replace_weights(int round) {
    expect_done("PUT", round % 3 ? "/v1/tensors/w" : "/v1/tensors/w?to=fp16",
                round % 2 ? "[[1,1],[2,2]]" : "[[5,5],[-2,-2]]");
}

static void replace_model(int round) {
    expect_done("PUT", "/v1/models/m",
                round % 2 ? "{'steps':[{'op':'matmul','b':{'ref':'w'}}]}"
                          : "{'steps':[{'op':'matmul','b':{'ref':'w'}},{'op':'relu'}]}");
}

static void run_jobs(int round) {
    char body[TEXT_SIZE], expected[TEXT_SIZE];
    snprintf(expected, sizeof expected, "[[%d,%d]]", 3 * round, 3 * round);
    snprintf(body, sizeof body, "{'a':[[%d,%d]],'b':{'ref':'w'},'priority':%d}", round, round,
             1 + round % 3);
    expect_member(ask("POST", "/v1/matmul", body), "result.data", expected);
    snprintf(body, sizeof body, "{'x':[[%d,%d]],'model':'m'}", round, round);
    expect_member(ask("POST", "/v1/run", body), "result.data", expected);
    expect_done("POST", "/v2/models/m/infer",
                "{'inputs':[{'name':'input','datatype':'FP32','shape':[1,2],'data':[1,1]}]}");
}

static void append_rows(int round) {
    char index[TEXT_SIZE];
    snprintf(index, sizeof index, "%d", round + 1);
    expect_member(ask("POST", "/v1/tensors/rows/rows", "[[1,1]]"), "first_index", index);
}

// No row that is appended beats the first.
static void search_rows(int round) {
    (void)round;
    expect_member(ask("POST", "/v1/run", "{'x':[[1,1]],'model':'search'}"), "result.data",
                  "[[18]]");
}

static void make_and_remove(int round) {
    (void)round;
    expect_done("PUT", "/v1/tensors/brief", "[[2]]");
    expect_done("PUT", "/v1/models/brief", "{'steps':[{'op':'matmul','b':{'ref':'brief'}}]}");
    expect_done("DELETE", "/v1/models/brief", NULL);
    expect_done("DELETE", "/v1/tensors/brief", NULL);
}

static void use_what_may_be_gone(int round) {
    (void)round;
    expect_done_or_absent("POST", "/v1/run", "{'x':[[1]],'model':'brief'}");
    expect_done_or_absent("POST", "/v1/matmul", "{'a':[[1]],'b':{'ref':'brief'}}");
    expect_done_or_absent("GET", "/v1/tensors/brief", NULL);
}

// Large enough to be read and written off the loop, and shared among the compute threads. Most
// rounds leave before the answer, each after another wait.
static void run_large_job(int round) {
    char *input = zeros_fp16(64, 512), *body;
    ck_assert_int_gt(asprintf(&body, "{'a':%s,'b':{'ref':'large'},'encoding':'json'}", input), 0);
    int client = client_post("/v1/matmul", body);
    if (round % 8 == 0)
        expect_member(client_receive(client), "result.shape", "[64,64]");
    else
        usleep(round * 200);
    close(client);
    free(body);
    free(input);
}

static void watch(int round) {
    (void)round;
    static const char *const PATHS[] = {"/metrics",   "/v1/tensors",        "/v1/tensors/rows",
                                        "/v1/models", "/v2/models/m/stats", "/healthz"};
    for (size_t i = 0; i < COUNT_OF(PATHS); i++)
        expect_done("GET", PATHS[i], NULL);
}

static void (*const CLIENTS[])(int round) = {
    replace_weights, replace_model,        run_jobs,      run_jobs,      append_rows, search_rows,
    make_and_remove, use_what_may_be_gone, run_large_job, run_large_job, watch,
};

static void store_what_clients_use(void) {
    char *large = zeros_fp16(512, 64);
    expect_done("PUT", "/v1/tensors/large", large);
    free(large);
    replace_weights(0);
    replace_model(0);
    expect_done("PUT", "/v1/tensors/rows", "[[9,9]]");
    expect_done("PUT", "/v1/models/search",
                "{'steps':[{'op':'matmul','b':{'ref':'rows'},'trans_b':true},"
                "{'op':'top_k','k':1}]}");
}

static void run_clients(void) {
    pid_t clients[COUNT_OF(CLIENTS)];
    for (size_t i = 0; i < COUNT_OF(CLIENTS); i++) {
        clients[i] = fork();
        ck_assert_int_ge(clients[i], 0);
        for (int round = 0; clients[i] == 0 && round < ROUNDS; round++)
            CLIENTS[i](round);
        if (clients[i] == 0)
            _exit(0);
    }
    for (size_t i = 0; i < COUNT_OF(CLIENTS); i++) {
        int status;
        ck_assert_msg(waitpid(clients[i], &status, 0) == clients[i] && status == 0,
                      "client %zu failed: %.3000s", i, server_output());
    }
}

START_TEST(clients_do_not_disturb_each_other) {
    const char *directory = make_directory();
    server_start(ARGUMENTS("--threads", "3", _i ? "--data-dir" : NULL, directory));
    if (_i)
        await_output("ready");
    store_what_clients_use();
    run_clients();
    await_metric("gemmd_queue_depth", 0);
    ck_assert_double_eq(metric("gemmd_stored_tensors"), 3);
    server_stop();
    remove_directory(directory);
}
END_TEST

SUITE(concurrency) {
    tcase_add_loop_test(tests, clients_do_not_disturb_each_other, 0, 2);
}
