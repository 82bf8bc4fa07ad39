// Bodies become the programs they describe.
#include "tests/proto/support.h"

#include "compute/base/checked.h"

static const char MATMUL[] =
    "{'a':{'dtype':'fp16','shape':[2,1],'data':'ADwAQA=='},'b':{'ref':'w'},'c':[1,2],'alpha':0.1,"
    "'beta':-2,'trans_a':true,'trans_b':true,'steps':[{'op':'relu'}],'to':'bf16',"
    "'precision':'tf32','device':'cpu','timeout_ms':0,'priority':3}";

static const char CAST[] =
    "{'x':{'dtype':'int4','shape':[1,3],'row_bytes':3,'data':'IfP\\/','scale':[[1,2]],"
    "'block':[1,2]},'to':{'dtype':'uint8','scale':[1,2,3],'axis':1,'zero_point':7,"
    "'saturate':false},'encoding':'json'}";

static const char RUN[] =
    "{'x':[[1,2]],'steps':[{'op':'matmul','b':[[1,2],[3,4]],'as':'base'},"
    "{'op':'sub','from':'input','other':{'var':'base'},'swap':true},"
    "{'op':'layer_norm','weight':[1,2],'bias':3,'epsilon':0.5},"
    "{'op':'cast','to':{'dtype':'int8','scale':'auto','block':[1,2]}},"
    "{'op':'top_k','k':2,'largest':false,'mask':[1,0],'allow':[1],'deny':[]}]}";

static const char *const BODIES[] = {[JOB_MATMUL] = MATMUL, [JOB_CAST] = CAST, [JOB_RUN] = RUN};

static JobRequest accept_job(JobKind kind, const char *body) {
    JobRequest request;
    Error error;
    ck_assert_msg(parse_job(kind, body, &request, &error), "%s", error.message);
    return request;
}

START_TEST(reads_a_matmul) {
    JobRequest request = accept_job(JOB_MATMUL, MATMUL);
    const StepList *list = &request.steps;
    const Step *step = list->steps;
    assert_tensor(list->input, "{'dtype':'fp16','shape':[2,1],'data':[[1],[2]]}");
    assert_tensor(step->operand.tensor, "{'dtype':'fp16','shape':[2,2],'data':[[1,2],[3,4]]}");
    assert_tensor(step->addend.tensor, "{'dtype':'fp32','shape':[2],'data':[1,2]}");
    ck_assert_str_eq(list->input_field, "a");
    ck_assert_str_eq(step->field, "");
    ck_assert(step->alpha == 0.1 && step->beta == -2 && step->trans_a && step->trans_b);
    ck_assert(list->step_count == 2 && step[0].op == OP_MATMUL && step[1].op == OP_RELU);
    ck_assert_str_eq(step[1].field, "steps[0]");
    ck_assert(list->to.dtype == DTYPE_BF16 && list->precision == PRECISION_TF32);
    ck_assert(request.encoding == ENCODING_BASE64 && request.job.device == DEVICE_CPU);
    ck_assert(request.timeout_us == 0 && request.priority == 3);
    request_clear(&request);
}
END_TEST

START_TEST(absent_and_null_fields_have_defaults) {
    JobRequest request = accept_job(JOB_MATMUL, "{'a':{'data':[1]},'b':[1],'c':null,'steps':[]}");
    const StepList *list = &request.steps;
    const Step *step = list->steps;
    ck_assert(list->step_count == 1 && step->alpha == 1 && step->beta == 1);
    ck_assert(!step->trans_a && !step->trans_b && !step->addend.tensor && !list->to.dtype);
    ck_assert(request.encoding == ENCODING_JSON && request.job.device == DEVICE_AUTO);
    ck_assert(request.timeout_us == 60000000 && request.priority == 2);
    request_clear(&request);
}
END_TEST

START_TEST(reads_a_cast) {
    JobRequest request = accept_job(JOB_CAST, CAST);
    const Target *to = &request.steps.to;
    ck_assert(request.steps.step_count == 0 && request.encoding == ENCODING_JSON);
    ck_assert(to->dtype == DTYPE_UINT8 && to->overflows);
    ck_assert(to->quantisation.has_axis && to->quantisation.axis == 1);
    assert_tensor(to->quantisation.scale, "{'dtype':'fp32','shape':[3],'data':[1,2,3]}");
    assert_tensor(to->quantisation.zero_point, "{'dtype':'uint8','shape':[],'data':7}");
    request_clear(&request);
}
END_TEST

START_TEST(reads_every_form_of_step) {
    JobRequest request = accept_job(JOB_RUN, RUN);
    const Step *steps = request.steps.steps;
    ck_assert_uint_eq(request.steps.step_count, 5);
    ck_assert_str_eq(steps[0].as, "base");
    ck_assert_str_eq(steps[1].from, "input");
    ck_assert_str_eq(steps[1].operand.variable, "base");
    ck_assert(steps[1].op == OP_SUB && steps[1].swap && steps[2].epsilon == 0.5);
    assert_tensor(steps[2].operand.tensor, "{'dtype':'fp32','shape':[2],'data':[1,2]}");
    assert_tensor(steps[2].addend.tensor, "{'dtype':'fp32','shape':[],'data':3}");
    ck_assert(steps[3].to.quantisation.automatic && steps[3].to.quantisation.has_block);
    ck_assert(!steps[3].to.overflows && steps[4].top_k.k == 2 && steps[4].top_k.smallest);
    assert_tensor(steps[4].top_k.mask, "{'dtype':'bool','shape':[2],'data':[true,false]}");
    assert_tensor(steps[4].top_k.allow, "{'dtype':'int64','shape':[1],'data':[1]}");
    assert_tensor(steps[4].top_k.deny, "{'dtype':'int64','shape':[0],'data':[]}");
    request_clear(&request);
}
END_TEST

#define WITH(fields) "{'a':[1],'b':[1]," fields "}"

static const Refusal REFUSALS[] = {
    {"[1]", ERROR_INVALID_VALUE, "", "the body must be a JSON object"},
    {"{'a':[1]}", ERROR_MISSING_FIELD, "b", "b is required"},
    {"{'A':[1],'B':[1]}", ERROR_UNKNOWN_FIELD, "A", "\"a\""},
    {"{'a':'AAAA','b':[1]}", ERROR_INVALID_VALUE, "a", "must be a tensor"},
    {WITH("'transB':true"), ERROR_UNKNOWN_FIELD, "transB", "\"trans_b\""},
    {WITH("'transpose_a':true"), ERROR_UNKNOWN_FIELD, "transpose_a", "\"trans_a\""},
    {WITH("'timeout':1"), ERROR_UNKNOWN_FIELD, "timeout", "\"timeout_ms\""},
    {WITH("'trans_b':1"), ERROR_INVALID_VALUE, "trans_b", "true or false, not 1"},
    {WITH("'alpha':'2'"), ERROR_INVALID_VALUE, "alpha", "a number, not the string \"2\""},
    {WITH("'alpha':[2]"), ERROR_INVALID_VALUE, "alpha", "a number"},
    {WITH("'priority':0"), ERROR_INVALID_VALUE, "priority", "from 1 to 3"},
    {WITH("'timeout_ms':-1"), ERROR_INVALID_VALUE, "timeout_ms", "not -1"},
    {WITH("'encoding':'hex'"), ERROR_INVALID_VALUE, "encoding", "base64, json"},
    {WITH("'device':'gpu'"), ERROR_INVALID_VALUE, "device", "cuda"},
    {WITH("'to':16"), ERROR_INVALID_VALUE, "to", "a dtype"},
    {WITH("'to':{'scale':1}"), ERROR_MISSING_FIELD, "to.dtype", "required"},
    {WITH("'steps':['relu']"), ERROR_INVALID_VALUE, "steps", "list of objects"},
    {WITH("'steps':[{'op':'relu'},null]"), ERROR_INVALID_VALUE, "steps[1]", "not null"},
    {WITH("'steps':[{}]"), ERROR_MISSING_FIELD, "steps[0].op", "required"},
    {WITH("'steps':[{'op':'LayerNorm'}]"), ERROR_INVALID_VALUE, "steps[0].op", "\"layer_norm\""},
    {WITH("'steps':[{'op':'relu','k':1}]"), ERROR_UNKNOWN_FIELD, "steps[0].k", "not a known"},
    {WITH("'steps':[{'op':'add'}]"), ERROR_MISSING_FIELD, "steps[0].other", "required"},
    {WITH("'steps':[{'op':'relu','as':''}]"), ERROR_INVALID_VALUE, "steps[0].as", "1 to 63"},
    {WITH("'steps':[{'op':'matmul','b':{'data':1,'scale':[[1],2]}}]"), ERROR_INVALID_DATA,
     "steps[0].b.scale", "steps[0].b.scale[1]"},
};

START_TEST(refuses_with_field_and_cause) {
    JobRequest request;
    Error error = {0};
    ck_assert(!parse_job(JOB_MATMUL, REFUSALS[_i].body, &request, &error));
    assert_refusal(&error, &REFUSALS[_i]);
    request_clear(&request);
}
END_TEST

START_TEST(damaged_bodies_are_read_or_refused_without_leaks) {
    Random random = {9};
    int accepted = 0;
    for (int round = 0; round < 10000; round++) {
        Body body = mutate(BODIES[_i], &random);
        JobRequest request = {0};
        Error error = {0};
        bool done = request_read_job(_i, body, &TEST_CATALOG, &request, &error) &&
                    steps_check(&request.steps, &error);
        request_clear(&request);
        assert_clean_outcome(body, done, &error);
        accepted += done;
    }
    ck_assert_int_gt(accepted, 10);
}
END_TEST

SUITE(request) {
    tcase_add_test(tests, reads_a_matmul);
    tcase_add_test(tests, absent_and_null_fields_have_defaults);
    tcase_add_test(tests, reads_a_cast);
    tcase_add_test(tests, reads_every_form_of_step);
    tcase_add_loop_test(tests, refuses_with_field_and_cause, 0, COUNT_OF(REFUSALS));
    tcase_add_loop_test(tests, damaged_bodies_are_read_or_refused_without_leaks, 0,
                        COUNT_OF(BODIES));
}
