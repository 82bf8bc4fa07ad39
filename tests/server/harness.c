// The server is a child process whose output goes to a file in memory. Waits have no limit of
// their own: Check's timeout ends a test that hangs.
#include "tests/server/harness.h"

#include <libgen.h>
#include <limits.h>
#include <netdb.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAUSE_US = 2000, MAX_ARGUMENTS = 32 };

static struct {
    pid_t pid;
    int output;
    char host[64], port[8];
} server;

static Response latest;

void server_spawn(const char *const *arguments) {
    char self[PATH_MAX] = "", program[PATH_MAX + 8];
    ck_assert_int_gt(readlink("/proc/self/exe", self, sizeof self - 1), 0);
    snprintf(program, sizeof program, "%s/gemmd", dirname(self));
    const char *command[MAX_ARGUMENTS] = {program, "--listen", "127.0.0.1:0"};
    for (size_t i = 0; arguments && arguments[i]; i++)
        command[3 + i] = arguments[i];

    // Opened again for appending, so that the writes of two threads cannot land on one offset.
    server.output = memfd_create("gemmd-output", 0);
    snprintf(self, sizeof self, "/proc/self/fd/%d", server.output);
    server.pid = fork();
    ck_assert_int_ge(server.pid, 0);
    if (server.pid > 0)
        return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (freopen(self, "a", stdout) && freopen(self, "a", stderr))
        execv(program, (char *const *)command);
    _exit(127);
}

const char *server_output(void) {
    static char text[1 << 16];
    ssize_t size = pread(server.output, text, sizeof text - 1, 0);
    text[size > 0 ? size : 0] = '\0';
    return text;
}

void await_output(const char *text) {
    for (bool ended = false; !strstr(server_output(), text); usleep(PAUSE_US)) {
        ck_assert_msg(!ended, "gemmd ended without \"%s\": %.2000s", text, server_output());
        siginfo_t info = {0};
        waitid(P_PID, (id_t)server.pid, &info, WEXITED | WNOHANG | WNOWAIT);
        ended = info.si_pid != 0;
    }
}

void server_start(const char *const *arguments) {
    server_spawn(arguments);
    await_output("threads");
    const char *address = strstr(server_output(), "address");
    ck_assert_ptr_nonnull(address);
    address += strcspn(address, "[0123456789");
    const char *format = *address == '[' ? "[%63[^]]]:%7[0-9]" : "%63[^:]:%7[0-9]";
    ck_assert_int_eq(sscanf(address, format, server.host, server.port), 2);
}

pid_t server_pid(void) {
    return server.pid;
}

void server_signal(int number) {
    ck_assert_int_eq(kill(server.pid, number), 0);
}

int server_wait(void) {
    int status;
    ck_assert_int_eq(waitpid(server.pid, &status, 0), server.pid);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

void server_stop(void) {
    server_signal(SIGTERM);
    int status = server_wait();
    ck_assert_msg(status == 0 && !strstr(server_output(), "runtime error"),
                  "gemmd ended with %d: %.3000s", status, server_output());
}

int client_connect(void) {
    struct addrinfo *place, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST};
    ck_assert_int_eq(getaddrinfo(server.host, server.port, &hints, &place), 0);
    int client = socket(place->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert_msg(client >= 0 && connect(client, place->ai_addr, place->ai_addrlen) == 0,
                  "cannot connect: %.3000s", server_output());
    freeaddrinfo(place);
    return client;
}

void client_write(int client, const char *text) {
    size_t size = strlen(text);
    ck_assert_int_eq(send(client, text, size, MSG_NOSIGNAL), (ssize_t)size);
}

static char *with_double_quotes(const char *text) {
    char *copy = strdup(text);
    ck_assert_ptr_nonnull(copy);
    for (char *quote = strchr(copy, '\''); quote; quote = strchr(quote, '\''))
        *quote = '"';
    return copy;
}

void client_send(int client, const char *method, const char *path, const char *headers,
                 const char *body) {
    char *json = with_double_quotes(body ? body : ""), *request;
    ck_assert_int_gt(asprintf(&request,
                              "%s %s HTTP/1.1\r\nHost: test\r\n%sContent-Length: %zu\r\n\r\n%s",
                              method, path, headers, strlen(json), json),
                     0);
    client_write(client, request);
    free(request);
    free(json);
}

int client_post(const char *path, const char *body) {
    int client = client_connect();
    client_send(client, "POST", path, "", body);
    return client;
}

int client_begin_upload(size_t size) {
    char head[128];
    snprintf(head, sizeof head,
             "POST /v1/matmul HTTP/1.1\r\nHost: test\r\nExpect: 100-continue\r\n"
             "Content-Length: %zu\r\n\r\n",
             size);
    int client = client_connect();
    client_write(client, head);
    ck_assert_int_eq(client_receive(client)->status, 100);
    return client;
}

const char *header_of(const Response *response, const char *name) {
    static char value[1024];
    snprintf(value, sizeof value, "\r\n%s: ", name);
    const char *line = strcasestr(response->head, value);
    const char *text = line ? line + strlen(value) : "";
    snprintf(value, sizeof value, "%.*s", (int)strcspn(text, "\r"), text);
    return value;
}

const Response *client_receive_head(int client) {
    free(latest.body);
    json_decref(latest.json);
    latest = (Response){0};
    for (size_t size = 0; size < 4 || strcmp(latest.head + size - 4, "\r\n\r\n") != 0; size++)
        if (size == sizeof latest.head - 1 || recv(client, latest.head + size, 1, 0) != 1)
            ck_abort_msg("no response: %.3000s", server_output());
    latest.status = (int)strtol(latest.head + strlen("HTTP/1.1"), NULL, 10);
    return &latest;
}

const Response *client_receive(int client) {
    client_receive_head(client);
    latest.size = strtoul(header_of(&latest, "Content-Length"), NULL, 10);
    latest.body = calloc(latest.size + 1, 1);
    if (latest.size > 0)
        ck_assert_int_eq(recv(client, latest.body, latest.size, MSG_WAITALL), (ssize_t)latest.size);
    latest.json = json_loadb(latest.body, latest.size, JSON_DECODE_INT_AS_REAL, NULL);
    return &latest;
}

const Response *client_finish(int client) {
    const Response *response = client_receive(client);
    close(client);
    return response;
}

bool client_is_closed(int client) {
    char byte;
    return recv(client, &byte, 1, 0) <= 0;
}

const Response *ask_with(const char *method, const char *path, const char *headers,
                         const char *body) {
    int client = client_connect();
    client_send(client, method, path, headers, body);
    return client_finish(client);
}

const Response *ask(const char *method, const char *path, const char *body) {
    return ask_with(method, path, "", body);
}

void expect_done(const char *method, const char *path, const char *body) {
    const Response *response = ask(method, path, body);
    ck_assert_msg(response->status == 200, "%s %s gave %.300s", method, path, response->body);
}

void expect_service(int client) {
    client_send(client, "POST", "/v1/matmul", "", TINY_JOB);
    expect_member(client_receive(client), "result.data", "6");
}

json_t *member_of(const Response *response, const char *path) {
    char copy[128], *rest = copy;
    snprintf(copy, sizeof copy, "%s", path);
    json_t *value = response->json;
    while (rest)
        value = json_object_get(value, strsep(&rest, "."));
    ck_assert_msg(value, "no %s in %.1000s", path, response->body);
    return value;
}

void expect_member(const Response *response, const char *path, const char *expected) {
    char *text = with_double_quotes(expected);
    json_t *value = json_loads(text, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL);
    ck_assert_msg(response->status == 200 && json_equal(member_of(response, path), value),
                  "expected %s at %s, got %d %.1000s", text, path, response->status,
                  response->body);
    json_decref(value);
    free(text);
}

void expect_error(const Response *response, int status, const char *code) {
    ck_assert_msg(response->status == status, "expected %d, got %d %.1000s", status,
                  response->status, response->body);
    ck_assert_str_eq(json_string_value(member_of(response, "code")), code);
    ck_assert_uint_gt(json_string_length(member_of(response, "error")), 0);
    ck_assert_str_eq(header_of(response, "Content-Type"), "application/json");
    ck_assert_str_eq(header_of(response, "Retry-After"), status == 503 ? "1" : "");
}

double metric_of(const Response *scrape, const char *series) {
    char start[256];
    snprintf(start, sizeof start, "\n%s ", series);
    const char *line = strstr(scrape->body, start);
    return line ? strtod(line + strlen(start), NULL) : -1;
}

double metric(const char *series) {
    return metric_of(ask("GET", "/metrics", NULL), series);
}

void await_metric(const char *series, double value) {
    while (metric(series) != value)
        usleep(PAUSE_US);
}

char *zeros_fp16(size_t rows, size_t columns) {
    size_t digits = ceil_div(rows * columns * 16, 6);
    char *text = malloc(digits + 128);
    ck_assert_ptr_nonnull(text);
    char *data = text + sprintf(text, "{'dtype':'fp16','shape':[%zu,%zu],'data':'", rows, columns);
    memset(data, 'A', digits);
    memcpy(data + digits, "'}", sizeof "'}");
    return text;
}
