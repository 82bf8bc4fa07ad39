// The health check, against the real server and against sockets that answer badly.
#include "tests/server/harness.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "server/health.h"
#include "server/transport/listener.h"

enum { PATIENT_MS = 60000 };

static uint16_t port_of(const char *text) {
    const char *host = "127.0.0.1:";
    return (uint16_t)strtoul(strstr(text, host) + strlen(host), NULL, 10);
}

static int listen_on_loopback(Address *address, AddressText *bound) {
    Error error;
    *address = (Address){"127.0.0.1", 0};
    int listener = listener_open(address, "--listen", bound, &error);
    ck_assert_int_ge(listener, 0);
    address->port = port_of(bound->text);
    return listener;
}

static void expect_not_ready(const Address *address, int timeout_ms, const char *cause) {
    Error error;
    ck_assert(!health_check(address, timeout_ms, &error));
    ck_assert_msg(strstr(error.message, cause), "%s", error.message);
}

static const Address LOOPBACKS[] = {
    {"127.0.0.1", 0}, {"localhost", 0}, {"0.0.0.0", 0}, {"::", 0}, {"0::0", 0}};

START_TEST(a_running_server_is_ready) {
    server_start(NULL);
    Address address = LOOPBACKS[_i];
    address.port = port_of(server_output());
    Error error;
    ck_assert_msg(health_check(&address, PATIENT_MS, &error), "%s", error.message);
    server_stop();
}
END_TEST

START_TEST(silence_is_not_ready) {
    Address address;
    AddressText bound;
    int listener = listen_on_loopback(&address, &bound);
    expect_not_ready(&address, 20, "in time");
    close(listener);
}
END_TEST

START_TEST(port_0_cannot_be_asked) {
    expect_not_ready(&LOOPBACKS[0], PATIENT_MS, "name the port");
}
END_TEST

static const struct {
    const char *answer;
    int status;
    const char *output;
} ANSWERS[] = {
    {"HTTP/1.1 200 OK\r\n\r\n", 0, "ready\n"},
    {"HTTP/1.1 503 Service Unavailable\r\n\r\n", 1, "did not answer 200"},
    {"HTTP/1.1 2", 1, "did not answer 200"},
    {"220 some other service\r\n", 1, "did not answer in HTTP"},
    {"", 1, "did not answer in HTTP"},
};

START_TEST(the_exit_status_follows_the_answer) {
    Address address;
    AddressText bound;
    int listener = listen_on_loopback(&address, &bound);
    server_spawn(ARGUMENTS("--health-check", "--listen", bound.text));
    ck_assert_int_eq(poll(&(struct pollfd){listener, POLLIN, 0}, 1, PATIENT_MS), 1);
    int client = accept(listener, NULL, NULL);
    ck_assert_int_ge(client, 0);
    client_write(client, ANSWERS[_i].answer);
    shutdown(client, SHUT_WR);
    if (strstr(ANSWERS[_i].output, "in HTTP")) { // it tries TLS too
        ck_assert_int_eq(poll(&(struct pollfd){listener, POLLIN, 0}, 1, PATIENT_MS), 1);
        close(accept(listener, NULL, NULL));
    }
    ck_assert_int_eq(server_wait(), ANSWERS[_i].status);
    await_output(ANSWERS[_i].output);
    close(client);
    close(listener);
}
END_TEST

SUITE(health) {
    tcase_add_loop_test(tests, a_running_server_is_ready, 0, COUNT_OF(LOOPBACKS));
    tcase_add_test(tests, silence_is_not_ready);
    tcase_add_test(tests, port_0_cannot_be_asked);
    tcase_add_loop_test(tests, the_exit_status_follows_the_answer, 0, COUNT_OF(ANSWERS));
}
