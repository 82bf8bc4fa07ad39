// Tensor files: odd but valid ones, wrong ones, damaged ones, and our own.
#include "tests/proto/support.h"

#include <stdio.h>
#include <string.h>

#include "compute/base/checked.h"
#include "proto/files/archive.h"
#include "proto/files/npy.h"
#include "proto/files/sniff.h"
#include "tests/support/guard.h"

static const char DATA[] = {1, 0, 2, 0, 3, 0, 4, 0};

// The length of `header` in `width` bytes, the header, and all of DATA.
static Buffer frame(const char *magic, size_t magic_size, size_t width, const char *header) {
    Buffer file = {0};
    buffer_append(&file, magic, magic_size);
    buffer_append(&file, &(uint64_t){strlen(header)}, width);
    buffer_append_text(&file, header);
    buffer_append(&file, DATA, sizeof DATA);
    return file;
}

// A header with parentheses is that of a .npy file.
static Buffer file_with(const char *header) {
    return strchr(header, '(') ? frame(NPY_MAGIC "\1\0", 8, 2, header)
                               : frame("", 0, 8, json(header));
}

static Tensor *load_npy(const Source *file, Error *error) {
    Array array;
    return npy_read(file, &array, error) ? array_load(&array, file, error) : NULL;
}

static Tensor *load_first(const Source *file, Error *error) {
    Archive archive;
    Tensor *tensor = archive_read(file, &archive, error) && archive.item_count
                         ? archive_load(archive.items, file, error)
                         : NULL;
    archive_clear(&archive);
    return tensor;
}

// Reads from a copy that ends at a guard page.
static Tensor *load(const char *bytes, size_t size, Error *error) {
    Source file = {.bytes = memcpy(guard_alloc(size, GUARD_END), bytes, size), .size = size};
    FileFormat format;
    Tensor *tensor = NULL;
    if (sniff_format(file.bytes, size, &format, error))
        tensor = (format == FILE_NPY ? load_npy : load_first)(&file, error);
    guard_free((void *)file.bytes);
    return tensor;
}

#define SQUARE(data) "{'dtype':'int16','shape':[2,2],'data':" data "}"
#define ENTRY(name, dtype, shape, offsets)                                                         \
    "'" name "':{'dtype':'" dtype "','shape':" shape ",'data_offsets':" offsets "}"
#define WHOLE ENTRY("w", "I16", "[2,2]", "[0,8]")
#define NOTED(notes)                                                                               \
    "{" ENTRY("q", "U8", "[2]", "[0,2]") "," ENTRY(                                                \
        "s", "I16", "[1]", "[6,8]") ",'__metadata__':{'gemmd.version':'1'," notes "}}"

static const struct {
    const char *header, *expected;
} READINGS[] = {
    {"{\"shape\":(2L,2L,),u'fortran_order':True,\r\n'descr':\"=i2\"}", SQUARE("[[1,3],[2,4]]")},
    {"{'descr': '>i2', 'fortran_order': False, 'shape': (2, 2), } \n",
     SQUARE("[[256,512],[768,1024]]")},
    {" {'__metadata__':null," WHOLE "}   ", SQUARE("[[1,2],[3,4]]")},
    {"{" ENTRY("z", "F64", "[0]", "[3,3]") "," WHOLE "}", SQUARE("[[1,2],[3,4]]")},
    {NOTED(
         "'gemmd.dtype:q':'int4','gemmd.shape:q':'[3]','gemmd.scale:q':'s','gemmd.block:q':'[4]'"),
     "{'dtype':'int4','shape':[3],'data':[1,0,0],"
     "'scale':{'dtype':'int16','shape':[1],'data':[4]},'block':[4]}"},
};

START_TEST(reads_whole_files_and_refuses_every_truncation) {
    Buffer file = file_with(READINGS[_i].header);
    Error error;
    Tensor *tensor = load(file.bytes, file.size, &error);
    assert_tensor(tensor, READINGS[_i].expected);
    tensor_release(tensor);
    for (size_t size = 0; size < file.size; size++) {
        ck_assert_ptr_null(load(file.bytes, size, &error));
        ck_assert_int_eq(error.code, ERROR_INVALID_DATA);
        ck_assert_msg(size <= 8 || strstr(error.message, "truncated"), "%s", error.message);
    }
    buffer_clear(&file);
}

START_TEST(survives_mutation) {
    static const char PIECES[] = "0123456789-,:'\"[](){} qs";
    Random random = {_i};
    for (int round = 0; round < 3000; round++) {
        Buffer file = file_with(READINGS[_i].header);
        for (size_t edits = 1 + random_below(&random, 3); edits > 0; edits--) {
            uint64_t bits = random_bits(&random);
            file.bytes[random_below(&random, file.size)] =
                (char)(bits % 4 ? PIECES[bits / 4 % sizeof PIECES] : (char)(bits >> 8));
        }
        Error error = {0};
        Tensor *tensor = load(file.bytes, file.size, &error);
        ck_assert(tensor ? tensor_bytes(tensor) <= file.size : error.code != ERROR_NONE);
        tensor_release(tensor);
        buffer_clear(&file);
    }
}

static const Refusal REFUSALS[] = {
    {"{'descr':'<i2','shape':(4,)}", ERROR_INVALID_DATA, "", "fortran_order"},
    {"{'descr':'<f16','shape':()}", ERROR_INVALID_DATA, "", "<f16"},
    {"{'descr':'<i2','fortran_order':False,'shape':(18446744073709551620,)}", ERROR_INVALID_DATA,
     "", "no memory"},
    {"{" WHOLE "," WHOLE "}", ERROR_INVALID_DATA, "", "duplicate"},
    {"{" WHOLE "," ENTRY("x", "U8", "[1]", "[7,8]") "}", ERROR_INVALID_DATA, "x", "overlaps \"w\""},
    {"{" ENTRY("x", "U8", "[8]", "[1,9]") "}", ERROR_INVALID_DATA, "", "truncated"},
    {"{" ENTRY("x", "U8", "[7]", "[0,7]") "}", ERROR_INVALID_DATA, "", "appended"},
    {"{" ENTRY("x", "U8", "[8]", "[8,0]") "}", ERROR_INVALID_DATA, "x", "8 bytes apart"},
    {"{" ENTRY("x", "U8", "[4294967296,4294967296]", "[8,8]") "}", ERROR_INVALID_DATA, "x",
     "shape"},
    {"{" ENTRY("x", "C64", "[1]", "[0,8]") "}", ERROR_INVALID_DATA, "x", "C64"},
    {"{'__metadata__':{'a':1}}", ERROR_INVALID_DATA, "__metadata__", "string"},
    {"{'__metadata__':{'gemmd.version':'2'}," WHOLE "}", ERROR_INVALID_DATA, "", "newer"},
    {NOTED("'gemmd.scale:q':'gone'"), ERROR_INVALID_DATA, "q", "gemmd.scale:q"},
    {NOTED("'gemmd.scale:q':'q'"), ERROR_INVALID_DATA, "q", "plain tensor"},
    {NOTED("'gemmd.dtype:q':'int4','gemmd.shape:q':'[5]'"), ERROR_INVALID_DATA, "q", "fits"},
    {NOTED("'gemmd.scale:q':'s','gemmd.block:q':'[0]'"), ERROR_INVALID_VALUE, "q.block",
     "at least"},
};

START_TEST(explains_a_bad_header) {
    Buffer file = file_with(REFUSALS[_i].body);
    Error error;
    ck_assert_ptr_null(load(file.bytes, file.size, &error));
    assert_refusal(&error, &REFUSALS[_i]);
    buffer_clear(&file);
}

START_TEST(caps_the_header) {
    Buffer file = {0};
    buffer_append(&file, &(uint64_t){MAX_SAFETENSORS_HEADER + 1}, 8);
    buffer_pad(&file, ' ', MAX_SAFETENSORS_HEADER + 9);
    Error error;
    ck_assert_ptr_null(load(file.bytes, file.size, &error));
    ck_assert_int_eq(error.code, ERROR_TOO_LARGE);
    buffer_clear(&file);
}

#define START(literal) literal, sizeof(literal) - 1

static const struct {
    const char *bytes;
    size_t size;
    const char *phrase; // NULL if it is to be taken
    FileFormat format;
} STARTS[] = {
    {START("\xEF\xBB\xBF\r\n {"), .format = FILE_JSON},
    {START("-1"), .format = FILE_JSON},
    {START("{\"ref\":\"cnumpy\"}"), .format = FILE_JSON},
    {START("NaN"), .format = FILE_JSON},
    {START("\x80\2\0\0\0\0\0\0{"), .format = FILE_SAFETENSORS},
    {START("{\0\0\0\0\0\0\0{"), .format = FILE_SAFETENSORS},
    {START("\x1f\x8b\0\0\0\0\0\0{"), .format = FILE_SAFETENSORS},
    {START(""), .phrase = "empty"},
    {START("PK\3\4\0\0model/data.pkl"), .phrase = "torch.load"},
    {START("\x80\2\x8a\x0a\x6c\xfc\x9c\x46\xf9 j"), .phrase = "torch.load"},
    {START("version https://git-lfs.github.com/spec/v1\n"), .phrase = "git lfs pull"},
    {START("\x89HDF\r\n\x1a\n"), .phrase = "HDF5"},
    {START("GGUF\3\0\0\0"), .phrase = "GGUF"},
    {START("\x08\x07\x12\x07pytorch"), .phrase = "ONNX"},
    {START("\n<!DOCTYPE html>"), .phrase = "HTML"},
    {START("\xff\xfe[\0"), .phrase = "UTF-16"},
    {START("\0[\0]"), .phrase = "UTF-16"},
    {START("------abc\r\nContent-Disposition: form-data"), .phrase = "multipart"},
    {START("Entry not found"), .phrase = "\"Entry not found\""},
    {START("333?\0\0\x80?"), .phrase = "raw values"},
};

START_TEST(tells_files_apart) {
    FileFormat format;
    Error error;
    if (sniff_format(STARTS[_i].bytes, STARTS[_i].size, &format, &error))
        ck_assert(!STARTS[_i].phrase && format == STARTS[_i].format);
    else
        ck_assert_msg(STARTS[_i].phrase && strstr(error.message, STARTS[_i].phrase), "%s",
                      error.message);
}

static void count_up(void *count) {
    ++*(int *)count;
}

static void count_down(void *count) {
    --*(int *)count;
}

static const struct {
    Array array;
    unsigned needs;
} NEEDS[] = {
    {{DTYPE_INT16, {2, {1, 3}}, 2, .column_major = true}, 0},
    {{DTYPE_INT8, {1, {3}}, 1, .big_endian = true}, 0},
    {{DTYPE_INT16, {1, {3}}, .offset = 1}, NEEDS_ALIGNING},
    {{DTYPE_INT16, {2, {2, 2}}, 0, true, true}, NEEDS_SWAPPING | NEEDS_TRANSPOSING},
    {{DTYPE_UINT2, {1, {1}}, .offset = 6}, NEEDS_MASKING},
};

START_TEST(borrows_only_what_needs_nothing) {
    _Alignas(8) char bytes[sizeof DATA];
    int borrowers = 0;
    Source source = {memcpy(bytes, DATA, sizeof DATA), sizeof DATA, count_up, count_down,
                     &borrowers};
    const Array *array = &NEEDS[_i].array;
    ck_assert_uint_eq(array_needs(array, &source), NEEDS[_i].needs);
    Tensor *tensor = array_load(array, &source, &(Error){0});
    ck_assert_int_eq(tensor->data == bytes + array->offset, !NEEDS[_i].needs);
    ck_assert_int_eq(borrowers, !NEEDS[_i].needs);
    tensor_release(tensor);
    ck_assert_int_eq(borrowers, 0);
}

static void assert_item(const Item *item, const Source *file, const NamedTensor *expected) {
    ck_assert_str_eq(item->name, expected->name);
    for (Part part = PART_DATA; part < PART_COUNT; part++)
        ck_assert(!item->parts[part].dtype || !array_needs(&item->parts[part], file));
    Error error;
    Tensor *tensor = archive_load(item, file, &error);
    Buffer text = {0};
    ck_assert(reply_write_tensor(&text, expected->tensor, ENCODING_JSON, SIZE_MAX, &error));
    text.bytes[text.size - 1] = '\0'; // for its newline
    assert_tensor(tensor, text.bytes);
    buffer_clear(&text);
    tensor_release(tensor);
}

// The second tensor has the name that the first one's scale would get.
START_TEST(an_archive_keeps_any_tensor) {
    char text[256];
    snprintf(text, sizeof text,
             "{'dtype':'%s','data':[[1,0,1]],'block':[1,2],'scale':[[2,3]],'zero_point':[[0,1]]}",
             dtype_name(_i));
    Error error;
    Tensor *quantised = parse_tensor(text, &error), *plain = parse_tensor("[true]", &error);
    NamedTensor tensors[] = {{"w", quantised}, {"w.scale", plain}};
    Note notes[] = {{"gemmd.block:w.scale", "[9]"}, {"author", "\"é\"\n"}};
    ArchivePlan plan;
    ck_assert(archive_plan(tensors, COUNT_OF(tensors), notes, COUNT_OF(notes), &plan, &error));
    ck_assert_uint_eq(plan.header.size % 64, 0);
    for (size_t i = 0; i < plan.tensor_count; i++)
        buffer_append(&plan.header, plan.tensors[i]->data, tensor_bytes(plan.tensors[i]));
    Source file = {.bytes = plan.header.bytes, .size = plan.header.size};
    ck_assert_uint_eq(file.size, plan.file_size);

    Archive archive;
    ck_assert_msg(archive_read(&file, &archive, &error), "%s", error.message);
    ck_assert_uint_eq(archive.item_count, COUNT_OF(tensors));
    for (size_t i = 0; i < COUNT_OF(tensors); i++)
        assert_item(&archive.items[i], &file, &tensors[i]);
    ck_assert_uint_eq(archive.file.note_count, 1);
    ck_assert_str_eq(archive.file.notes->value, notes[1].value);
    archive_clear(&archive);
    archive_plan_clear(&plan);
    tensor_release(quantised);
    tensor_release(plain);
}

SUITE(files) {
    tcase_add_loop_test(tests, reads_whole_files_and_refuses_every_truncation, 0,
                        COUNT_OF(READINGS));
    tcase_add_loop_test(tests, survives_mutation, 0, COUNT_OF(READINGS));
    tcase_add_loop_test(tests, explains_a_bad_header, 0, COUNT_OF(REFUSALS));
    tcase_add_test(tests, caps_the_header);
    tcase_add_loop_test(tests, tells_files_apart, 0, COUNT_OF(STARTS));
    tcase_add_loop_test(tests, borrows_only_what_needs_nothing, 0, COUNT_OF(NEEDS));
    tcase_add_loop_test(tests, an_archive_keeps_any_tensor, DTYPE_NONE + 1, DTYPE_COUNT);
}
