// KServe's requests, whole and damaged, and the answers that only C can reach.
#include "tests/proto/support.h"

#include <string.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"
#include "proto/kserve/infer_json.h"
#include "proto/kserve/repository.h"
#include "proto/kserve/statistics.h"
#include "proto/model/of_steps.h"
#include "tests/support/guard.h"

#define INPUT(fields) "'inputs':[{'name':'input'," fields "}]"
#define PAIR "'datatype':'FP16','shape':[1,2],"
#define WITH(fields) "{" INPUT(PAIR "'data':[1,2]") "," fields "}"
#define SIZED(size) "{" INPUT(PAIR "'parameters':{'binary_data_size':" #size "}") "}"

static bool read_for_no_steps(Body body, JobRequest *request, Infer *infer, Error *error) {
    static const char TEXT[] = "{\"steps\":[]}";
    Model *model =
        model_read("m", (Body){.bytes = TEXT, .size = strlen(TEXT)}, &TEST_CATALOG, error);
    bool done = model && request_use_model(request, model, error) &&
                infer_read(body, request, infer, error);
    model_release(model);
    return done;
}

// Takes the request through a model of no steps.
static bool answer(Body body, size_t max_bytes, Buffer *out, Error *error) {
    Engine *engine = NULL;
    JobRequest request = {0};
    Infer infer = {0};
    bool done = read_for_no_steps(body, &request, &infer, error) &&
                infer_choose_outputs(&infer, &request, error) &&
                (engine = engine_create(&(EngineOptions){.threads = 1}, error)) &&
                request_admit(engine, &request, 1 << 20, error) &&
                infer_check_result(&request, error) && engine_run(engine, &request.job) &&
                infer_write(out, "m", &infer, &request, max_bytes, &(Framing){0}, error);
    request_clear(&request);
    infer_clear(&infer);
    engine_destroy(engine);
    return done;
}

static const struct {
    const char *parameters;
    int priority;
    uint64_t timeout_us;
} SCHEDULES[] = {
    {WITH("'parameters':null"), 2, 60000000},
    {WITH("'parameters':{'priority':0,'timeout':0}"), 2, 60000000},
    {WITH("'parameters':{'priority':1,'timeout':7}"), 1, 7},
    {WITH("'parameters':{'priority':40}"), 3, 60000000},
};

START_TEST(reads_the_schedule_policy) {
    JobRequest request = {0};
    Infer infer = {0};
    Error error;
    ck_assert(read_for_no_steps(json_body(SCHEDULES[_i].parameters), &request, &infer, &error));
    ck_assert_int_eq(request.priority, SCHEDULES[_i].priority);
    ck_assert_uint_eq(request.timeout_us, SCHEDULES[_i].timeout_us);
    request_clear(&request);
}
END_TEST

#define CLASSIFY(input)                                                                            \
    "{" INPUT(input) ",'outputs':[{'name':'output','parameters':{'classification':3}}]}"
#define CLASSES(shape, data)                                                                       \
    "{'model_name':'m','model_version':'1','outputs':[{'name':'output','datatype':'BYTES',"        \
    "'shape':" shape ",'data':" data "}]}\n"

static const char *const ANSWERS[][2] = {
    {CLASSIFY("'datatype':'FP32','shape':[3],'data':[NaN,-Infinity,0.5]"),
     CLASSES("[3]", "['0.5:2','-Infinity:1','NaN:0']")},
    {CLASSIFY("'datatype':'BOOL','shape':[2],'data':[false,true]"),
     CLASSES("[2]", "['1:1','0:0']")},
    {CLASSIFY("'datatype':'INT8','shape':[2,0],'data':[]"), CLASSES("[2,0]", "[]")},
};

START_TEST(writes_classes_within_the_limit) {
    Buffer out = {0};
    Error error = {0};
    size_t size = strlen(ANSWERS[_i][1]);
    ck_assert_msg(answer(json_body(ANSWERS[_i][0]), size, &out, &error), "%s", error.message);
    assert_written(&out, ANSWERS[_i][1]);
    ck_assert(!answer(json_body(ANSWERS[_i][0]), size - 1, &out, &error));
    ck_assert_int_eq(error.code, ERROR_TOO_LARGE);
    buffer_clear(&out);
}
END_TEST

static const Refusal REFUSALS[] = {
    {"[]", ERROR_INVALID_VALUE, "", "a JSON object"},
    {"{}", ERROR_MISSING_FIELD, "inputs", "required"},
    {"{'inputs':[]}", ERROR_INVALID_VALUE, "inputs", "has 0 tensors"},
    {"{'inputs':[1]}", ERROR_INVALID_VALUE, "inputs", "a list of objects"},
    {"{" INPUT("'shape':[]") "}", ERROR_MISSING_FIELD, "inputs[0].datatype", "required"},
    {"{" INPUT("'datatype':'BYTES'") "}", ERROR_INVALID_VALUE, "inputs[0].datatype", "BYTES"},
    {"{" INPUT("'datatype':'int4','shape':[]") "}", ERROR_INVALID_VALUE, "inputs[0].datatype",
     "/v1/run"},
    {"{" INPUT(PAIR "'x':0") "}", ERROR_MISSING_FIELD, "inputs[0].data", "required"},
    {"{" INPUT(PAIR "'data':[1]") "}", ERROR_INVALID_DATA, "inputs[0].data", "[1,2]"},
    {SIZED(5), ERROR_INVALID_DATA, "inputs[0].parameters.binary_data_size", "takes 4 bytes"},
    {SIZED(4), ERROR_INVALID_DATA, "inputs[0].parameters.binary_data_size", "0 bytes follow"},
    {WITH("'id':1"), ERROR_INVALID_VALUE, "id", "a string"},
    {WITH("'parameters':{'timeout':-1}"), ERROR_INVALID_VALUE, "parameters.timeout", "not -1"},
    {WITH("'outputs':[{'name':'outptu'}]"), ERROR_INVALID_VALUE, "outputs[0].name", "\"output\""},
    {WITH("'outputs':[{'name':'output'},{'name':'output'}]"), ERROR_INVALID_VALUE,
     "outputs[1].name", "second time"},
    {WITH("'outputs':[{'name':'output','parameters':{'shared_memory_region':'r'}}]"),
     ERROR_INVALID_VALUE, "outputs[0].parameters.shared_memory_region", "in the body"},
};

START_TEST(refuses_with_field_and_cause) {
    Error error = {0};
    ck_assert(!answer(json_body(REFUSALS[_i].body), SIZE_MAX, &(Buffer){0}, &error));
    assert_refusal(&error, &REFUSALS[_i]);
}
END_TEST

static bool try_json(Body body, Error *error) {
    Buffer out = {0};
    bool done = answer(body, 1 << 20, &out, error);
    buffer_clear(&out);
    return done;
}

static bool try_binary(Body body, Error *error) {
    body.tail = (Source){.bytes = guard_alloc(4, GUARD_END), .size = 4};
    bool done = try_json(body, error);
    guard_free((void *)body.tail.bytes);
    return done;
}

static bool try_load(Body body, Error *error) {
    Load load = {0};
    bool done = repository_read_load(body, &load, error);
    repository_load_clear(&load);
    return done;
}

static const struct {
    bool (*try)(Body, Error *);
    const char *seed;
} SEEDS[] = {
    {try_json, WITH("'id':'a','parameters':{'binary_data_output':true,'priority':1},"
                    "'outputs':[{'name':'output','parameters':{'classification':1}}]")},
    {try_binary, SIZED(4)},
    {try_load, "{'parameters':{'file:1/b':'W1sxLDJdXQ==','config':'{\\'steps\\':[{\\'op\\':"
               "\\'matmul\\',\\'b\\':{\\'ref\\':\\'b\\'}}]}'}}"},
};

START_TEST(damaged_bodies_are_read_or_refused_without_leaks) {
    Random random = {2};
    Error error = {0};
    ck_assert_msg(SEEDS[_i].try(json_body(SEEDS[_i].seed), &error), "%s", error.message);
    int accepted = 0;
    for (int round = 0; round < 5000; round++) {
        Body body = mutate(SEEDS[_i].seed, &random);
        error = (Error){0};
        bool done = SEEDS[_i].try(body, &error);
        assert_clean_outcome(body, done, &error);
        accepted += done;
    }
    ck_assert_int_gt(accepted, 10);
}
END_TEST

START_TEST(statistics_keep_a_bounded_number_of_batch_sizes) {
    Statistics statistics = {0};
    for (size_t rows = 1000; rows > 0; rows--)
        statistics_add(&statistics, &(Sample){.succeeded = true, .stacked_rows = rows});
    const BatchStatistics *batches = (const void *)statistics.batches.bytes;
    ck_assert_uint_eq(statistics.executions, 1000);
    ck_assert_uint_eq(statistics.batches.size, MAX_BATCH_SIZES * sizeof *batches);
    ck_assert_uint_eq(batches[MAX_BATCH_SIZES - 1].rows, 1000);
    statistics_clear(&statistics);
}
END_TEST

SUITE(kserve) {
    tcase_add_loop_test(tests, reads_the_schedule_policy, 0, COUNT_OF(SCHEDULES));
    tcase_add_loop_test(tests, writes_classes_within_the_limit, 0, COUNT_OF(ANSWERS));
    tcase_add_loop_test(tests, refuses_with_field_and_cause, 0, COUNT_OF(REFUSALS));
    tcase_add_loop_test(tests, damaged_bodies_are_read_or_refused_without_leaks, 0,
                        COUNT_OF(SEEDS));
    tcase_add_test(tests, statistics_keep_a_bounded_number_of_batch_sizes);
}
