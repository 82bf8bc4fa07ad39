// Lets each test file declare its suite, so that no list of suites has to be kept.
#pragma once

#include <check.h>

// Check's own, which would shadow the one in compute/base/error.h. Include this header first.
#undef fail

void suite_register(const char *name, void (*add_tests)(TCase *));

// SUITE(base64) { tcase_add_test(tests, ...); }
#define SUITE(name)                                                                                \
    static void add_##name##_tests(TCase *tests);                                                  \
    __attribute__((constructor)) static void register_##name(void) {                               \
        suite_register(#name, add_##name##_tests);                                                 \
    }                                                                                              \
    static void add_##name##_tests(TCase *tests)
