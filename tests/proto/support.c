// Bodies against guard pages, a small catalog, and assertions on JSON text.
#include "tests/proto/support.h"

#include <string.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"
#include "tests/support/guard.h"

enum { TEXT_SIZE = 4096 };

static void swap_quotes(char *text, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (text[i] == '\'')
            text[i] = '"';
}

const char *json(const char *text) {
    static char copy[TEXT_SIZE];
    size_t size = strlen(text) + 1;
    ck_assert_uint_le(size, sizeof copy);
    swap_quotes(memmove(copy, text, size), size);
    return copy;
}

Body json_body(const char *text) {
    const char *bytes = json(text);
    return (Body){.bytes = bytes, .size = strlen(bytes)};
}

static Body guarded(const char *text, size_t size) {
    char *bytes = guard_alloc(size, GUARD_END);
    swap_quotes(memcpy(bytes, text, size), size);
    return (Body){.bytes = bytes, .size = size};
}

static Tensor *find_tensor(void *context, const char *name) {
    (void)context;
    Error error;
    if (strcmp(name, "w") == 0)
        return parse_tensor("{'dtype':'fp16','data':[[1,2],[3,4]]}", &error);
    if (strcmp(name, "q") == 0)
        return parse_tensor("{'dtype':'int8','data':[1,2],'scale':0.5}", &error);
    return NULL;
}

const Catalog TEST_CATALOG = {.find_tensor = find_tensor};

Tensor *parse_tensor(const char *text, Error *error) {
    Body body = guarded(text, strlen(text));
    Tensor *tensor = request_read_tensor(body, &TEST_CATALOG, error);
    guard_free((void *)body.bytes);
    return tensor;
}

bool parse_job(JobKind kind, const char *text, JobRequest *request, Error *error) {
    Body body = guarded(text, strlen(text));
    *request = (JobRequest){0};
    bool done = request_read_job(kind, body, &TEST_CATALOG, request, error);
    guard_free((void *)body.bytes);
    return done;
}

void assert_written(Buffer *out, const char *expected) {
    buffer_append(out, "", 1);
    ck_assert_str_eq(out->bytes, json(expected));
    buffer_clear(out);
}

void assert_tensor(const Tensor *tensor, const char *expected) {
    Buffer out = {0};
    Error error;
    ck_assert_ptr_nonnull(tensor);
    ck_assert(reply_write_tensor(&out, tensor, ENCODING_JSON, SIZE_MAX, &error));
    ck_assert(out.bytes[--out.size] == '\n');
    assert_written(&out, expected);
}

void assert_refusal(const Error *error, const Refusal *expected) {
    ck_assert_msg(error->code == expected->code && strcmp(error->field, expected->field) == 0 &&
                      strstr(error->message, expected->phrase),
                  "%.200s gave %s in \"%s\": %s", expected->body, error_code_name(error->code),
                  error->field, error->message);
}

Body mutate(const char *seed, Random *random) {
    static const char *const PIECES[] = {
        "[",           "]",        "{",
        "}",           ",",        ":",
        "'",           "\\",       " ",
        "\n",          "-",        "0",
        "7",           ".",        "e",
        "+",           "=",        "",
        "[]",          "{}",       "[1]",
        ",2",          "null",     "true",
        "'data'",      "'data':",  "\\n",
        "\\u0041",     "\\ud83d",  "\\ude00",
        "\\u0000",     "\xC3\xA9", "\xED\xA0\x80",
        "99999999999",
    };
    char text[TEXT_SIZE];
    size_t size = strlen(seed);
    memcpy(text, seed, size + 1);
    for (size_t edits = 1 + random_below(random, 2); edits > 0; edits--) {
        char byte = (char)random_bits(random);
        const char *piece = PIECES[random_below(random, COUNT_OF(PIECES))];
        size_t added = strlen(piece);
        if (random_below(random, 8) == 0) {
            piece = &byte;
            added = 1;
        }
        size_t at = random_below(random, size + 1);
        size_t removed = random_below(random, 32) ? random_below(random, 3) : size;
        removed = size_min(removed, size - at);
        memmove(text + at + added, text + at + removed, size - at - removed);
        for (size_t i = 0; i < added; i++)
            text[at + i] = piece[i];
        size += added - removed;
    }
    return guarded(text, size);
}

void assert_clean_outcome(Body body, bool done, const Error *error) {
    if (done != (error->code == ERROR_NONE) || error->code == ERROR_OUT_OF_MEMORY || budget_used())
        ck_abort_msg("%.*s: %s", (int)body.size, body.bytes, error->message);
    guard_free((void *)body.bytes);
}
