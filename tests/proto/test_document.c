// Lifting must not change what is JSON, what it means, or where its faults are.
#include "tests/proto/support.h"

#include <string.h>

#include "compute/base/checked.h"
#include "proto/json/recent.h"
#include "tests/proto/plain_json.h"
#include "tests/support/guard.h"

START_TEST(agrees_with_plain_jansson) {
    static const char *const SEEDS[] = {
        "{'a':{'data':'QUJD\\nQU\\/D QUJDQUJDQUJD','b':[2,0]},'b':[[1.5,-2e3],[0,true]]}",
        "{'steps': [{'op': 'x', 'k': 10}, [1, 'data', [null], {'data': 'y'}]], 'data': false}",
        "['\\ud83d\\ude00 \xF0\x9F\x98\x80', 0.25, [[], []]]",
        "{'d\\u0061ta':'\\u00e9'}",
        "-10.5E+2",
    };
    Random random = {7};
    int accepted = 0;
    RecentTrees recent = {0};
    recent_trees_use(_i ? &recent : NULL);
    for (int round = 0; round < 30000; round++) {
        Body body = mutate(SEEDS[round % COUNT_OF(SEEDS)], &random);
        Document document;
        Error error = {0};
        accepted += document_parse(&document, body.bytes, body.size, &error);
        if (!plain_json_agrees(body.bytes, body.size, &document, &error))
            ck_abort_msg("%.*s: %s", (int)body.size, body.bytes, error.message);
        document_clear(&document);
        guard_free((void *)body.bytes);
    }
    recent_trees_use(NULL);
    recent_trees_clear(&recent);
    ck_assert_int_gt(accepted, 1000);
}
END_TEST

static const Refusal FAULTS[] = {
    {"", ERROR_INVALID_JSON, "", "empty"},
    {" \n", ERROR_INVALID_JSON, "", "line 2, column 1: the text ends too early"},
    {"\xFF\xFE{", ERROR_INVALID_JSON, "", "UTF-16"},
    {"{'a':[1,\r\n 2,\r\n 3] 'b':1}", ERROR_INVALID_JSON, "", "line 3, column 5, at `\"b\":1}`"},
    {"\xEF\xBB\xBF{'\xC3\xA9':01}", ERROR_INVALID_JSON, "", "line 1, column 6"},
    {"{'a':[1,2,],'b':1}", ERROR_INVALID_JSON, "", "column 11"},
    {"{'a':[1 2]}", ERROR_INVALID_JSON, "", "column 9"},
    {"{'a':[100000],\n'a':2}", ERROR_INVALID_JSON, "",
     "line 2, column 1, at `\"a\":2}`: duplicate"},
    {"{'a' [1,2], 'b':oops}", ERROR_INVALID_JSON, "", "column 6, at `[1,2]"},
    {"{'data':'QUJD\nQUJD'}", ERROR_INVALID_JSON, "", "column 14: a string holds a raw line break"},
    {"{'data':'QUJD", ERROR_INVALID_JSON, "", "column 14: the text ends too early"},
    {"{'data':[1]", ERROR_INVALID_JSON, "", "column 12: the text ends too early"},
    {"{'a':True}", ERROR_INVALID_JSON, "", "column 6"},
    {"[1] [2]", ERROR_INVALID_JSON, "", "column 5"},
    {"[1] // one", ERROR_INVALID_JSON, "", "comments"},
};

START_TEST(faults_are_placed_in_the_original_text) {
    Error error;
    ck_assert_ptr_null(parse_tensor(FAULTS[_i].body, &error));
    assert_refusal(&error, &FAULTS[_i]);
}
END_TEST

static ErrorCode parse_repeated(const char *head, const char *piece, const char *tail) {
    Buffer text = {0};
    buffer_append_text(&text, head);
    for (int i = 0; i < 2 * MAX_SKELETON; i++)
        buffer_append_text(&text, piece);
    buffer_append_text(&text, tail);
    Document document;
    Error error = {0};
    document_parse(&document, text.bytes, text.size, &error);
    document_clear(&document);
    buffer_clear(&text);
    return error.code;
}

START_TEST(limits_bind_structure_but_not_payloads) {
    ck_assert_int_eq(parse_repeated("[", "[1],", "[1]]"), ERROR_NONE);
    ck_assert_int_eq(parse_repeated("{\"data\":\"", "QUJD\\n", "\"}"), ERROR_NONE);
    ck_assert_int_eq(parse_repeated("{", " \r\n", "}"), ERROR_NONE);
    ck_assert_int_eq(parse_repeated("[", "{},", "{}]"), ERROR_TOO_LARGE);
    ck_assert_int_eq(parse_repeated("[[[[", "1,", "{}]]]]"), ERROR_TOO_LARGE);
    ck_assert_int_eq(parse_repeated("{\"name\":\"", "x", "\"}"), ERROR_TOO_LARGE);
    ck_assert_int_eq(parse_repeated("", "[", ""), ERROR_INVALID_JSON);
    ck_assert_int_eq(parse_repeated("", "{\"a\":", ""), ERROR_INVALID_JSON);
}
END_TEST

START_TEST(texts_that_differ_only_in_values_share_a_tree) {
    static const char *const TEXTS[] = {"{\"a\":[1,2]}", "{ \"a\": [[3]] }", "{\"b\":[1,2]}"};
    RecentTrees recent = {0};
    recent_trees_use(&recent);
    Document documents[COUNT_OF(TEXTS)];
    for (size_t i = 0; i < COUNT_OF(TEXTS); i++)
        ck_assert(document_parse(&documents[i], TEXTS[i], strlen(TEXTS[i]), &(Error){0}));
    recent_trees_use(NULL);
    recent_trees_clear(&recent);
    ck_assert_ptr_eq(documents[0].root, documents[1].root);
    ck_assert_ptr_ne(documents[0].root, documents[2].root);
    ck_assert_uint_eq(document_span(&documents[1], json_object_get(documents[1].root, "a"))->count,
                      1);
    for (size_t i = 0; i < COUNT_OF(TEXTS); i++)
        document_clear(&documents[i]);
}
END_TEST

SUITE(document) {
    tcase_add_loop_test(tests, agrees_with_plain_jansson, 0, 2);
    tcase_add_test(tests, texts_that_differ_only_in_values_share_a_tree);
    tcase_add_loop_test(tests, faults_are_placed_in_the_original_text, 0, COUNT_OF(FAULTS));
    tcase_add_test(tests, limits_bind_structure_but_not_payloads);
}
