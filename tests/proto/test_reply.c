// The exact text of replies, and the buffer that holds them.
#include "tests/proto/support.h"

#include <math.h>
#include <string.h>

START_TEST(writes_a_whole_answer) {
    Error error;
    JobRequest request = {
        .steps.input = parse_tensor("[1,2]", &error),
        .job = {.device = DEVICE_CPU, .kernel = "plain", .batch_requests = 3, .batch_rows = 6}};
    ck_assert(steps_add(&request.steps, OP_TOP_K, "", &error));
    ck_assert(steps_lower(&request.steps, &request.job, &error));
    request.job.outputs[STEPS_RESULT] = parse_tensor("{'dtype':'fp16','data':[1,2]}", &error);
    request.job.outputs[STEPS_INDICES] = parse_tensor("{'dtype':'int64','data':[-1]}", &error);
    Buffer out = {0};
    ck_assert(reply_write_result(&out, &request, SIZE_MAX, &(Framing){0}, &error));
    reply_write_timing(&out, &(Framing){0}, &(Timing){4.14, 9, 0.06, 0, 12345.67});
    assert_written(&out, "{'result':{'dtype':'fp16','shape':[2],'data':'ADwAQA=='},"
                         "'indices':{'dtype':'int64','shape':[1],'data':'//////////8='},"
                         "'device':'cpu','kernel':'plain','batch':{'requests':3,'rows':6},"
                         "'timing':{'decode_us':4.1,'queue_us':9.0,'compute_us':0.1,"
                         "'encode_us':0.0,'total_us':12345.7}}\n");
    request_clear(&request);
}
END_TEST

START_TEST(server_timing_is_in_milliseconds) {
    char text[SERVER_TIMING_SIZE];
    reply_format_server_timing(text, &(Timing){4.1, -1, 2000, NAN, 12345.67});
    ck_assert_str_eq(text, "decode;dur=0.0041, queue;dur=0.0000, compute;dur=2.0000, "
                           "encode;dur=0.0000, total;dur=12.3457");
    reply_format_server_timing(text, &(Timing){1e300, 1e300, 1e300, 1e300, INFINITY});
    ck_assert_uint_lt(strlen(text), SERVER_TIMING_SIZE);
}
END_TEST

START_TEST(the_limit_is_exact) {
    Error error;
    Tensor *tensor = parse_tensor("{'dtype':'int8','data':[[1,-100],[3,4]],'scale':0.25}", &error);
    Buffer out = {0};
    ck_assert(reply_write_tensor(&out, tensor, _i, SIZE_MAX, &error));
    size_t needed = out.size;
    for (size_t limit = 0; limit <= needed; limit++)
        ck_assert(reply_write_tensor(&out, tensor, _i, limit, &error) == (limit == needed));
    ck_assert_int_eq(error.code, ERROR_TOO_LARGE);
    buffer_clear(&out);
    tensor_release(tensor);
}
END_TEST

START_TEST(endless_empty_rows_are_refused_unwritten) {
    Error error;
    Tensor *tensor = parse_tensor("{'dtype':'fp32','shape':[1000000000,0],'data':''}", &error);
    Buffer out = {0};
    ck_assert(!reply_write_tensor(&out, tensor, ENCODING_JSON, 1 << 30, &error));
    ck_assert_int_eq(error.code, ERROR_TOO_LARGE);
    ck_assert_uint_lt(out.capacity, 4096);
    buffer_clear(&out);
    reply_write_tensor_summary(&out, "a/b", tensor);
    assert_written(&out, "{'name':'a/b','dtype':'fp32','shape':[1000000000,0],'bytes':0}");
    tensor_release(tensor);
}
END_TEST

START_TEST(a_summary_counts_scales_and_zero_points) {
    Error error;
    Tensor *tensor = parse_tensor(
        "{'dtype':'int8','data':[[1,2,3],[4,5,6]],'scale':[[0.5],[2]],'zero_point':1}", &error);
    Buffer out = {0};
    reply_write_tensor_summary(&out, "q", tensor);
    assert_written(&out, "{'name':'q','dtype':'int8','shape':[2,3],'bytes':15}");
    tensor_release(tensor);
}
END_TEST

START_TEST(errors_stay_valid_json) {
    Buffer out = {0};
    reply_write_error(&out, &(Error){ERROR_SHAPE_MISMATCH, "b\xE2\x82",
                                     "\"\\\n\x01 \xC3\xA9 \xC0\x80 longer than one vector\t"});
    assert_written(&out, "{'error':'\\'\\\\\\u000a\\u0001 \xC3\xA9 \uFFFD\uFFFD longer than one "
                         "vector\\u0009','code':'shape_mismatch','field':'b\uFFFD\uFFFD'}\n");
    reply_write_error(&out, &(Error){ERROR_STOPPING, "", "bye"});
    assert_written(&out, "{'error':'bye','code':'stopping'}\n");
}
END_TEST

START_TEST(a_buffer_grows_and_remembers_failure) {
    Buffer out = {0};
    buffer_append_text(&out, "x");
    buffer_printf(&out, "%05000d", 7);
    ck_assert(out.size == 5001 && out.bytes[0] == 'x' && out.bytes[5000] == '7');
    ck_assert_ptr_null(buffer_reserve(&out, SIZE_MAX));
    buffer_append_text(&out, "y");
    buffer_printf(&out, "%d", 1);
    ck_assert(out.failed && out.size == 5001);
    buffer_clear(&out);
}
END_TEST

SUITE(reply) {
    tcase_add_test(tests, writes_a_whole_answer);
    tcase_add_test(tests, server_timing_is_in_milliseconds);
    tcase_add_loop_test(tests, the_limit_is_exact, ENCODING_BASE64, ENCODING_JSON + 1);
    tcase_add_test(tests, endless_empty_rows_are_refused_unwritten);
    tcase_add_test(tests, a_summary_counts_scales_and_zero_points);
    tcase_add_test(tests, errors_stay_valid_json);
    tcase_add_test(tests, a_buffer_grows_and_remembers_failure);
}
