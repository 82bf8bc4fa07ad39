// gemmd's entry point.
#include <stdlib.h>
#include <unistd.h>

#include "server/health.h"
#include "server/models/build.h"
#include "server/service.h"

enum { EXIT_USAGE = 2, HEALTH_TIMEOUT_MS = 3000 };

static bool verify(const Config *config, const Log *log) {
    static const atomic_bool NEVER_STOP;
    Error error;
    Store *store = store_create(&(StoreOptions){config->data_dir, .read_only = true, log,
                                                build_model, &NEVER_STOP, config->max_result},
                                &error);
    if (!store)
        LOG(log, LOG_ERROR, "not_verified", {"error", .text = error.message});
    bool whole = store && store_verify(store);
    store_destroy(store);
    return collections_verify(config, log) && whole;
}

int main(int count, char **arguments) {
    Config config;
    Error error;
    if (!config_read(&config, arguments + (count > 0), environ, &error)) {
        fprintf(stderr, "gemmd: %s\nRun gemmd --help for all settings.\n", error.message);
        return EXIT_USAGE;
    }
    if (config.help) {
        config_print_help(stdout);
        return EXIT_SUCCESS;
    }
    if (config.version) {
        puts("gemmd " GEMMD_VERSION);
        return EXIT_SUCCESS;
    }
    if (config.health_check) {
        bool ready = health_check(&config.listen, HEALTH_TIMEOUT_MS, &error);
        puts(ready ? "ready" : error.message);
        return ready ? EXIT_SUCCESS : EXIT_FAILURE;
    }
    Log log = {stderr, config.log_format};
    config_warn_of_strays(environ, &log);
    if (config.verify)
        return verify(&config, &log) ? EXIT_SUCCESS : EXIT_FAILURE;
    if (service_run(&config, &log, &error))
        return EXIT_SUCCESS;
    LOG(&log, LOG_ERROR, "not_started", {"error", .text = error.message});
    return EXIT_FAILURE;
}
