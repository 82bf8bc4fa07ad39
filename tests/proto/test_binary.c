// Tensors in the tail of a binary body, and the Accept header.
#include "tests/proto/support.h"

#include <stdio.h>
#include <string.h>

#include "compute/base/checked.h"
#include "proto/accept.h"
#include "tests/support/guard.h"

static Tensor *parse_binary(const char *text, const char *tail, size_t tail_size, Error *error) {
    size_t length = strlen(text);
    char header[24], *bytes = guard_alloc(length + tail_size, GUARD_END);
    snprintf(header, sizeof header, "%zu", length);
    memcpy(mempcpy(bytes, json(text), length), tail, tail_size);
    Body body;
    ck_assert(
        binary_split(&(Source){.bytes = bytes, .size = length + tail_size}, header, &body, error));
    Tensor *tensor = request_read_tensor(body, &TEST_CATALOG, error);
    guard_free(bytes);
    return tensor;
}

static const char TAIL[] = {0x21, 0x43, 0x65, 0x00, 0x40, 0x07};

static const struct {
    const char *body, *expected;
} READINGS[] = {
    {"{'dtype':'fp16','shape':[],'offset':3}", "{'dtype':'fp16','shape':[],'data':2}"},
    {"{'dtype':'fp64','shape':[0],'offset':6}", "{'dtype':'fp64','shape':[0],'data':[]}"},
    {"{'dtype':'uint4','shape':[2,1],'offset':0,'row_bytes':1}",
     "{'dtype':'uint4','shape':[2,1],'data':[[1],[3]]}"},
    {"{'dtype':'uint8','shape':[2,1],'offset':0,'row_bytes':3}",
     "{'dtype':'uint8','shape':[2,1],'data':[[33],[0]]}"},
    {"{'dtype':'uint4','shape':[3],'offset':0,'scale':{'dtype':'fp16','shape':[],'offset':3}}",
     "{'dtype':'uint4','shape':[3],'data':[1,2,3],'scale':{'dtype':'fp16','shape':[],'data':2}}"},
};

START_TEST(reads_from_the_tail) {
    Error error;
    Tensor *tensor = parse_binary(READINGS[_i].body, TAIL, sizeof TAIL, &error);
    assert_tensor(tensor, READINGS[_i].expected);
    tensor_release(tensor);
}

static const Refusal REFUSALS[] = {
    {"{'dtype':'fp32','shape':[],'offset':3}", ERROR_INVALID_DATA, "offset", "only 6 follow"},
    {"{'dtype':'int8','shape':[0],'offset':7}", ERROR_INVALID_DATA, "offset", "is 7"},
    {"{'dtype':'int8','shape':[],'offset':-1}", ERROR_INVALID_VALUE, "offset", "whole number"},
    {"{'dtype':'int8','shape':[2],'offset':2,'row_bytes':9223372036854775807}", ERROR_INVALID_DATA,
     "offset", "row_bytes"},
    {"{'dtype':'int8','shape':[4,1],'offset':1,'row_bytes':4611686018427387904}",
     ERROR_INVALID_DATA, "offset", "row_bytes"},
    {"{'dtype':'int8','offset':0}", ERROR_MISSING_FIELD, "shape", "required"},
    {"{'data':[1],'offset':0}", ERROR_INVALID_VALUE, "data", "beside"},
    {"{'ref':'w','offset':0}", ERROR_INVALID_VALUE, "offset", "beside"},
};

START_TEST(refuses_what_is_not_in_the_tail) {
    Error error;
    ck_assert_ptr_null(parse_binary(REFUSALS[_i].body, TAIL, sizeof TAIL, &error));
    assert_refusal(&error, &REFUSALS[_i]);
}

START_TEST(an_offset_needs_the_header) {
    Refusal refusal = {"{'dtype':'int8','shape':[0],'offset':0}", ERROR_INVALID_VALUE, "offset",
                       JSON_LENGTH_HEADER};
    Error error;
    ck_assert_ptr_null(parse_tensor(refusal.body, &error));
    assert_refusal(&error, &refusal);
}

static const struct {
    const char *header;
    bool prefers_other, takes_json;
} ACCEPTS[] = {
    {NULL, false, true},
    {"*/*", false, true},
    {"text/html,;, ", false, true},
    {"a/b", true, false},
    {"a/bc", false, true},
    {"a/b;q=0", false, true},
    {"*/*, A/B", true, true},
    {"a/b, application/json", true, true},
    {"application/json, a/b", false, true},
    {"application/json ; Q=0.4, a/b;v=1;q=0.5", true, true},
    {"a/b;q=0.5, application/*", false, true},
    {"a/b;q=0.1, */*, application/json;q=0", true, false},
    {"c/d;note=\"\\\", a/b, \"", false, true},
};

START_TEST(weighs_accept_lists) {
    Acceptance acceptance = accept_weigh(ACCEPTS[_i].header, "a/b");
    ck_assert_int_eq(acceptance.prefers_other, ACCEPTS[_i].prefers_other);
    ck_assert_int_eq(acceptance.takes_json, ACCEPTS[_i].takes_json);
}

SUITE(binary) {
    tcase_add_loop_test(tests, reads_from_the_tail, 0, COUNT_OF(READINGS));
    tcase_add_loop_test(tests, refuses_what_is_not_in_the_tail, 0, COUNT_OF(REFUSALS));
    tcase_add_test(tests, an_offset_needs_the_header);
    tcase_add_loop_test(tests, weighs_accept_lists, 0, COUNT_OF(ACCEPTS));
}
