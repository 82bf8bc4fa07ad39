// Every way to write a tensor, and every way to get one wrong.
#include "tests/proto/support.h"

#include <math.h>
#include <string.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"
#include "compute/tensor/number.h"

static const char *const READINGS[][2] = {
    {"[[1,2.5],[-0,1e-7]]", "{'dtype':'fp32','shape':[2,2],'data':[[1,2.5],[-0.0,1e-7]]}"},
    {"\xEF\xBB\xBF{\r\n\t'data' : [ [ 1 ] ,\r\n [ 2 ] ] , 'shape' : [ 2 , 1 ] }\r\n",
     "{'dtype':'fp32','shape':[2,1],'data':[[1],[2]]}"},
    {"0.00012", "{'dtype':'fp32','shape':[],'data':0.00012}"},
    {"'-Infinity'", "{'dtype':'fp32','shape':[],'data':'-Infinity'}"},
    {"[NaN,'NaN',-Infinity,'Infinity',1e39,1.5e20]",
     "{'dtype':'fp32','shape':[6],'data':['NaN','NaN','-Infinity','Infinity','Infinity',1.5e20]}"},
    {"[true,false]", "{'dtype':'bool','shape':[2],'data':[true,false]}"},
    {"{'dtype':'bool','data':true,'shape':null}", "{'dtype':'bool','shape':[],'data':true}"},
    {"{'dtype':'torch.float16','shape':[2,1],'data':[0.1,2049.00000000000000001]}",
     "{'dtype':'fp16','shape':[2,1],'data':[[0.1],[2050]]}"},
    {"{'dtype':'fp8e4m3','data':[500,-Infinity]}",
     "{'dtype':'fp8e4m3','shape':[2],'data':[450,-450]}"},
    {"{'dtype':'fp8e5m2','data':[1e9,Infinity]}",
     "{'dtype':'fp8e5m2','shape':[2],'data':[60000,'Infinity']}"},
    {"{'dtype':'fp16','data':'NaN'}", "{'dtype':'fp16','shape':[],'data':'NaN'}"},
    {"{'dtype':'uint8','shape':[2],'data':'NaN'}", "{'dtype':'uint8','shape':[2],'data':[53,163]}"},
    {"{'d\\u0061ta':'ADwAQA','dtype':'F16','shape':[2]}",
     "{'dtype':'fp16','shape':[2],'data':[1,2]}"},
    {"{'dtype':'int8','shape':[2,0,3],'data':''}",
     "{'dtype':'int8','shape':[2,0,3],'data':[[],[]]}"},
    {"{'dtype':'int4','shape':[3],'data':'8fc='}", "{'dtype':'int4','shape':[3],'data':[1,-1,7]}"},
    {"{'dtype':'uint4','shape':[2,3],'row_bytes':3,'data':'IfP/VPb/'}",
     "{'dtype':'uint4','shape':[2,3],'data':[[1,2,3],[4,5,6]]}"},
    {"{'dtype':'uint8','shape':[2,2],'row_bytes':3,'data':'AQL/AwT/'}",
     "{'dtype':'uint8','shape':[2,2],'data':[[1,2],[3,4]]}"},
    {"{'dtype':'uint4','data':[[1,2,3]],'scale':[2,4],'axis':-1,'zero_point':8,'block':[1,2]}",
     "{'dtype':'uint4','shape':[1,3],'data':[[1,2,3]],"
     "'scale':{'dtype':'fp32','shape':[1,2],'data':[[2,4]]},"
     "'zero_point':{'dtype':'uint4','shape':[],'data':8},'block':[1,2]}"},
    {"{'ref':'q'}",
     "{'dtype':'int8','shape':[2],'data':[1,2],'scale':{'dtype':'fp32','shape':[],'data':0.5}}"},
    {"{'ref':'w','scale':2}", "{'dtype':'fp16','shape':[2,2],'data':[[1,2],[3,4]],"
                              "'scale':{'dtype':'fp32','shape':[],'data':2}}"},
};

START_TEST(reads_and_can_be_sent_back) {
    for (int pass = 0; pass < 2; pass++) {
        Error error;
        Tensor *tensor = parse_tensor(READINGS[_i][pass], &error);
        ck_assert_msg(tensor, "%s", error.message);
        assert_tensor(tensor, READINGS[_i][1]);
        tensor_release(tensor);
    }
    ck_assert_uint_eq(budget_used(), 0);
}
END_TEST

#define BYTES(count, data) "{'dtype':'uint8','shape':[" #count "],'data':'" data "'}"

static const Refusal REFUSALS[] = {
    {"[[1,2],[3]]", ERROR_INVALID_DATA, "", "[1] has length 1, but the first at its depth has 2"},
    {"{'data':[[1,2],[3,4,5],[6]]}", ERROR_INVALID_DATA, "data", "data[1] has length over 2"},
    {"{'data':[[1],2]}", ERROR_INVALID_DATA, "data", "data[1] is not an array"},
    {"{'data':[1,[2]]}", ERROR_INVALID_DATA, "data", "data[1] is an array"},
    {"{'data':[[],[1]]}", ERROR_INVALID_DATA, "data", "data[1] has length over 0"},
    {"{'data':[[1,2],[null,4]]}", ERROR_INVALID_DATA, "data", "data[1][0] is null"},
    {"{'data':[1,'2']}", ERROR_INVALID_DATA, "data", "data[1] is \"2\""},
    {"{'data':[1,{}]}", ERROR_INVALID_VALUE, "data", "objects"},
    {"[[[[[[[[[1]]]]]]]]]", ERROR_INVALID_DATA, "", "9 dimensions"},
    {"null", ERROR_INVALID_VALUE, "", "not null"},
    {"{'dtype':'int8','data':[0,200]}", ERROR_INVALID_DATA, "data", "[1] is 200, but int8 takes"},
    {"{'dtype':'int8','data':[1.5]}", ERROR_INVALID_DATA, "data", "from -128 to 127"},
    {"{'dtype':'int8','data':[NaN]}", ERROR_INVALID_DATA, "data", "is NaN"},
    {"{'dtype':'int8','data':[true]}", ERROR_INVALID_DATA, "data", "is true"},
    {"{'shape':[3],'data':[1,2]}", ERROR_INVALID_DATA, "data",
     "has 2 values, but shape [3] needs 3"},
    {"{'shape':[2,1],'data':[[1,2]]}", ERROR_INVALID_DATA, "data", "nested as [1,2]"},
    {"{'shape':[-1],'data':[]}", ERROR_INVALID_VALUE, "shape", "none negative"},
    {"{'shape':[1,1,1,1,1,1,1,1,1],'data':1}", ERROR_INVALID_VALUE, "shape", "9 dimensions"},
    {"{'shape':[4294967296,4294967296],'data':[]}", ERROR_INVALID_VALUE, "shape", "memory"},
    {"{'dtype':'flaot16','data':1}", ERROR_INVALID_VALUE, "dtype", "nearest is \"fp16\""},
    {"{'dtpye':'fp16','data':1}", ERROR_UNKNOWN_FIELD, "dtpye", "\"dtype\""},
    {"{'dtype':'fp16'}", ERROR_MISSING_FIELD, "data", "required"},
    {"{'dtype':'fp16','data':'ADw='}", ERROR_MISSING_FIELD, "shape", "required"},
    {"{'shape':[1],'data':'ADw='}", ERROR_MISSING_FIELD, "dtype", "required"},
    {"{'dtype':'fp32','shape':[2],'data':'ADwAQA=='}", ERROR_INVALID_DATA, "data",
     "has 4 bytes, but fp32 of shape [2] needs 8; the data would fit fp16"},
    {BYTES(1000000000000000, "AQID"), ERROR_INVALID_DATA, "data", "has 3 bytes"},
    {BYTES(2, "AQID"), ERROR_INVALID_DATA, "data", "has 3 bytes"},
    {BYTES(3, "data:;base64,AQID"), ERROR_INVALID_DATA, "data", "data: URL"},
    {BYTES(6, "AQID\\nA*ID"), ERROR_INVALID_DATA, "data", "'*' at character 7"},
    {BYTES(3, "AQ\xC3\xA9I"), ERROR_INVALID_DATA, "data", "U+00E9 at character 3"},
    {BYTES(2, "AQ==AQ=="), ERROR_INVALID_DATA, "data", "character 5, after its '=' padding"},
    {BYTES(3, "AQIDA"), ERROR_INVALID_DATA, "data", "cut short"},
    {"{'dtype':'uint4','shape':[1,3],'row_bytes':1,'data':'AQ'}", ERROR_INVALID_VALUE, "row_bytes",
     "takes 2"},
    {"{'row_bytes':4,'data':[1]}", ERROR_INVALID_VALUE, "row_bytes", "base64"},
    {"{'ref':'nothing'}", ERROR_NOT_FOUND, "ref", "\"nothing\""},
    {"{'ref':'w','dtype':'fp32'}", ERROR_INVALID_VALUE, "dtype", "beside \"ref\""},
    {"{'ref':'q','scale':2}", ERROR_INVALID_VALUE, "scale", "cannot override"},
    {"{'data':1,'scale':'auto'}", ERROR_INVALID_VALUE, "scale", "only in a target"},
    {"{'dtype':'uint4','data':1,'zero_point':16}", ERROR_INVALID_DATA, "zero_point", "0 to 15"},
    {"{'data':[[1,2]],'scale':[1,2]}", ERROR_SHAPE_MISMATCH, "scale", "axis"},
};

START_TEST(refuses_with_field_and_cause) {
    Error error = {0};
    ck_assert_ptr_null(parse_tensor(REFUSALS[_i].body, &error));
    assert_refusal(&error, &REFUSALS[_i]);
    ck_assert_uint_eq(budget_used(), 0);
}
END_TEST

START_TEST(bare_numbers_keep_an_fp64_reading) {
    Tensor *tensor = parse_tensor("[0.1,16777217.000000001]", &(Error){0});
    assert_tensor(tensor, "{'dtype':'fp32','shape':[2],'data':[0.1,16777218]}");
    assert_tensor(tensor->as_fp64, "{'dtype':'fp64','shape':[2],'data':[0.1,16777217]}");
    tensor_release(tensor);
    tensor = parse_tensor("{'dtype':'fp32','data':0.1}", &(Error){0});
    ck_assert_ptr_null(tensor->as_fp64);
    tensor_release(tensor);
}
END_TEST

// Narrow dtypes count through their codes, and wide ones get random bits.
static void check_round_trip(DType dtype, const Shape *shape, Random *random) {
    Error error;
    Tensor *tensor = tensor_create(dtype, shape, &error);
    for (size_t i = 0; i < shape_count(shape); i++) {
        uint64_t code = dtype_bits(dtype) <= 16 ? i : random_bits(random);
        code_store(dtype, tensor->data, i, dtype == DTYPE_BOOL ? code & 1 : code);
        if (isnan(code_to_double(dtype, code_load(dtype, tensor->data, i))))
            code_store(dtype, tensor->data, i, code_from_double(dtype, NAN));
    }
    for (Encoding encoding = ENCODING_BASE64; encoding <= ENCODING_JSON; encoding++) {
        Buffer out = {0};
        ck_assert(reply_write_tensor(&out, tensor, encoding, SIZE_MAX, &error));
        Tensor *back =
            request_read_tensor((Body){.bytes = out.bytes, .size = out.size}, NULL, &error);
        ck_assert_msg(back, "%s", error.message);
        ck_assert(back->dtype == dtype && shape_equal(&back->shape, shape));
        ck_assert(memcmp(back->data, tensor->data, tensor_bytes(tensor)) == 0);
        tensor_release(back);
        buffer_clear(&out);
    }
    tensor_release(tensor);
}

START_TEST(every_dtype_and_rank_survives_both_encodings) {
    Random random = {8};
    check_round_trip(_i, &(Shape){2, {256, dtype_bits(_i) == 16 ? 256 : 3}}, &random);
    for (int round = 0; round < 45; round++) {
        Shape shape = {.rank = round % (MAX_RANK + 1)};
        for (int axis = 0; axis < shape.rank; axis++)
            shape.dims[axis] = random_below(&random, 8) ? 1 + random_below(&random, 3) : 0;
        check_round_trip(_i, &shape, &random);
    }
}
END_TEST

SUITE(tensors) {
    tcase_add_loop_test(tests, reads_and_can_be_sent_back, 0, COUNT_OF(READINGS));
    tcase_add_loop_test(tests, refuses_with_field_and_cause, 0, COUNT_OF(REFUSALS));
    tcase_add_test(tests, bare_numbers_keep_an_fp64_reading);
    tcase_add_loop_test(tests, every_dtype_and_rank_survives_both_encodings, DTYPE_NONE + 1,
                        DTYPE_COUNT);
}
