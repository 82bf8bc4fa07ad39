// Input at a limit is read, and input one past it is refused in words that name the limit.
#include "tests/proto/support.h"

#include <stdio.h>
#include <string.h>

#include "compute/base/checked.h"
#include "proto/files/archive.h"
#include "proto/files/npy.h"
#include "proto/json/document.h"

#include "compute/run/measure.h"

enum { MAX_RESULT = 1000 };

static bool parse(Buffer *text, Error *error) {
    Document document;
    bool done = document_parse(&document, text->bytes, text->size, error);
    document_clear(&document);
    return done;
}

static bool admit_body(Body body, Error *error) {
    JobRequest request = {0};
    bool done = request_read_job(JOB_RUN, body, &TEST_CATALOG, &request, error) &&
                steps_lower(&request.steps, &request.job, error) &&
                job_measure(&request.job, MAX_RESULT, error);
    request_clear(&request);
    return done;
}

static bool admit(Buffer *text, Error *error) {
    return admit_body((Body){.bytes = text->bytes, .size = text->size}, error);
}

// The tail lends nothing, so each tensor in it is a copy.
static bool admit_with_tail(Buffer *text, Error *error) {
    static const char TAIL[1 << 20];
    return admit_body((Body){text->bytes, text->size, {.bytes = TAIL, .size = sizeof TAIL}}, error);
}

static bool read_npy(Buffer *header, Error *error) {
    Buffer file = {0};
    buffer_append(&file, NPY_MAGIC "\1", sizeof NPY_MAGIC + 1);
    buffer_append(&file, &(uint16_t){header->size}, sizeof(uint16_t));
    buffer_append(&file, header->bytes, header->size);
    bool done = npy_read(&(Source){.bytes = file.bytes, .size = file.size}, &(Array){0}, error);
    buffer_clear(&file);
    return done;
}

static bool read_archive(Buffer *header, Error *error) {
    Buffer file = {0};
    buffer_append(&file, &(uint64_t){header->size}, sizeof(uint64_t));
    buffer_append(&file, header->bytes, header->size);
    Archive archive;
    bool done = archive_read(&(Source){.bytes = file.bytes, .size = file.size}, &archive, error);
    archive_clear(&archive);
    buffer_clear(&file);
    return done;
}

#define EMPTY "'dtype':'U8','data_offsets':[0,0],'shape':[0"

// The input is `head`, `count` times `piece`, `middle`, as many times `closing`, and `tail`. A '#'
// in the piece stands for its number.
static const struct {
    bool (*read)(Buffer *, Error *);
    size_t count;
    const char *head, *piece, *middle, *closing, *tail;
    ErrorCode code;
    const char *phrase;
} LIMITS[] = {
    {parse, 32, "", "[", "1", "]", "", ERROR_INVALID_JSON, "more than 32 deep"},
    {parse, 32, "", "{'a':", "1", "}", "", ERROR_INVALID_JSON, "more than 32 deep"},
    {parse, 30, "[{'a':", "[", "", "]", "}]", ERROR_INVALID_JSON, "more than 32 deep"},
    {parse, 131072 - 8, "{'a':'", "x", "", "", "'}", ERROR_TOO_LARGE, "more than 131072 bytes"},
    {parse, (131072 - 4) / 3, "[", "{}, ", "", "", "{}]", ERROR_TOO_LARGE, "131072 bytes"},
    {admit, 8, "{'steps':[],'x':", "[", "1", "]", "}", ERROR_INVALID_DATA, "the most is 8"},
    {admit, 7, "{'steps':[],'x':{'data':[1],'shape':[1", ",1", "", "", "]}}", ERROR_INVALID_VALUE,
     "the most is 8"},
    {admit, 255, "{'x':1,'steps':[", "{'op':'relu'},", "", "", "{'op':'relu'}]}",
     ERROR_INVALID_VALUE, "at most 256 steps"},
    {admit, 63, "{'x':1,'steps':[{'op':'relu','as':'", "n", "", "", "'}]}", ERROR_INVALID_VALUE,
     "1 to 63 bytes"},
    {admit, MAX_RESULT - 1, "{'steps':[],'to':'int8','x':[", "1,", "", "", "1]}", ERROR_TOO_LARGE,
     "limit of 1000 (--max-result)"},
    {admit, 12, "{'x':1,'steps':[],'timeout_ms':1", "0", "", "", "}", ERROR_INVALID_VALUE,
     "to 1000000000000"},
    {admit, 16, "{'steps':[],'x':{'data':[],'shape':[0,1", "0", "", "", "]}}", ERROR_INVALID_VALUE,
     "more than any memory"},
    {admit_with_tail, 17, "{'x':1,'steps':[",
     "{'op':'add','other':{'dtype':'int8','shape':[1048576],'offset':0}},", "", "",
     "{'op':'top_k','k':1}]}", ERROR_TOO_LARGE, "16 times"},
    {read_npy, 8, "{'descr':'<f4','fortran_order':False,'shape':(", "0,", "", "", ")}",
     ERROR_INVALID_DATA, "more than 8 dimensions"},
    {read_archive, 7, "{'w':{" EMPTY, ",1", "", "", "]}}", ERROR_INVALID_DATA,
     "more than 8 dimensions"},
    {read_archive, 4194304 - 2, "{}", " ", "", "", "", ERROR_TOO_LARGE,
     "4194305 bytes, and the most is 4194304"},
    {read_archive, 30000, "{", "'#':{" EMPTY "]},", "", "", "'__metadata__':{}}", ERROR_TOO_LARGE,
     "30001 tensors, and the most is 30000"},
    {read_archive, 300000 - 9, "{'w':{" EMPTY "],'more':[", "[ ],", "", "", "'\\',]}']}}",
     ERROR_TOO_LARGE, "300001 JSON values, and the most is 300000"},
    {read_archive, 1024 - 3, "{'__metadata__':{'gemmd.version':'1','gemmd.block:w':'[1", " ", "",
     "", "]'},'w':{" EMPTY "]}}", ERROR_INVALID_DATA, "must be a list of sizes"},
};

static void repeat(Buffer *text, const char *pattern, size_t count) {
    const char *piece = json(pattern);
    size_t before = strcspn(piece, "#");
    for (size_t i = 0; i < count; i++) {
        buffer_append(text, piece, before);
        if (piece[before])
            buffer_printf(text, "%zu%s", i, piece + before + 1);
    }
}

START_TEST(the_edge_passes_and_one_more_is_refused) {
    for (size_t excess = 0; excess <= 1; excess++) {
        Buffer text = {0};
        repeat(&text, LIMITS[_i].head, 1);
        repeat(&text, LIMITS[_i].piece, LIMITS[_i].count + excess);
        repeat(&text, LIMITS[_i].middle, 1);
        repeat(&text, LIMITS[_i].closing, LIMITS[_i].count + excess);
        repeat(&text, LIMITS[_i].tail, 1);
        Error error = {0};
        bool done = LIMITS[_i].read(&text, &error);
        ck_assert_msg(excess ? !done && error.code == LIMITS[_i].code &&
                                   strstr(error.message, LIMITS[_i].phrase)
                             : done,
                      "%zu past the edge gave %s: %s", excess, error_code_name(error.code),
                      error.message);
        buffer_clear(&text);
    }
}
END_TEST

START_TEST(a_file_with_too_many_tensors_is_never_written) {
    enum { COUNT = MAX_SAFETENSORS_ENTRIES + 1 };
    static Entry entries[COUNT];
    static char names[COUNT][12];
    for (int i = 0; i < COUNT; i++) {
        snprintf(names[i], sizeof names[i], "%d", i);
        entries[i] = (Entry){names[i], .array = {.dtype = DTYPE_UINT8}};
    }
    Buffer out = {0};
    Error error;
    ck_assert(safetensors_write_header(&out, entries, COUNT - 1, NULL, 0, &error));
    ck_assert(!safetensors_write_header(&out, entries, COUNT, NULL, 0, &error));
    assert_refusal(&error, &(Refusal){"", ERROR_TOO_LARGE, "", "the most is 30000"});
    buffer_clear(&out);
}
END_TEST

SUITE(limits) {
    tcase_add_loop_test(tests, the_edge_passes_and_one_more_is_refused, 0, COUNT_OF(LIMITS));
    tcase_add_test(tests, a_file_with_too_many_tensors_is_never_written);
}
