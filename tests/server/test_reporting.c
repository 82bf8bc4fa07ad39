// The text of the log and of the metrics.
#include "tests/support/suite.h"

#include <regex.h>
#include <stdlib.h>

#include "server/observe/log.h"
#include "server/observe/metrics.h"

static void expect_match(const char *text, const char *pattern) {
    regex_t regex;
    ck_assert_int_eq(regcomp(&regex, pattern, REG_EXTENDED | REG_NOSUB), 0);
    ck_assert_msg(regexec(&regex, text, 0, NULL, 0) == 0, "%.999s is not %s", text, pattern);
    regfree(&regex);
}

#define TIME "[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:]{8}\\.[0-9]{3}Z"

static const char *const LINES[] = {
    [LOG_TEXT] = "^" TIME " warning seen plain=/a/b tricky=\"x=1 \\\\\"\\\\u000a\" size=1.5\n$",
    [LOG_JSON] = "^\\{\"time\":\"" TIME "\",\"level\":\"warning\",\"event\":\"seen\","
                 "\"plain\":\"/a/b\",\"tricky\":\"x=1 \\\\\"\\\\u000a\",\"size\":1.5}\n$",
};

START_TEST(a_log_line_keeps_text_as_text) {
    char line[512] = "";
    Log log = {fmemopen(line, sizeof line, "w"), (LogFormat)_i};
    LOG(&log, LOG_WARNING, "seen", {"plain", .text = "/a/b"}, {"tricky", .text = "x=1 \"\n"},
        {"size", .number = 1.5});
    fclose(log.stream);
    expect_match(line, LINES[_i]);
}
END_TEST

static Buffer scrape(void) {
    static const Usage NO_USAGE;
    static Metrics metrics;
    metrics = (Metrics){0};
    metrics_count_request(&metrics, "/a", 200, ERROR_NONE, 0.001, &NO_USAGE);
    metrics_count_request(&metrics, "/b", 200, ERROR_NONE, 1, &NO_USAGE);
    metrics_count_request(&metrics, "/a", 503, ERROR_QUEUE_FULL, 100, &NO_USAGE);
    metrics_count_request(&metrics, "/a", 200, ERROR_NONE, 0.002, &NO_USAGE);
    metrics_count_job(&metrics, &(Cost){.operations = 4e15, .weights_dtype = DTYPE_INT8}, 1, 2);
    metrics_count_batch(&metrics, 3, &NO_USAGE, SUBJECT_MODEL);
    Buffer text = {0};
    metrics_write(&metrics, &(Readings){.engine = &(EngineInfo){.isa = "plain"}}, &text);
    buffer_append(&text, "", 1);
    return text;
}

static const char *const SAMPLES[] = {
    "gemmd_requests_total{route=\"/a\",status=\"200\"} 2\n",
    "gemmd_requests_total{route=\"/a\",status=\"503\"} 1\n",
    "gemmd_request_duration_seconds_bucket{route=\"/a\",le=\"0.001\"} 1\n",
    "gemmd_request_duration_seconds_bucket{route=\"/a\",le=\"60\"} 2\n",
    "gemmd_request_duration_seconds_bucket{route=\"/a\",le=\"+Inf\"} 3\n",
    "gemmd_request_duration_seconds_sum{route=\"/a\"} 100.003\n",
    "gemmd_refusals_total{reason=\"queue_full\"} 1\n",
    "gemmd_operations_total{dtype=\"int8\"} 4000000000000000\n",
    "gemmd_queue_duration_seconds_sum 1\n",
    "gemmd_compute_duration_seconds_sum 2\n",
    "gemmd_batch_rows_bucket{le=\"2\"} 0\ngemmd_batch_rows_bucket{le=\"4\"} 1\n",
    NULL,
};

START_TEST(metrics_add_up) {
    Buffer text = scrape();
    for (const char *const *sample = SAMPLES; *sample; sample++)
        ck_assert_msg(strstr(text.bytes, *sample), "no %s", *sample);
    buffer_clear(&text);
}
END_TEST

START_TEST(every_sample_follows_its_help_and_type) {
    Buffer text = scrape();
    char family[128] = "none", pattern[512], *rest = text.bytes;
    for (char *line = strsep(&rest, "\n"); rest; line = strsep(&rest, "\n")) {
        if (sscanf(line, "# HELP %127s", family) == 1) {
            line = strsep(&rest, "\n");
            snprintf(pattern, sizeof pattern, "^# TYPE %s (counter|gauge|histogram)$", family);
        } else {
            snprintf(pattern, sizeof pattern,
                     "^%s(_bucket|_sum|_count)?(\\{([a-z]+=\"[^\"]+\",?)+})? [0-9.e+-]+$", family);
        }
        expect_match(line, pattern);
    }
    ck_assert_str_eq(family, "process_max_fds");
    buffer_clear(&text);
}
END_TEST

SUITE(reporting) {
    tcase_add_loop_test(tests, a_log_line_keeps_text_as_text, LOG_TEXT, LOG_JSON + 1);
    tcase_add_test(tests, metrics_add_up);
    tcase_add_test(tests, every_sample_follows_its_help_and_type);
}
