// Fails the first allocation of a request, then the second, and so on until it has no more.
// Each try must end in the right answer or in a refusal for memory, and leave nothing behind.
#include "tests/server/harness.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/compression.h"
#include "proto/files/npy.h"
#include "tests/faults/plan.h"
#include "tests/support/directory.h"

typedef enum { BODY_TEXT, BODY_GZIP, BODY_BINARY, BODY_LARGE_NPY, BODY_SAFETENSORS } BodyKind;

typedef struct {
    const char *method, *path, *body;
    const char *answer; // a part of the right one
    const char *headers;
    BodyKind kind;
} Request;

// Most requests leave out the last two members.
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

#define MODEL "{'steps':[{'op':'matmul','b':{'ref':'w'}},{'op':'top_k','k':1}]}"
#define INFER "{'id':'i','inputs':[{'name':'input','datatype':'FP32','shape':[1,2],'data':[1,1]}]}"
#define PRODUCT "{'a':[[1,2]],'b':[[3],[4]],'c':[1]}"
#define STORE_W "PUT", "/v1/tensors/w", "[[1,2],[3,4]]", "'w'"
#define STORE_M "PUT", "/v1/models/m", MODEL, "'m'"
#define STORE_Q "PUT", "/v1/tensors/q?quantize=uint4&normalize=l2", "[[1,2],[3,4]]", "uint4"
#define STORE_LARGE "PUT", "/v1/tensors/large", NULL, "[300,1024]", .kind = BODY_LARGE_NPY
#define STORE_FILE                                                                                 \
    "PUT", "/v1/tensors/file?quantize=int4&block=1,2",                                             \
        "{'__metadata__':{'a key of more than sixteen bytes':'v'},"                                \
        "'k':{'dtype':'F32','shape':[1,2],'data_offsets':[0,8]}}",                                 \
        "file/k", .kind = BODY_SAFETENSORS

// `before` comes ahead of every try.
static const struct {
    Request request, before;
} CASES[] = {
    {{"POST", "/v1/matmul", PRODUCT, "[[12]]"}},
    {{"POST", "/v1/matmul", PRODUCT, "[[12]]", "Content-Encoding: gzip\r\n", BODY_GZIP}},
    {{"POST", "/v1/matmul", PRODUCT, "NUMPY", "Accept: application/x-npy\r\n"}},
    {{"POST", "/v1/matmul", "{'a':[[1,1]],'b':{'ref':'w'}}", "[[4,6]]"}, {STORE_W}},
    {{"POST", "/v1/cast", "{'x':[[127,1]],'to':{'dtype':'int8','scale':'auto'}}", "[[127,1]]"}},
    {{"POST", "/v1/cast", "{'x':{'dtype':'fp32','shape':[2],'offset':0},'to':'fp16'}",
      "'shape':[2]", .kind = BODY_BINARY}},
    {{"POST", "/v1/run", "{'x':[[1,1]],'model':'m','top_k':{'deny':[1]}}", "[[4]]"}},
    {{"POST", "/v1/run",
      "{'x':[[2,2]],'steps':[{'op':'softmax','as':'a name of more than 16 bytes'},"
      "{'op':'layer_norm'},{'op':'add','other':{'var':'input'}}]}",
      "[[2,2]]"}},
    {{STORE_W}},
    {{STORE_Q}},
    {{STORE_LARGE}},
    {{STORE_FILE}},
    {{"POST", "/v1/tensors/q/rows", "[5,6]", "'first_index':2"}, {STORE_Q}},
    {{"POST", "/v1/tensors/large/rows", NULL, "[600,1024]", .kind = BODY_LARGE_NPY}, {STORE_LARGE}},
    {{"GET", "/v1/tensors", NULL, "'w'"}},
    {{"GET", "/v1/tensors/w?encoding=json", NULL, "[[1,2],[3,4]]"}},
    {{"GET", "/v1/tensors/large", NULL, "AAA'}"}, {STORE_LARGE}},
    {{"DELETE", "/v1/tensors/q", NULL, "deleted"}, {STORE_Q}},
    {{STORE_M}},
    {{"GET", "/v1/models", NULL, "'m'"}},
    {{"GET", "/v1/models/m", NULL, "top_k"}},
    {{"DELETE", "/v1/models/m", NULL, "deleted"}, {STORE_M}},
    {{"POST", "/v2/models/m/infer", INFER, "[6]"}},
    {{"POST", "/v2/models/m/infer", INFER, "\x1F\x8B", "Accept-Encoding: gzip\r\n"}},
    {{"GET", "/v2/models/stats", NULL, "inference_count"}},
    {{"GET", "/v2/models/m/stats", NULL, "inference_count"}},
    {{"GET", "/v2/models/m/ready", NULL, "true"}},
    {{"GET", "/v2/models/m/config", NULL, "'m'"}},
    {{"GET", "/v2/models/m", NULL, "indices"}},
    {{"POST", "/v2/repository/index", "{'ready':true}", "READY"}},
    {{"POST", "/v2/repository/models/m/load",
      "{'parameters':{'file:1/w':'W1sxLDJdLFszLDRdXQ==','config':"
      "'{\\'steps\\':[{\\'op\\':\\'matmul\\',\\'b\\':{\\'ref\\':\\'w\\'}}]}'}}",
      "true"}},
    {{"POST", "/v2/repository/models/m/unload", NULL, "false"}},
    {{"GET", "/v2/health/live", NULL, "true"}},
    {{"GET", "/v2/health/ready", NULL, "true"}},
    {{"GET", "/v2", NULL, "gemmd"}},
    {{"GET", "/v1/info", NULL, "max_memory"}},
    {{"GET", "/healthz", NULL, "ok"}},
    {{"GET", "/readyz", NULL, "ready"}},
    {{"GET", "/metrics", NULL, "gemmd_build_info"}},
};

// The cases that also run with a data directory: from STORE_W to the second append.
enum { FIRST_ON_DISK = 8, END_ON_DISK = 14 };

static Plan *plan;
static const char *directory;

static void set_up(void) {
    char path[64];
    int file = memfd_create("plan", 0);
    ck_assert_int_eq(ftruncate(file, sizeof *plan), 0);
    plan = mmap(NULL, sizeof *plan, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    ck_assert_ptr_ne(plan, MAP_FAILED);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    setenv(PLAN_VARIABLE, path, 1);
    directory = make_directory();
}

static void tear_down(void) {
    remove_directory(directory);
}

static void append_quoted(Buffer *out, const char *text) {
    for (; text && *text; text++)
        buffer_append(out, *text == '\'' ? "\"" : text, 1);
}

static void write_body(const Request *request, Buffer *body) {
    Error error;
    if (request->kind == BODY_SAFETENSORS)
        buffer_append(body, &(uint64_t){strlen(request->body)}, sizeof(uint64_t));
    append_quoted(body, request->body);
    if (request->kind == BODY_SAFETENSORS || request->kind == BODY_BINARY)
        buffer_append(body, (float[]){1, 2}, 2 * sizeof(float));
    if (request->kind == BODY_GZIP)
        ck_assert(compression_deflate(body, CODING_GZIP, &error));
    if (request->kind == BODY_LARGE_NPY) {
        Tensor *zeros = tensor_create(DTYPE_FP32, &(Shape){2, {300, 1024}}, &error);
        memset(zeros->data, 0, tensor_bytes(zeros));
        npy_write(body, zeros);
        tensor_release(zeros);
    }
}

// NULL if the connection is closed without an answer.
static const Response *try(const Request *request) {
    Buffer body = {0}, message = {0};
    write_body(request, &body);
    buffer_printf(&message, "%s %s HTTP/1.1\r\nHost: test\r\nConnection: close\r\n%s",
                  request->method, request->path, request->headers ? request->headers : "");
    if (request->kind == BODY_BINARY)
        buffer_printf(&message, "Inference-Header-Content-Length: %zu\r\n", strlen(request->body));
    buffer_printf(&message, "Content-Length: %zu\r\n\r\n", body.size);
    buffer_append(&message, body.bytes, body.size);
    int client = client_connect();
    send(client, message.bytes, message.size, MSG_NOSIGNAL);
    buffer_clear(&body);
    buffer_clear(&message);
    const Response *response =
        recv(client, &(char){0}, 1, MSG_PEEK) == 1 ? client_receive(client) : NULL;
    ck_assert(client_is_closed(client));
    close(client);
    return response;
}

static void expect_right(const Request *request, const Response *response) {
    Buffer part = {0};
    append_quoted(&part, request->answer);
    ck_assert_msg(response, "%s got no answer: %.2000s", request->path, server_output());
    ck_assert_msg(response->status == 200 &&
                      memmem(response->body, response->size, part.bytes, part.size),
                  "%s gave %d %.400s", request->path, response->status, response->body);
    buffer_clear(&part);
}

static void perform(const Request *request) {
    if (request->method)
        expect_right(request, try(request));
}

static void expect_refusal(const Request *request, const Response *response, long number) {
    ck_assert_msg(response->status == 503 || response->status == 507,
                  "%s gave %d at allocation %ld: %.400s", request->path, response->status, number,
                  response->body);
    // The status stands alone if there was no memory for the message.
    ck_assert(!response->size || strstr(response->body, "memory"));
}

// With 32M an upload of a megabyte is written in several batches.
#define FLAGS "--threads", "1", "--device", "cpu", "--max-memory", "32M"

static void start(bool on_disk) {
    server_start(on_disk ? ARGUMENTS(FLAGS, "--data-dir", directory) : ARGUMENTS(FLAGS));
    if (on_disk)
        await_output("info ready");
    perform(&(Request){STORE_W});
    perform(&(Request){STORE_M});
}

// Some memory is let go on other threads, just after an answer.
static void await_level(double level) {
    for (int tries = 0; metric("gemmd_memory_bytes") > level; tries++) {
        ck_assert_msg(tries < 10000, "%.0f bytes are left", metric("gemmd_memory_bytes") - level);
        usleep(2000);
    }
}

static void empty_store(void) {
    static const char *const PATHS[] = {"/v1/models/m", "/v1/tensors/w", "/v1/tensors/q",
                                        "/v1/tensors/large", "/v1/tensors/file"};
    for (size_t i = 0; i < COUNT_OF(PATHS); i++)
        ask("DELETE", PATHS[i], NULL);
    ck_assert_double_eq(metric("gemmd_stored_tensors"), 0);
}

// With the store empty, and as much else in use as between any two requests.
static double resting_level(void) {
    empty_store();
    double level = metric("gemmd_memory_bytes");
    perform(&(Request){STORE_W});
    perform(&(Request){STORE_M});
    return level;
}

static void sweep(size_t index, bool on_disk) {
    const Request *request = &CASES[index].request, *before = &CASES[index].before;
    start(on_disk);
    double level = resting_level();
    size_t refusals = 0;
    for (long number = 1, left = 0; left <= 0; number++) {
        perform(before);
        plan->countdown = number;
        const Response *response = try(request);
        left = atomic_exchange(&plan->countdown, 0);
        if (left > 0 || (response && response->status == 200))
            expect_right(request, response);
        else if (response)
            expect_refusal(request, response, number);
        refusals += !response || response->status != 200;
        // What is refused must not have happened, or the client's next try would do it twice.
        if (response && response->status == 507 && before->method)
            perform(request);
        expect_member(ask("GET", "/v1/tensors/w?encoding=json", NULL), "data", "[[1,2],[3,4]]");
    }
    ck_assert_uint_gt(refusals, 0);
    empty_store();
    await_level(level);
    server_stop();
}

START_TEST(a_request_survives_each_failure) {
    sweep(_i, false);
}
END_TEST

START_TEST(a_change_on_disk_survives_each_failure) {
    sweep(_i, true);
}
END_TEST

static void make_data_directory(void) {
    start(true);
    perform(&(Request){STORE_Q});
    server_stop();
}

// The team is made at the start, so that libgomp can end the process only then.
static bool refused_to_start(void) {
    const char *output = server_output();
    return strstr(output, "not_started") || strstr(output, "libgomp: Out of memory");
}

// The last line may be what was lost.
static bool start_is_over(void) {
    if (refused_to_start())
        return true;
    const char *output = server_output();
    return strstr(output, "info ready") || strstr(output, "Sanitizer") ||
           (plan->countdown == 0 && strstr(output, "m.model.json"));
}

// It either refuses to start, or starts without the file that it could not load.
START_TEST(the_start_survives_each_failure) {
    make_data_directory();
    for (long number = 1, left = 0; left <= 0; number++) {
        plan->countdown = number;
        server_spawn(ARGUMENTS(FLAGS, "--data-dir", directory));
        while (!start_is_over())
            usleep(200);
        left = atomic_exchange(&plan->countdown, 0);
        if (!refused_to_start())
            server_signal(SIGTERM);
        int status = server_wait();
        const char *output = server_output();
        ck_assert_msg((status == 0 || (status == 1 && refused_to_start())) &&
                          !strstr(output, "Sanitizer") && !strstr(output, "runtime error"),
                      "status %d at allocation %ld: %.2000s", status, number, output);
    }
    server_start(ARGUMENTS(FLAGS, "--data-dir", directory));
    await_output("tensors=2 skipped=0");
    expect_member(ask("POST", "/v1/run", "{'x':[[1,1]],'model':'m'}"), "result.data", "[[6]]");
    server_stop();
}
END_TEST

SUITE(faults) {
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, a_request_survives_each_failure, 0, COUNT_OF(CASES));
    tcase_add_loop_test(tests, a_change_on_disk_survives_each_failure, FIRST_ON_DISK, END_ON_DISK);
    tcase_add_test(tests, the_start_survives_each_failure);
}
