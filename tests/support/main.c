// Runs every registered suite. CK_RUN_SUITE=name picks one.
#include "tests/support/suite.h"

#include <stdbool.h>
#include <stdlib.h>

// Only there to end a test that hangs, on the slowest machine and under a sanitizer.
enum { TIMEOUT_SECONDS = 300 };

static SRunner *runner;

void suite_register(const char *name, void (*add_tests)(TCase *)) {
    Suite *suite = suite_create(name);
    TCase *tests = tcase_create(name);
    tcase_set_timeout(tests, TIMEOUT_SECONDS);
    add_tests(tests);
    suite_add_tcase(suite, tests);
    if (!runner)
        runner = srunner_create(NULL);
    srunner_add_suite(runner, suite);
}

int main(void) {
    srunner_run_all(runner, CK_ENV);
    bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
