// Runs the real gemmd on a free loopback port and talks to it over sockets.
// Whatever goes wrong in here fails the test. One server runs at a time.
#pragma once

#include "tests/support/suite.h"

#include <jansson.h>
#include <stdbool.h>
#include <sys/types.h>

#include "compute/base/checked.h"

#define ARGUMENTS(...) ((const char *[]){__VA_ARGS__, NULL})

// 17 bytes, and its result is 6.
#define TINY_JOB "{\"a\":[2],\"b\":[3]}"

// `arguments` may be NULL. server_start waits until it listens.
void server_spawn(const char *const *arguments);
void server_start(const char *const *arguments);

pid_t server_pid(void);
void server_signal(int number);

// Its exit status.
int server_wait(void);

// Sends SIGTERM and expects exit status 0, which under a sanitizer means no leaks.
void server_stop(void);

// All it wrote to standard output and error so far. Valid until the next call.
const char *server_output(void);
void await_output(const char *text);

// A response lasts until the next is received.
typedef struct {
    int status;
    char head[4096];
    char *body;
    size_t size;
    json_t *json; // NULL if the body is not JSON
} Response;

int client_connect(void);

// Sends the text as it is.
void client_write(int client, const char *text);

// `headers` are whole lines. In the body, which may be NULL, ' stands for ".
void client_send(int client, const char *method, const char *path, const char *headers,
                 const char *body);

// Sends a request on a new connection, which it returns.
int client_post(const char *path, const char *body);

// Announces a product of `size` bytes on a new connection, which it returns once the server has
// asked for the body.
int client_begin_upload(size_t size);

const Response *client_receive(int client);
const Response *client_receive_head(int client);

// Receives, then closes.
const Response *client_finish(int client);

bool client_is_closed(int client);

// One request on a connection of its own.
const Response *ask(const char *method, const char *path, const char *body);
const Response *ask_with(const char *method, const char *path, const char *headers,
                         const char *body);

// Asks, and expects status 200.
void expect_done(const char *method, const char *path, const char *body);

// Expects the connection to serve a job.
void expect_service(int client);

// Empty if absent. Valid until the next call.
const char *header_of(const Response *response, const char *name);

// Follows a path such as "batch.rows".
json_t *member_of(const Response *response, const char *path);

// Expects status 200, and the JSON `expected` (with ' for ") at the path.
void expect_member(const Response *response, const char *path, const char *expected);
void expect_error(const Response *response, int status, const char *code);

// The value of one series, spelled with its labels; -1 if it is absent.
double metric(const char *series);
double metric_of(const Response *scrape, const char *series);
void await_metric(const char *series, double value);

// A JSON tensor of zeros, as base64. The caller frees it.
char *zeros_fp16(size_t rows, size_t columns);
