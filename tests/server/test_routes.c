// Each route, through the real server.
#include "tests/server/harness.h"

#include <stdio.h>
#include <stdlib.h>

static void start(void) {
    server_start(ARGUMENTS("--threads", "2", "--max-result", "4M"));
}

START_TEST(matmul_answers_with_result_and_timings) {
    const Response *response = ask("POST", "/v1/matmul", "{'a':[[1,2],[3,4]],'b':[[5,6],[7,8]]}");
    expect_member(response, "result", "{'dtype':'fp32','shape':[2,2],'data':[[19,22],[43,50]]}");
    expect_member(response, "device", "'cpu'");
    expect_member(response, "batch", "{'requests':1,'rows':2}");
    const char *const phases[] = {"decode", "queue", "compute", "encode"};
    double sum = 0;
    for (size_t i = 0; i < COUNT_OF(phases); i++) {
        char path[32];
        snprintf(path, sizeof path, "timing.%s_us", phases[i]);
        sum += json_number_value(member_of(response, path));
        ck_assert_ptr_nonnull(strstr(header_of(response, "Server-Timing"), phases[i]));
    }
    ck_assert_double_eq_tol(sum, json_number_value(member_of(response, "timing.total_us")), 0.5);
}
END_TEST

static const struct {
    const char *path, *body, *data;
} JOBS[] = {
    {"/v1/matmul",
     "{'a':{'dtype':'fp16','shape':[1,2],'data':'ADwAQA=='},'b':{'dtype':'fp16','data':[[1],[1]]}}",
     "'AEI='"},
    {"/v1/matmul",
     "{'a':{'dtype':'int8','data':[[-128,127]]},'b':{'dtype':'int8','data':[[-128],[127]]}}",
     "[[32513]]"},
    {"/v1/cast", "{'x':[1.5,-300],'to':'int8'}", "[1,-128]"},
    {"/v1/run", "{'x':[[1,2]],'steps':[{'op':'matmul','b':[[3],[4]]}]}", "[[11]]"},
};

START_TEST(jobs_compute) {
    expect_member(ask("POST", JOBS[_i].path, JOBS[_i].body), "result.data", JOBS[_i].data);
}
END_TEST

static const struct {
    const char *method, *path, *body;
    int status;
    const char *code;
} REFUSALS[] = {
    {"POST", "/v1/matmul", "", 400, "invalid_json"},
    {"POST", "/v1/matmul", "{'a':[[1]]}", 400, "missing_field"},
    {"POST", "/v1/matmul", "{'a':[[1,2]],'b':[[1]]}", 400, "shape_mismatch"},
    {"POST", "/v1/matmul", "{'a':[[1]],'b':[[1]],'alpah':2}", 400, "unknown_field"},
    {"POST", "/v1/matmul?encoding=json", "{'a':[[1]],'b':[[1]]}", 400, "unknown_field"},
    {"POST", "/v1/matmul", "{'a':[[1]],'b':{'ref':'absent'}}", 404, "not_found"},
    {"POST", "/v1/matmul",
     "{'a':{'dtype':'fp32','shape':[2000,0],'data':''},'b':{'dtype':'fp32','shape':[0,2000],'data':"
     "''}}",
     413, "too_large"},
    {"PUT", "/v1/tensors/.hidden", "[1]", 400, "invalid_value"},
    {"PUT", "/v1/tensors/a/b", "[1]", 400, "invalid_value"},
    {"PUT", "/v1/tensors/a%00b", "[1]", 400, "invalid_value"},
    {"PUT", "/v1/tensors/w?unheard=of", "[1]", 400, "unknown_field"},
    {"GET", "/v1/tensors/w?encoding=hex", NULL, 400, "invalid_value"},
    {"GET", "/v1/tensors/%FF%22%0A", NULL, 404, "not_found"},
    {"DELETE", "/v1/tensors/w", NULL, 404, "not_found"},
    {"POST", "/v1/nothing", "{}", 404, "not_found"},
    {"GET", "/v1/matmul", NULL, 405, "method_not_allowed"},
};

START_TEST(bad_requests_are_refused) {
    expect_error(ask(REFUSALS[_i].method, REFUSALS[_i].path, REFUSALS[_i].body),
                 REFUSALS[_i].status, REFUSALS[_i].code);
    ck_assert_double_eq(metric("gemmd_queue_depth"), 0);
    ck_assert_double_eq(metric("gemmd_stored_tensors"), 0);
}
END_TEST

START_TEST(tensors_are_stored_listed_replaced_and_deleted) {
    expect_member(ask("GET", "/v1/tensors", NULL), "tensors", "[]");
    expect_member(ask("PUT", "/v1/tensors/w", "{'dtype':'int8','data':[[1],[2]]}"), "bytes", "2");
    expect_member(ask("PUT", "/v1/tensors/a-1.x", "[0.5]"), "name", "'a-1.x'");
    expect_member(
        ask("GET", "/v1/tensors", NULL), "tensors",
        "[{'name':'a-1.x','dtype':'fp32','shape':[1],'bytes':4,'revision':'950d10bc944d63ad'},"
        "{'name':'w','dtype':'int8','shape':[2,1],'bytes':2,'revision':'f1a57056fe789c8c'}]");
    expect_member(ask("GET", "/v1/tensors/w", NULL), "data", "'AQI='");
    expect_member(ask("GET", "/v1/tensors/w?encoding=json", NULL), "data", "[[1],[2]]");

    const char *job = "{'a':[[1,10]],'b':{'ref':'w'}}";
    expect_member(ask("POST", "/v1/matmul", job), "result.data", "[[21]]");
    expect_member(ask("PUT", "/v1/tensors/w", "[[3],[4]]"), "bytes", "8");
    expect_error(ask("PUT", "/v1/tensors/w", "[[3],"), 400, "invalid_json");
    expect_member(ask("POST", "/v1/matmul", job), "result.data", "[[43]]");
    ck_assert_double_eq(metric("gemmd_stored_bytes"), 12);

    expect_member(ask("DELETE", "/v1/tensors/w", NULL), "deleted", "'w'");
    expect_error(ask("POST", "/v1/matmul", job), 404, "not_found");
    ck_assert_double_eq(metric("gemmd_stored_bytes"), 4);
}
END_TEST

START_TEST(large_payloads_make_the_round_trip) {
    char *tensor = zeros_fp16(768, 1024), *job;
    expect_member(ask("PUT", "/v1/tensors/big", tensor), "bytes", "1572864");
    const Response *response = ask("GET", "/v1/tensors/big", NULL);
    ck_assert_uint_eq(strspn(json_string_value(member_of(response, "data")), "A"), 2097152);

    ck_assert_int_gt(asprintf(&job, "{'x':%s,'to':'fp32'}", tensor), 0);
    response = ask("POST", "/v1/cast", job);
    ck_assert_uint_eq(strspn(json_string_value(member_of(response, "result.data")), "A"), 4194304);
    free(job);
    free(tensor);
}
END_TEST

START_TEST(probes_and_info_answer) {
    expect_member(ask("GET", "/healthz", NULL), "status", "'ok'");
    expect_member(ask("GET", "/readyz", NULL), "status", "'ready'");
    const Response *info = ask("GET", "/v1/info", NULL);
    expect_member(info, "version", "'" GEMMD_VERSION "'");
    expect_member(info, "threads", "2");
    expect_member(info, "limits.max_result", "4194304");
    ck_assert_uint_gt(json_string_length(member_of(info, "cpu")), 0);
    json_t *isas = member_of(info, "isas");
    ck_assert(json_equal(member_of(info, "isa"), json_array_get(isas, json_array_size(isas) - 1)));
    ck_assert_str_eq(json_string_value(json_array_get(member_of(info, "devices"), 0)), "cpu");
}
END_TEST

START_TEST(metrics_count_what_was_sent) {
    for (int i = 0; i < 3; i++)
        ask("POST", "/v1/matmul", "{'a':[[1,2],[3,4]],'b':[[5,6],[7,8]]}");
    ask("POST", "/v1/matmul", "{'a':[[1,2]],'b':[[1]]}");
    ask("GET", "/private-text", NULL);
    ask("GET", "/v1/tensors/private-text", NULL);
    ck_assert_double_eq(metric("gemmd_requests_total{route=\"/v1/matmul\",status=\"200\"}"), 3);
    ck_assert_double_eq(metric("gemmd_requests_total{route=\"/v1/matmul\",status=\"400\"}"), 1);
    ck_assert_double_eq(metric("gemmd_requests_total{route=\"unmatched\",status=\"404\"}"), 1);
    ck_assert_double_eq(metric("gemmd_refusals_total{reason=\"not_found\"}"), 2);
    ck_assert_double_eq(metric("gemmd_operations_total{dtype=\"fp32\"}"), 3 * 16);
    ck_assert_double_eq(metric("gemmd_batch_rows_sum"), 6);
    ck_assert_double_eq(metric("gemmd_compute_duration_seconds_count"), 3);
    ck_assert_double_gt(metric("gemmd_compute_busy_seconds_total"), 0);
    ck_assert_double_gt(metric("process_resident_memory_bytes"), 0);
    ck_assert_ptr_null(strstr(ask("GET", "/metrics", NULL)->body, "private-text"));
}
END_TEST

START_TEST(a_target_may_be_a_whole_url) {
    expect_member(ask("POST", "http://localhost:8000/v1/matmul", TINY_JOB), "result.data", "6");
    expect_done("PUT", "HTTPS://[::1]/v1/tensors/w?to=fp16", "[1]");
    expect_member(ask("GET", "/v1/tensors/w", NULL), "dtype", "'fp16'");
    expect_done("GET", "http://localhost", NULL);
    expect_member(ask("GET", "/v2/", NULL), "name", "'gemmd'");
    expect_error(ask("GET", "ftp://localhost/v2", NULL), 404, "not_found");
}
END_TEST

SUITE(routes) {
    tcase_add_checked_fixture(tests, start, server_stop);
    tcase_add_test(tests, a_target_may_be_a_whole_url);
    tcase_add_test(tests, matmul_answers_with_result_and_timings);
    tcase_add_loop_test(tests, jobs_compute, 0, COUNT_OF(JOBS));
    tcase_add_loop_test(tests, bad_requests_are_refused, 0, COUNT_OF(REFUSALS));
    tcase_add_test(tests, tensors_are_stored_listed_replaced_and_deleted);
    tcase_add_test(tests, large_payloads_make_the_round_trip);
    tcase_add_test(tests, probes_and_info_answer);
    tcase_add_test(tests, metrics_count_what_was_sent);
}
