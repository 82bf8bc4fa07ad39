// Reading, checking and following models, and applying them to jobs.
#include "tests/proto/support.h"

#include <stdlib.h>
#include <string.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"
#include "proto/model/of_steps.h"

#define TIMES_W "{'op':'matmul','b':{'ref':'w'}}"
#define RANKER "{'steps':[" TIMES_W ",{'op':'top_k','k':1,'largest':false,'deny':[0]}]"

static Model *parse_model(const char *text, const Catalog *catalog, Error *error) {
    return model_read("m", json_body(text), catalog, error);
}

static Model *good_model(const char *text, const Catalog *catalog) {
    Error error = {0};
    Model *model = parse_model(text, catalog, &error);
    ck_assert_msg(model, "%s", error.message);
    return model;
}

static void assert_shape(const Shape *shape, const char *expected) {
    Buffer out = {0};
    signature_write_shape(&out, shape);
    assert_written(&out, expected);
}

static const struct {
    const char *text, *input, *output;
    DType dtype;
} SIGNATURES[] = {
    {"{'steps':[]}", "[-1,-1]", "[-1,-1]", DTYPE_FP32},
    {"{'steps':[{'op':'matmul','b':[[1,2,3],[4,5,6]]}]}", "[-1,2]", "[-1,3]", DTYPE_FP32},
    {"{'steps':[{'op':'relu'},{'op':'matmul','b':[[1,2,3]],'trans_b':true}],'to':'bf16'}", "[-1,3]",
     "[-1,1]", DTYPE_BF16},
    {"{'steps':[{'op':'matmul','b':[1,2,3]}]}", "[-1,3]", "[-1]", DTYPE_FP32},
    {"{'steps':[{'op':'mul','other':2},{'op':'gt','other':[1,2]}]}", "[-1,2]", "[-1,2]",
     DTYPE_BOOL},
    {"{'steps':[{'op':'top_k','k':5,'allow':[70000]}]}", "[-1,-1]", "[-1,-1]", DTYPE_FP32},
    {"{'steps':[" TIMES_W ",{'op':'top_k','k':5}]}", "[-1,2]", "[-1,2]", DTYPE_FP32},
    {"{'steps':[" TIMES_W "],'input':{'dtype':'FP16','shape':[-1,7,-1]}}", "[-1,7,2]", "[-1,7,2]",
     DTYPE_FP16},
    {"{'steps':[{'op':'relu'}],'input':{'shape':[]}}", "[]", "[]", DTYPE_FP32},
    // Eight terabytes of input.
    {"{'steps':[" TIMES_W "],'input':{'shape':[1000000000000,2]}}", "[1000000000000,2]",
     "[1000000000000,2]", DTYPE_FP32},
};

START_TEST(signatures_are_inferred) {
    Model *model = good_model(SIGNATURES[_i].text, &TEST_CATALOG);
    assert_shape(&model->signature.inputs.ports->shape, SIGNATURES[_i].input);
    assert_shape(&model->signature.outputs.ports->shape, SIGNATURES[_i].output);
    ck_assert_int_eq(model->signature.outputs.ports->dtype, SIGNATURES[_i].dtype);
    ck_assert_int_eq(model->signature.outputs.count == 2,
                     strstr(SIGNATURES[_i].text, "top_k") != NULL);
    model_release(model);
}
END_TEST

static const Refusal BAD_MODELS[] = {
    {"{}", ERROR_MISSING_FIELD, "steps", "required"},
    {"[{'op':'relu'}]", ERROR_INVALID_VALUE, "", "must be a JSON object"},
    {"{'steps':[}", ERROR_INVALID_JSON, "", "line 1, column 11"},
    {"{'step':[]}", ERROR_UNKNOWN_FIELD, "step", "\"steps\""},
    {"{'format_version':2,'graph':[]}", ERROR_INVALID_VALUE, "format_version", "newer gemmd"},
    {"{'steps':[{'op':'matmul','b':{'ref':'v'}}]}", ERROR_NOT_FOUND, "steps[0].b.ref", "\"v\""},
    {"{'steps':[" TIMES_W "],'input':{'shape':[-1,3]}}", ERROR_SHAPE_MISMATCH, "steps[0].b",
     "3 and 2 differ"},
    {"{'steps':[],'input':{'shape':[-2]}}", ERROR_INVALID_VALUE, "input.shape", "-1 for any"},
    {"{'steps':[],'input':{'shape':[4294967296,4294967296]}}", ERROR_INVALID_VALUE, "input.shape",
     "memory"},
    {"{'steps':[{'op':'add','other':[[1,1],[2,2],[3,3]]}]}", ERROR_SHAPE_MISMATCH, "steps[0].other",
     "give input.shape"},
    {"{'steps':[{'op':'top_k','k':1},{'op':'relu'}]}", ERROR_INVALID_VALUE, "steps[0]", "last"},
    {"{'steps':[" TIMES_W "],'to':{'dtype':'int8','scale':[[1,2,3]]}}", ERROR_SHAPE_MISMATCH,
     "to.scale", "[1,3]"},
};

START_TEST(bad_models_are_refused) {
    Error error = {0};
    ck_assert_ptr_null(parse_model(BAD_MODELS[_i].body, &TEST_CATALOG, &error));
    assert_refusal(&error, &BAD_MODELS[_i]);
}
END_TEST

START_TEST(the_text_is_strict_json_that_reads_back_unchanged) {
    Model *model = good_model(
        "\xEF\xBB\xBF {\r\n'steps':[{'op':'max','as':'NaN','other':[NaN,-Infinity,-1]}]}\n", NULL);
    const char *expected =
        "{'format_version': "
        "1,\r\n'steps':[{'op':'max','as':'NaN','other':['NaN','-Infinity',-1]}]}\n";
    Model *again = good_model(expected, NULL);
    for (Model **each = (Model *[]){model, again, NULL}; *each; each++) {
        Buffer out = {0};
        buffer_append(&out, (*each)->text.bytes, (*each)->text.size);
        assert_written(&out, expected);
        model_release(*each);
    }
}
END_TEST

// A catalog in which every name leads to the one tensor that its context points to.
static Tensor *find_the_one(void *tensor, const char *name) {
    (void)name;
    return tensor_retain(*(Tensor **)tensor);
}

static void replace(Tensor **tensor, const char *text) {
    tensor_release(*tensor);
    *tensor = text ? parse_tensor(text, &(Error){0}) : NULL;
}

START_TEST(following_reads_only_what_changed) {
    size_t used = budget_used();
    Tensor *stored = NULL;
    Catalog catalog = {.find_tensor = find_the_one, .context = &stored};
    replace(&stored, "[[1,2]]");
    Model *first = good_model("{'steps':[{'op':'matmul','b':[[1,0],[0,1]]},"
                              "{'op':'matmul','b':{'ref':'index'},'trans_b':true}]}",
                              &catalog);
    const Tensor *inline_weights = first->steps->steps[0].operand.tensor;
    ck_assert(inline_weights->stored);
    Error error = {0};
    ck_assert_ptr_eq(model_follow(first, &catalog, &error), first);
    model_release(first);

    replace(&stored, "[[1,2],[3,4],[5,6]]");
    Model *second = model_follow(first, &catalog, &error);
    ck_assert(model_has_new_weights(second, first));
    assert_shape(&first->signature.outputs.ports->shape, "[-1,1]");
    model_release(first);
    ck_assert_ptr_eq(second->steps->steps[0].operand.tensor, inline_weights);
    ck_assert_ptr_eq(second->steps->steps[1].operand.tensor, stored);
    assert_shape(&second->signature.outputs.ports->shape, "[-1,3]");

    replace(&stored, "[[1,2,3]]");
    ck_assert_ptr_null(model_follow(second, &catalog, &error));
    ck_assert_int_eq(error.code, ERROR_SHAPE_MISMATCH);
    replace(&stored, NULL);
    ck_assert_ptr_null(model_follow(second, &catalog, &error));
    model_release(second);
    ck_assert_uint_eq(budget_used(), used);
}
END_TEST

START_TEST(a_reference_inside_an_inline_tensor_is_followed) {
    Tensor *scale = NULL;
    Catalog catalog = {.find_tensor = find_the_one, .context = &scale};
    replace(&scale, "2");
    Model *model = good_model(
        "{'steps':[{'op':'matmul','b':{'dtype':'int8','data':[[1]],'scale':{'ref':'s'}}}]}",
        &catalog);
    for (int round = 0; round < 2; round++) {
        replace(&scale, "3");
        Model *next = model_follow(model, &catalog, &(Error){0});
        ck_assert_ptr_eq(next->steps->steps[0].operand.tensor->quantisation.scale, scale);
        model_release(model);
        model = next;
    }
    model_release(model);
    replace(&scale, NULL);
}
END_TEST

// Knows "ranker" and "layer".
static Model *find_model(void *models, const char *name, Error *error) {
    (void)models;
    static const char *const TEXTS[] = {
        RANKER ",'to':'fp16','precision':'int8'}",
        "{'steps':[" TIMES_W "],'to':{'dtype':'int8','scale':[[1,2]]}}",
    };
    return parse_model(TEXTS[strcmp(name, "ranker") != 0], &TEST_CATALOG, error);
}

static bool check_job(const char *text, JobRequest *request, Error *error) {
    Catalog catalog = TEST_CATALOG;
    catalog.find_model = find_model;
    char *bytes = strdup(json(text));
    bool done = request_read_job(JOB_RUN, (Body){.bytes = bytes, .size = strlen(bytes)}, &catalog,
                                 request, error) &&
                steps_check(&request->steps, error);
    free(bytes);
    return done;
}

START_TEST(a_request_overrides_only_what_it_gives) {
    JobRequest plain = {0}, own = {0};
    Error error = {0};
    ck_assert(check_job("{'x':[1,2],'model':'ranker'}", &plain, &error));
    ck_assert_int_eq(plain.steps.precision, PRECISION_INT8);
    ck_assert_int_eq(plain.steps.steps[2].result.dtype, DTYPE_FP16);

    ck_assert(check_job("{'x':[1,2],'model':'ranker','to':'fp64','precision':'full',"
                        "'top_k':{'k':2,'allow':[1]}}",
                        &own, &error));
    const StepList *list = &own.steps;
    ck_assert_int_eq(list->precision, PRECISION_FULL);
    ck_assert_int_eq(list->steps[2].result.dtype, DTYPE_FP64);
    ck_assert_uint_eq(list->steps[1].top_k.k, 2);
    ck_assert(list->steps[1].top_k.smallest);
    ck_assert(list->steps[1].top_k.allow && list->steps[1].top_k.deny);
    request_clear(&plain);
    request_clear(&own);
}
END_TEST

static const Refusal BAD_JOBS[] = {
    {"{'x':[1,2]}", ERROR_MISSING_FIELD, "steps", "\"model\""},
    {"{'x':[1,2],'model':7}", ERROR_INVALID_VALUE, "model", "a string"},
    {"{'x':[1,2,3],'model':'ranker'}", ERROR_SHAPE_MISMATCH, "model.steps[0].b", "x is [3]"},
    {"{'x':[1,2],'model':'ranker','top_k':{'deny':[2]}}", ERROR_INVALID_VALUE, "top_k.deny", "2"},
    {"{'x':[1,2],'model':'ranker','top_k':{'kk':1}}", ERROR_UNKNOWN_FIELD, "top_k.kk", "\"k\""},
    {"{'x':[1,2],'model':'ranker','top_k':3}", ERROR_INVALID_VALUE, "top_k", "object"},
    {"{'x':[1,2],'model':'ranker','steps':[{'op':'relu'}]}", ERROR_INVALID_VALUE, "model.steps[1]",
     "last"},
    {"{'x':[1,2],'model':'layer','top_k':{'k':1}}", ERROR_INVALID_VALUE, "top_k",
     "ends in a top_k"},
    {"{'x':[1,2],'model':'layer','steps':[{'op':'add','other':[1,2,3]}]}", ERROR_SHAPE_MISMATCH,
     "steps[0].other", "broadcast"},
    {"{'x':[1,2],'model':'layer'}", ERROR_SHAPE_MISMATCH, "model.to.scale", "[1,2]"},
    {"{'x':[1,2],'model':'layer','to':{'dtype':'int8','scale':[1,2,3]}}", ERROR_SHAPE_MISMATCH,
     "to.scale", "[3]"},
};

START_TEST(errors_tell_the_models_fields_from_the_requests) {
    JobRequest request = {0};
    Error error = {0};
    ck_assert(!check_job(BAD_JOBS[_i].body, &request, &error));
    assert_refusal(&error, &BAD_JOBS[_i]);
    request_clear(&request);
}
END_TEST

SUITE(model) {
    tcase_add_loop_test(tests, signatures_are_inferred, 0, COUNT_OF(SIGNATURES));
    tcase_add_loop_test(tests, bad_models_are_refused, 0, COUNT_OF(BAD_MODELS));
    tcase_add_test(tests, the_text_is_strict_json_that_reads_back_unchanged);
    tcase_add_test(tests, following_reads_only_what_changed);
    tcase_add_test(tests, a_reference_inside_an_inline_tensor_is_followed);
    tcase_add_test(tests, a_request_overrides_only_what_it_gives);
    tcase_add_loop_test(tests, errors_tell_the_models_fields_from_the_requests, 0,
                        COUNT_OF(BAD_JOBS));
}
