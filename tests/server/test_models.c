// The model routes, and how models follow their tensors, through the real server.
#include "tests/server/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LAYER "{'steps':[{'op':'matmul','b':{'ref':'w'}},{'op':'relu'}]}"
#define RUN_LAYER "{'x':[[1,1]],'model':'layer'}"

static void start_with_layer(void) {
    server_start(NULL);
    expect_done("PUT", "/v1/tensors/w", "[[1,-2],[3,-4]]");
    expect_done("PUT", "/v1/models/layer", LAYER);
}

START_TEST(models_are_stored_listed_run_and_deleted) {
    start_with_layer();
    const Response *response =
        ask("PUT", "/v1/models/best",
            "{'steps':[{'op':'top_k','k':1}],'input':{'name':'a\\'b','shape':[-1,3]}}");
    expect_member(response, "input", "{'name':'a\\'b','dtype':'fp32','shape':[-1,3]}");
    expect_member(response, "outputs",
                  "[{'name':'output','dtype':'fp32','shape':[-1,1]},"
                  "{'name':'indices','dtype':'int64','shape':[-1,1]}]");
    json_t *list = member_of(ask("GET", "/v1/models", NULL), "models");
    ck_assert_uint_eq(json_array_size(list), 2);
    ck_assert_str_eq(json_string_value(json_object_get(json_array_get(list, 0), "name")), "best");
    expect_member(ask("GET", "/v1/models/best", NULL), "steps", "[{'op':'top_k','k':1}]");

    expect_member(ask("POST", "/v1/run", RUN_LAYER), "result.data", "[[4,0]]");
    expect_member(
        ask("POST", "/v1/run", "{'x':[1,1],'model':'layer','steps':[{'op':'add','other':1}]}"),
        "result.data", "[5,1]");
    expect_member(ask("DELETE", "/v1/models/layer", NULL), "deleted", "'layer'");
    expect_error(ask("DELETE", "/v1/models/layer", NULL), 404, "not_found");
    expect_error(ask("GET", "/v1/models/layer", NULL), 404, "not_found");
    expect_error(ask("POST", "/v1/run", RUN_LAYER), 404, "not_found");
    expect_member(ask("DELETE", "/v1/tensors/w", NULL), "deleted", "'w'");
    server_stop();
}
END_TEST

START_TEST(a_refused_put_keeps_the_old_model) {
    start_with_layer();
    expect_error(ask("PUT", "/v1/models/layer", "{'steps':[{'op':'rellu'}]}"), 400,
                 "invalid_value");
    expect_error(ask("PUT", "/v1/models/layer?to=fp16", LAYER), 400, "unknown_field");
    expect_error(ask("PUT", "/v1/models/stats", LAYER), 400, "invalid_value");
    expect_error(ask("PUT", "/v1/models/a/b", LAYER), 400, "invalid_value");
    expect_member(ask("POST", "/v1/run", RUN_LAYER), "result.data", "[[4,0]]");
    server_stop();
}
END_TEST

static void expect_in_use(const Response *response, const char *model) {
    expect_error(response, 409, "in_use");
    ck_assert_ptr_nonnull(strstr(json_string_value(member_of(response, "error")), model));
}

START_TEST(a_tensor_changes_for_all_its_models_or_none) {
    start_with_layer();
    expect_done("PUT", "/v1/models/strict",
                "{'steps':[{'op':'matmul','b':{'ref':'w'}}],'input':{'shape':[-1,2]}}");
    expect_done("PUT", "/v1/tensors/w", "[[1],[6]]");
    expect_member(ask("POST", "/v1/run", RUN_LAYER), "result.data", "[[7]]");

    expect_in_use(ask("PUT", "/v1/tensors/w", "[[1],[2],[3]]"), "\"strict\"");
    expect_in_use(ask("DELETE", "/v1/tensors/w", NULL), "\"layer\"");
    expect_member(ask("POST", "/v1/run", RUN_LAYER), "result.data", "[[7]]");
    expect_member(ask("GET", "/v1/tensors/w", NULL), "shape", "[2,1]");
    server_stop();
}
END_TEST

START_TEST(weights_are_packed_before_the_put_is_answered) {
    server_start(ARGUMENTS("--batch-delay-us=60000000")); // which must not hold the PUT back
    char *weights = zeros_fp16(512, 512);
    expect_done("PUT", "/v1/tensors/w", weights);
    free(weights);
    double before = metric("gemmd_memory_bytes");
    expect_done("PUT", "/v1/models/layer", LAYER);
    ck_assert_double_ge(metric("gemmd_memory_bytes") - before, 512 * 512 * 2);
    server_stop();
}
END_TEST

// Each version multiplies by its number twice, so a mixture would give no square.
START_TEST(every_answer_during_swaps_is_wholly_of_one_version) {
    enum { VERSIONS = 20, CLIENTS = 6 };
    start_with_layer();
    expect_done("PUT", "/v1/tensors/w", "[[1]]");
    const char *by_reference =
        "{'steps':[{'op':'matmul','b':{'ref':'w'}},{'op':'matmul','b':{'ref':'w'}}]}";
    expect_done("PUT", "/v1/models/m", by_reference);
    for (int version = 2; version <= VERSIONS; version++) {
        char body[128];
        snprintf(body, sizeof body,
                 _i ? "[[%1$d]]"
                    : "{'steps':[{'op':'matmul','b':[[%1$d]]},{'op':'mul','other':%1$d}]}",
                 version);
        int clients[CLIENTS], writer = client_connect();
        for (int i = 0; i < CLIENTS; i++) {
            if (i == 1)
                client_send(writer, "PUT", _i ? "/v1/tensors/w" : "/v1/models/m", "", body);
            if (i == CLIENTS - 1)
                ck_assert_int_eq(client_finish(writer)->status, 200);
            clients[i] = client_post("/v1/run", "{'x':[1],'model':'m'}");
        }
        for (int i = 0; i < CLIENTS; i++) {
            json_t *data = member_of(client_finish(clients[i]), "result.data");
            double value = json_number_value(json_array_get(data, 0)), old = version - 1;
            ck_assert(value == (old + 1) * (old + 1) || (value == old * old && i < CLIENTS - 1));
        }
    }
    server_stop();
}
END_TEST

SUITE(models) {
    tcase_add_test(tests, models_are_stored_listed_run_and_deleted);
    tcase_add_test(tests, a_refused_put_keeps_the_old_model);
    tcase_add_test(tests, a_tensor_changes_for_all_its_models_or_none);
    tcase_add_test(tests, weights_are_packed_before_the_put_is_answered);
    tcase_add_loop_test(tests, every_answer_during_swaps_is_wholly_of_one_version, 0, 2);
}
