// Who is served: keys, origins and --read-only.
#include "tests/server/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "server/routes/routes.h"
#include "server/transport/guard.h"

#define BYTES(text) text, sizeof(text) - 1

static Error error;

// The path of a file that the server inherits, and that goes with the test.
static const char *file_of(const char *bytes, size_t size) {
    static char path[32];
    int file = memfd_create("keys", 0);
    ck_assert_int_eq(write(file, bytes, size), (ssize_t)size);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    return path;
}

static const Response *ask_route(const Route *route, const char *headers) {
    char path[128];
    const char *tail = strchr(route->pattern, '}');
    snprintf(path, sizeof path, "%.*s%s%s", (int)strcspn(route->pattern, "{"), route->pattern,
             tail ? "w" : "", tail ? tail + 1 : "");
    return ask_with(route->method, path, headers, "{}");
}

static const struct {
    const char *bytes;
    size_t size;
    const char *refusal;
} KEY_FILES[] = {
    {BYTES("k3y"), NULL},
    {BYTES("k3y\n"), NULL},
    {BYTES("\xEF\xBB\xBFk3y\r\n"), NULL},
    {BYTES("\r\n \tk3y \t\r\n\r\n"), NULL},
    {BYTES("#old\nother\nk3y\n"), NULL},
    {BYTES("\xFF\xFEk\0003\0y\0\r\0\n\0"), NULL},
    {BYTES("\xFE\xFF\0k\0003\0y"), NULL},
    {BYTES(""), "it is empty"},
    {BYTES("\xEF\xBB\xBF"), "it is empty"},
    {BYTES(" \r\n# none yet\n"), "it holds no key"},
    {BYTES("other\nBearer k3y\n"), "line 2 "},
    {BYTES("k3y ci\n"), NULL},
    {BYTES("k3y\tci  Admin # until May\r\nk3y\n"), NULL},
    {BYTES("k3y # of the old cluster\n"), NULL},
    {BYTES("k3y run\n"), "a role where the name belongs"},
    {BYTES("other ci k3y\n"), "not admin, run or metrics"},
    {BYTES("k3y the ci run\n"), "more than three words"},
    {BYTES("k3y a run\nk3y b\n"), "line 2 of --api-key-file gives an earlier key another role"},
    {BYTES("k3y\0more"), "it is binary"},
};

static bool passes(const Keys *keys, HeaderName header, const char *value) {
    RequestHeaders headers = {0};
    headers.values[header] = value;
    Holder holder;
    return keys_check(keys, &headers, &holder, &error) && holder.role == ROLE_ADMIN;
}

START_TEST(key_files_are_read_as_people_save_them) {
    static Keys keys;
    bool read = keys_read(&keys, file_of(KEY_FILES[_i].bytes, KEY_FILES[_i].size), &error);
    const char *refusal = KEY_FILES[_i].refusal;
    ck_assert_msg(refusal ? !read && strstr(error.message, refusal) : read, "%s", error.message);
    ck_assert_ptr_null(strstr(error.message, "k3y"));
    if (refusal)
        return;
    ck_assert(passes(&keys, HEADER_AUTHORIZATION, "Bearer k3y") &&
              passes(&keys, HEADER_AUTHORIZATION, "bearer  k3y "));
    ck_assert(passes(&keys, HEADER_API_KEY, "k3y") && !passes(&keys, HEADER_API_KEY, ""));
    const char *const wrong[] = {NULL,        "",           "k3y",        "Bearer",
                                 "Bearer ",   "Bearer k3",  "Bearer K3Y", "Bearer k3yy",
                                 "Basic k3y", "Bearer #old"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        ck_assert_msg(!passes(&keys, HEADER_AUTHORIZATION, wrong[i]), "%s passed", wrong[i]);
}
END_TEST

static const char *const UNREADABLE[][2] = {
    {"/no/such/file", "No such file"}, {"/", "Is a directory"}, {"/dev/zero", "larger than"}};

START_TEST(an_unreadable_key_file_stops_the_start) {
    server_spawn(ARGUMENTS("--api-key-file", UNREADABLE[_i][0]));
    ck_assert_int_eq(server_wait(), 1);
    await_output("as --api-key-file: ");
    await_output(UNREADABLE[_i][1]);
}
END_TEST

static void start_with_keys(const char *upload_timeout_ms) {
    server_start(ARGUMENTS("--api-key-file", file_of(BYTES("secret-one\nsecret-two\n")),
                           "--access-log", "--upload-timeout-ms", upload_timeout_ms));
}

START_TEST(all_but_probes_need_a_key) {
    start_with_keys("60000");
    const char *const probes[] = {"/healthz", "/readyz", "/v2/health/live", "/v2/health/ready"};
    for (size_t i = 0; i < COUNT_OF(probes); i++)
        expect_done("GET", probes[i], NULL);
    for (const Route *route = ROUTES; route->method; route++) {
        ck_assert(route->needs != NEEDS_NOTHING ||
                  (!route->intake && strcmp(route->method, "GET") == 0));
        const Response *refusal = ask_route(route, "Authorization: Bearer secret-3\r\n");
        // Each dialect has the code in a place of its own.
        ck_assert(route->needs == NEEDS_NOTHING ||
                  (refusal->status == 401 && strstr(refusal->body, "\"code\":\"unauthorized\"")));
        ck_assert_int_ne(ask_route(route, "Authorization: Bearer secret-one\r\n")->status, 401);
    }
    expect_error(ask("GET", "/metrics", NULL), 401, "unauthorized");
    const Response *response = ask("GET", "/nowhere", NULL);
    expect_error(response, 401, "unauthorized");
    ck_assert_str_eq(header_of(response, "WWW-Authenticate"), "Bearer realm=\"gemmd\"");
    expect_member(ask_with("POST", "/v1/matmul", "authorization: Bearer secret-two\r\n", TINY_JOB),
                  "result.data", "6");
    server_stop();
    ck_assert_ptr_null(strstr(server_output(), "secret"));
}
END_TEST

#define UPLOAD "PUT /v1/models/m HTTP/1.1\r\nHost: test\r\nContent-Length: 99999999\r\n"

static double memory_bytes(void) {
    const Response *scrape =
        ask_with("GET", "/metrics", "Authorization: Bearer secret-one\r\n", "");
    double bytes = metric_of(scrape, "gemmd_memory_bytes");
    ck_assert_double_ge(bytes, 0);
    return bytes;
}

START_TEST(no_body_is_kept_without_a_key) {
    start_with_keys("60000");
    double at_rest = memory_bytes();
    int client = client_connect();
    char *much = zeros_fp16(2048, 2048); // more than the socket buffers hold
    client_write(client, UPLOAD "\r\n");
    client_write(client, much);
    free(much);
    ck_assert_double_lt(memory_bytes(), at_rest + (1 << 20));
    close(client);

    client = client_connect();
    client_write(client, UPLOAD "Expect: 100-continue\r\n\r\n");
    expect_error(client_finish(client), 401, "unauthorized");
    server_stop();
}
END_TEST

START_TEST(a_stalled_upload_without_a_key_is_challenged) {
    start_with_keys("50");
    int client = client_connect();
    client_write(client, UPLOAD "\r\n{");
    const Response *response = client_finish(client);
    expect_error(response, 401, "unauthorized");
    ck_assert_str_ne(header_of(response, "WWW-Authenticate"), "");
    server_stop();
}
END_TEST

// So a new route that is neither a job nor a listing has to be marked as a change.
START_TEST(read_only_refuses_every_change) {
    server_start(ARGUMENTS("--read-only"));
    for (const Route *route = ROUTES; route->method; route++) {
        if (route->handle == serve_collections)
            ck_assert_int_eq(ask_route(route, "")->status == 403, route->needs == NEEDS_ADMIN);
        else if (strcmp(route->method, "GET") == 0 || route->intake == &COMPRESSIBLE ||
                 route->handle == kserve_post_index)
            ck_assert_int_ne(ask_route(route, "")->status, 403);
        else
            expect_error(ask_route(route, ""), 403, "read_only");
    }
    expect_member(ask("POST", "/v1/matmul", TINY_JOB), "result.data", "6");
    server_stop();
}
END_TEST

#define HOST [HEADER_HOST]
#define ORIGIN [HEADER_ORIGIN]
#define SITE [HEADER_FETCH_SITE]
#define BROWSER [HEADER_ACCEPT_LANGUAGE] = "en", [HEADER_CONNECTION] = "keep-alive"
#define PROXY [HEADER_ACCEPT_LANGUAGE] = "en", [HEADER_FORWARDED_FOR] = "192.0.2.1"

typedef enum { SERVED, REFUSED, REFUSED_IF_LOCAL } Verdict;

static const struct {
    Verdict verdict;
    const char *values[HEADER_COUNT];
} VISITS[] = {
    {SERVED, {NULL}},
    {SERVED, {HOST = "any.example"}},
    {SERVED, {BROWSER, HOST = "127.0.0.1:8000"}},
    {SERVED, {BROWSER, HOST = "localhost:8000", ORIGIN = "http://LOCALHOST:8000"}},
    {SERVED, {BROWSER, HOST = "app.localhost", ORIGIN = "http://app.localhost"}},
    {SERVED, {BROWSER, HOST = "[::1]:80", ORIGIN = "http://[::1]"}},
    {SERVED, {HOST = "a.example:443", ORIGIN = "https://a.example"}},
    {SERVED, {HOST = "127.0.0.1:8000", ORIGIN = "https://a.example", SITE = "same-origin"}},
    {SERVED,
     {HOST = "127.0.0.1", ORIGIN = "http://a.example", [HEADER_FORWARDED_HOST] = "a.example, b"}},
    {SERVED, {BROWSER, HOST = "a.example", SITE = "none"}},
    {SERVED, {PROXY, HOST = "a.example", ORIGIN = "http://a.example"}},
    {SERVED, {HOST = "127.0.0.1", ORIGIN = "https://friend.example", SITE = "cross-site"}},
    {SERVED, {BROWSER, HOST = "alias.example:8000", ORIGIN = "http://alias.example:8000"}},
    {REFUSED, {HOST = "localhost:8000", ORIGIN = "null"}},
    {REFUSED, {HOST = "localhost:8000", ORIGIN = ""}},
    {REFUSED, {HOST = "", ORIGIN = "http://"}},
    {REFUSED, {ORIGIN = "http://localhost"}},
    {REFUSED, {HOST = "localhost:8000", ORIGIN = "http://localhost:3000"}},
    {REFUSED, {HOST = "localhost:8000", ORIGIN = "http://localhost"}},
    {REFUSED, {HOST = "localhost:443", ORIGIN = "http://localhost"}},
    {REFUSED, {HOST = "localhost", ORIGIN = "http://localhost.other.example"}},
    {REFUSED, {HOST = "a.example", ORIGIN = "http://a.example", SITE = "cross-site"}},
    {REFUSED, {HOST = "127.0.0.1", ORIGIN = "http://friend.example"}},
    {REFUSED, {HOST = "127.0.0.1", ORIGIN = "https://friend.example.other.example"}},
    {REFUSED_IF_LOCAL, {HOST = "other.example:8000", ORIGIN = "http://other.example:8000"}},
    {REFUSED_IF_LOCAL, {BROWSER, HOST = "other.example:8000"}},
    {REFUSED_IF_LOCAL, {BROWSER, HOST = "127.0.0.1.other.example"}},
    {REFUSED_IF_LOCAL, {BROWSER, HOST = "other.example", [HEADER_FORWARDED_FOR] = "192.0.2.1"}},
};

START_TEST(only_own_and_allowed_origins_pass) {
    RequestHeaders headers = {0};
    memcpy(headers.values, VISITS[_i].values, sizeof headers.values);
    OriginPolicy policy = {"https://friend.example:443/, http://alias.example:8000", false};
    ck_assert_int_eq(origin_check(&policy, &headers, &error), VISITS[_i].verdict != REFUSED);
    policy.local_only = true;
    ck_assert_int_eq(origin_check(&policy, &headers, &error), VISITS[_i].verdict == SERVED);
}
END_TEST

START_TEST(a_foreign_page_changes_nothing) {
    server_start(ARGUMENTS("--allow-origin", "https://friend.example"));
    const Response *response =
        ask_with("PUT", "/v1/tensors/w", "Origin: https://a.example\r\n", "[1]");
    expect_error(response, 403, "foreign_origin");
    ck_assert_str_eq(header_of(response, "X-Content-Type-Options"), "nosniff");
    expect_error(ask("GET", "/v1/tensors/w", NULL), 404, "not_found");
    expect_error(ask_with("GET", "/v1/tensors", "Accept-Language: en\r\n", ""), 403,
                 "foreign_origin");
    ck_assert_str_eq(header_of(ask("GET", "/v1/tensors", NULL), "X-Content-Type-Options"),
                     "nosniff");
    expect_member(ask_with("POST", "/v1/matmul", "Origin: https://friend.example\r\n", TINY_JOB),
                  "result.data", "6");
    server_stop();
}
END_TEST

static const struct {
    const char *address;
    bool has_key, warns;
} ADDRESSES[] = {
    {"127.0.0.1:80", false, false},
    {"[::1]:80", false, false},
    {"[::ffff:127.0.0.2]:80", false, false},
    {"0.0.0.0:80", false, true},
    {"[::]:80", false, true},
    {"192.0.2.127:80", false, true},
    {"0.0.0.0:80", true, false},
};

START_TEST(listening_beyond_loopback_without_a_key_warns) {
    static Guard guard;
    Config config = {.api_key_file = ADDRESSES[_i].has_key ? file_of(BYTES("k3y")) : NULL};
    ck_assert(guard_init(&guard, &config, &error));
    char line[512] = "";
    Log log = {fmemopen(line, sizeof line, "w"), LOG_TEXT};
    guard_add_address(&guard, ADDRESSES[_i].address, true, &log);
    fclose(log.stream);
    ck_assert_int_eq(strstr(line, " warning no_key ") != NULL, ADDRESSES[_i].warns);
}
END_TEST

SUITE(guard) {
    tcase_add_loop_test(tests, key_files_are_read_as_people_save_them, 0, COUNT_OF(KEY_FILES));
    tcase_add_loop_test(tests, an_unreadable_key_file_stops_the_start, 0, COUNT_OF(UNREADABLE));
    tcase_add_test(tests, all_but_probes_need_a_key);
    tcase_add_test(tests, no_body_is_kept_without_a_key);
    tcase_add_test(tests, a_stalled_upload_without_a_key_is_challenged);
    tcase_add_test(tests, read_only_refuses_every_change);
    tcase_add_loop_test(tests, only_own_and_allowed_origins_pass, 0, COUNT_OF(VISITS));
    tcase_add_test(tests, a_foreign_page_changes_nothing);
    tcase_add_loop_test(tests, listening_beyond_loopback_without_a_key_warns, 0,
                        COUNT_OF(ADDRESSES));
}
