// What the program does and says when it starts, or cannot.
#include "tests/server/harness.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "server/transport/listener.h"

static const struct {
    const char *argument;
    int status;
    const char *output;
} EXITS[] = {
    {"--help", 0, "--max-body SIZE"},
    {"--version", 0, "gemmd " GEMMD_VERSION "\n"},
    {"--thread=2", 2, "the nearest is --threads"},
    {"--isa=abacus", 1, "abacus"},
};

START_TEST(it_exits_with_a_message) {
    server_spawn(ARGUMENTS(EXITS[_i].argument));
    ck_assert_int_eq(server_wait(), EXITS[_i].status);
    await_output(EXITS[_i].output);
}
END_TEST

START_TEST(a_port_in_use_says_what_to_change) {
    AddressText bound;
    Error error;
    int listener = listener_open(&(Address){"127.0.0.1", 0}, "--listen", &bound, &error);
    ck_assert_int_ge(listener, 0);
    server_spawn(ARGUMENTS("--listen", bound.text));
    ck_assert_int_eq(server_wait(), 1);
    await_output("another program uses that port; choose another HOST:PORT with --listen");
    close(listener);
}
END_TEST

START_TEST(variables_reach_it_and_only_events_are_logged) {
    setenv("GEMMD_LOG_FORMAT", "json", 1);
    server_start(NULL);
    ask("GET", "/healthz", NULL);
    server_stop();
    const char *const events[] = {"listening", "stopping", "stopped"};
    const char *line = server_output();
    for (size_t i = 0; i < COUNT_OF(events); i++) {
        size_t length = strcspn(line, "\n");
        json_t *entry = json_loadb(line, length, 0, NULL);
        ck_assert_pstr_eq(json_string_value(json_object_get(entry, "event")), events[i]);
        json_decref(entry);
        line += length + 1;
    }
    ck_assert_str_eq(line, "");
}
END_TEST

START_TEST(it_listens_on_ipv6) {
    server_start(ARGUMENTS("--listen", "[::1]:0"));
    expect_member(ask("GET", "/healthz", NULL), "status", "'ok'");
    server_stop();
}
END_TEST

static bool has_ipv6_loopback(void) {
    AddressText bound;
    Error error;
    int listener = listener_open(&(Address){"::1", 0}, "--listen", &bound, &error);
    return listener >= 0 && close(listener) == 0;
}

SUITE(startup) {
    tcase_add_loop_test(tests, it_exits_with_a_message, 0, COUNT_OF(EXITS));
    tcase_add_test(tests, a_port_in_use_says_what_to_change);
    tcase_add_test(tests, variables_reach_it_and_only_events_are_logged);
    if (has_ipv6_loopback())
        tcase_add_test(tests, it_listens_on_ipv6);
    else
        fputs("skipped: it_listens_on_ipv6, as this machine has no ::1\n", stderr);
}
