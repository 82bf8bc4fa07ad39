// Flags and variables.
#include "tests/support/suite.h"

#include "compute/base/checked.h"
#include "server/config.h"

#define LIST(...) ((char *[]){__VA_ARGS__, NULL})

static Config config;
static Error error;

START_TEST(defaults_hold) {
    ck_assert(config_read(&config, LIST(NULL), LIST("GEMMD_THREADS=", "GEMMD_PORT=x"), &error));
    ck_assert_str_eq(config.listen.host, "127.0.0.1");
    ck_assert_uint_eq(config.listen.port, 8000);
    ck_assert_uint_eq(config.threads, 0);
    ck_assert_ptr_null(config.isa);
    ck_assert_uint_eq(config.batch_delay_us, 0);
    ck_assert_uint_eq(config.max_batch_rows, 256);
    ck_assert_uint_eq(config.max_body, 256 << 20);
    ck_assert_uint_eq(config.max_result, 1 << 30);
    ck_assert_uint_eq(config.max_queue, 1024);
    ck_assert(!config.access_log);
}
END_TEST

START_TEST(flags_beat_variables) {
    ck_assert(config_read(
        &config, LIST("--threads", "3", "--listen=[::1]:0", "--device", "CPU"),
        LIST("GEMMD_THREADS=many", "GEMMD_MAX_QUEUE=7", "GEMMD_ACCESS_LOG=on", "GEMMD_VERSION=1.2"),
        &error));
    ck_assert_uint_eq(config.threads, 3);
    ck_assert_uint_eq(config.max_queue, 7);
    ck_assert_str_eq(config.listen.host, "::1");
    ck_assert_int_eq(config.device, DEVICE_CPU);
    ck_assert(config.access_log && !config.version);
}
END_TEST

static const struct {
    char *text;
    size_t bytes; // 0: refused
} SIZES[] = {
    {"17", 17},
    {"17B", 17},
    {"2k", 2048},
    {"3MB", 3 << 20},
    {"3Mi", 3 << 20},
    {"5GiB", (size_t)5 << 30},
    {"1T", (size_t)1 << 40},
    {"0", 0},
    {"-1", 0},
    {"1.5G", 0},
    {"M", 0},
    {"1X", 0},
    {"", 0},
    {"99999999999T", 0},
    {"99999999999999999999999", 0},
};

START_TEST(sizes_have_units) {
    bool read = config_read(&config, LIST("--max-body", SIZES[_i].text), LIST(NULL), &error);
    ck_assert_uint_eq(read ? config.max_body : 0, SIZES[_i].bytes);
}
END_TEST

static const struct {
    char *argument, *variable;
    const char *message;
} MISTAKES[] = {
    {"--max-bdy=1", NULL, "the nearest is --max-body"},
    {"--threads", NULL, "--threads needs a value"},
    {"--threads=0", NULL, "from 1 to 1024"},
    {"--listen=8000", NULL, "must be HOST:PORT"},
    {"--listen=::1:8000", NULL, "must be HOST:PORT"},
    {"--listen=localhost:65536", NULL, "must be HOST:PORT"},
    {"--tls-cert=a.pem", NULL, "--tls-cert and --tls-key go together"},
    {NULL, "GEMMD_TLS_KEY=a.pem", "--tls-cert and --tls-key go together"},
    {"--allow-origin=a.example", NULL, "must be origins"},
    {"--allow-origin=https://a.example,*", NULL, "must be origins"},
    {"--allow-origin=https://a.example/page", NULL, "must be origins"},
    {"--device=tpu", NULL, "auto, cpu, cuda or opencl"},
    {NULL, "GEMMD_LOG_FORMAT=xml", "GEMMD_LOG_FORMAT is \"xml\""},
    {NULL, "GEMMD_ACCESS_LOG=maybe", "true or false"},
};

START_TEST(mistakes_are_explained) {
    ck_assert(
        !config_read(&config, LIST(MISTAKES[_i].argument), LIST(MISTAKES[_i].variable), &error));
    ck_assert_msg(strstr(error.message, MISTAKES[_i].message), "%s", error.message);
}
END_TEST

SUITE(config) {
    tcase_add_test(tests, defaults_hold);
    tcase_add_test(tests, flags_beat_variables);
    tcase_add_loop_test(tests, sizes_have_units, 0, COUNT_OF(SIZES));
    tcase_add_loop_test(tests, mistakes_are_explained, 0, COUNT_OF(MISTAKES));
}
