// Builds the service's parts, runs the loops and takes them down again.
#include "server/service.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "compute/base/checked.h"
#include "compute/base/clock.h"
#include "compute/base/memory.h"
#include "proto/json/loader.h"
#include "server/cgroup.h"
#include "server/models/build.h"
#include "server/models/named.h"
#include "server/routes/routes.h"

static const int STOP_SIGNALS[STOP_SIGNAL_COUNT] = {SIGTERM, SIGINT};

static void on_signal(uv_signal_t *handle, int number) {
    Service *service = handle->data;
    if (!service->stopping) {
        service->stopping = true;
        front_drain(&service->io.front);
        LOG(service->log, LOG_INFO, "stopping",
            {"jobs", .number = (double)service->admission.open});
        // A download cannot be cut short, and there is nothing yet to finish.
        if (service->is_fetching)
            _exit(EXIT_SUCCESS);
        warmer_stop(&service->warmer);
    } else if (number == SIGINT) {
        // Not for SIGTERM, which supervisors may well send twice.
        LOG(service->log, LOG_WARNING, "aborted",
            {"jobs", .number = (double)service->admission.open});
        _exit(128 + SIGINT);
    }
}

// The rest is for connections, the program, stacks, page tables and sockets.
enum { DEFAULT_MEMORY_PERCENT = 80, LEAST_FREE_MEMORY = 1 << 20 };

// After the engines have taken their scratch memory, so that jobs are measured against the rest.
static bool limit_memory(const Config *config, Error *error) {
    size_t limit = config->max_memory;
    if (!limit)
        limit = usable_memory("") / 100 * DEFAULT_MEMORY_PERCENT;
    budget_set_limit(limit);
    return budget_has_room(LEAST_FREE_MEMORY, USE_STORAGE) ||
           fail(error, ERROR_INVALID_VALUE, "--max-memory",
                "a limit of %zu bytes leaves no room for jobs, as the compute threads take %zu; "
                "raise --max-memory, or lower --threads",
                limit, budget_used());
}

// A CPU is quickest while a batch stays in its caches, and a GPU once each product fills it.
enum { CPU_TOKENS = 1024, GPU_TOKENS = 16384 };

static bool start_computing(Service *service, Error *error) {
    const Config *config = service->config;
    size_t threads = config->threads ? config->threads : size_min(usable_cpus(""), MAX_THREADS);
    service->engine = engine_create(
        &(EngineOptions){(int)threads, config->isa, config->device, config->opencl_device}, error);
    if (!service->engine)
        return false;
    size_t tokens = engine_info(service->engine)->device_count > 1 ? GPU_TOKENS : CPU_TOKENS;
    service->max_batch_tokens = config->max_batch_tokens ? config->max_batch_tokens : tokens;
    PolicyOptions policy = {threads, config->max_batch_rows, config->batch_delay_us * NS_PER_US};
    service->scheduler =
        scheduler_create(service->io.loops, service->io.count, service->engine, &policy, error);
    if (service->scheduler)
        service->errands = errands_create(usable_cpus(""), error);
    return service->errands && limit_memory(config, error);
}

static bool start_models(Service *service, Error *error) {
    Warmer *warmer = &service->warmer;
    warmer->engine = service->engine;
    warmer->scheduler = service->scheduler;
    warmer->max_result = service->config->max_result;
    warmer->models = service->models =
        models_create(service->store, &service->metrics.subjects, warmer_wake, warmer, error);
    return service->models;
}

static bool load_named_models(void *context) {
    Service *service = context;
    bool loaded = named_models_load(service->config, service->log, service->store, service->models,
                                    &service->failure);
    service->is_fetching = false;
    return loaded;
}

static void on_loaded(void *context) {
    Service *service = context;
    if (!service->failure.code)
        warmer_start(&service->warmer);
    else if (!atomic_exchange(&service->stopping, true))
        front_drain(&service->io.front);
}

static void start_loading(Service *service) {
    Reloader *reloader = &service->reloader;
    reloader->store = service->store;
    reloader->collections = service->collections;
    reloader->front = &service->io.front;
    reloader->log = service->log;
    reloader->load_first = load_named_models;
    service->is_fetching = service->config->models.count > 0;
    reloader->on_loaded = on_loaded;
    reloader->context = service;
    reloader_start(reloader, service->config);
}

bool service_check_alive(const Service *service, Error *error) {
    const char *failure = engine_gpu_state(service->engine).failure;
    return !failure ||
           fail(error, ERROR_INTERNAL, NULL, "the GPU has failed (%s); restart gemmd", failure);
}

bool service_check_ready(Service *service, Error *error) {
    return service_check_alive(service, error) &&
           (service->config->ready_when_damaged || store_check_whole(service->store, error)) &&
           collections_check_ready(service->collections, service->config->ready_when_damaged,
                                   error) &&
           (!service->warmer.starting ||
            fail(error, ERROR_LOADING, NULL,
                 "the server is packing its models' weights; try again"));
}

static bool start(Service *service, Error *error) {
    uv_loop_t *loop = &loop_current()->uv;
    for (size_t i = 0; i < STOP_SIGNAL_COUNT; i++) {
        uv_signal_init(loop, &service->signals[i]);
        service->signals[i].data = service;
        uv_signal_start(&service->signals[i], on_signal, STOP_SIGNALS[i]);
    }
    chores_init(&service->chores, CHORE_THREADS);
    chores_init(&service->readings, 1);
    warmer_init(&service->warmer, loop);
    reloader_init(&service->reloader, loop);
    const Config *config = service->config;
    service->store =
        store_create(&(StoreOptions){config->data_dir, config->read_only, service->log, build_model,
                                     &service->stopping, config->max_result},
                     error);
    if (!service->store || !start_computing(service, error) || !start_models(service, error))
        return false;
    if (!(service->collections =
              collections_create(config, service->log, &service->metrics.subjects, error)))
        return false;
    for (const Route *route = ROUTES; route->method; route++)
        metrics_declare_route(&service->metrics, route->pattern);
    FrontOptions options = {.config = service->config,
                            .log = service->log,
                            .metrics = &service->metrics,
                            .errands = service->errands,
                            .routes = ROUTES,
                            .context = service};
    // The other loops get no connection until the first one runs.
    return io_listen(&service->io, options, error);
}

static void stop(Service *service) {
    reloader_close(&service->reloader);
    warmer_close(&service->warmer);
    io_close(&service->io);
    collections_destroy(service->collections);
    errands_destroy(service->errands);
    scheduler_destroy(service->scheduler);
    engine_destroy(service->engine);
    for (size_t i = 0; i < STOP_SIGNAL_COUNT; i++) {
        uv_close((uv_handle_t *)&service->signals[i], NULL);
        signal(STOP_SIGNALS[i], SIG_IGN);
    }
    io_free(&service->io);
    // Last, as abandoned uploads and merges use them until now.
    models_destroy(service->models);
    store_destroy(service->store);
    subjects_clear(&service->metrics.subjects);
}

static void log_start(const Service *service) {
    const EngineInfo *engine = engine_info(service->engine);
    bool passes_over_gpu = *engine->gpu_absence && service->config->device == DEVICE_AUTO;
    const Entrance *http = &service->io.acceptor.entrances[PROTOCOL_HTTP];
    const Entrance *grpc = &service->io.acceptor.entrances[PROTOCOL_GRPC];
    LOG(service->log, LOG_INFO, "listening", {"address", .text = http->address.text},
        {"grpc", .text = grpc->acceptor ? grpc->address.text : "off"},
        {"version", .text = GEMMD_VERSION}, {"isa", .text = engine->isa},
        {"max_memory", .number = (double)budget_limit()}, {"threads", .number = engine->threads},
        {"io_threads", .number = (double)service->io.count},
        {passes_over_gpu ? "no_gpu" : NULL, .text = engine->gpu_absence},
        {engine->gpu_description ? "gpu" : NULL, .text = engine->gpu_description});
    if (engine->gpu_warning)
        LOG(service->log, LOG_WARNING, "gpu_slowed", {"reason", .text = engine->gpu_warning});
    // NVIDIA's driver is loaded, so somebody expects its GPU to be used.
    if (passes_over_gpu && access("/dev/nvidiactl", F_OK) == 0)
        LOG(service->log, LOG_WARNING, "no_gpu", {"reason", .text = engine->gpu_absence});
}

static size_t count_io_threads(const Config *config) {
    enum { CPUS_PER_IO_THREAD = 4, MOST_BY_DEFAULT = 16 };
    return config->io_threads
               ? config->io_threads
               : size_min(ceil_div(usable_cpus(""), CPUS_PER_IO_THREAD), MOST_BY_DEFAULT);
}

bool service_run(const Config *config, const Log *log, Error *error) {
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); // a write past the limit then fails like one to a full disk
    loader_count_memory();
    Service service = {.config = config,
                       .log = log,
                       .admission = admission_start(config->max_queue, DEFAULT_PRIORITY)};
    if (!io_init(&service.io, count_io_threads(config), error)) {
        io_free(&service.io);
        return false;
    }
    bool started = start(&service, error);
    if (started) {
        log_start(&service);
        start_loading(&service);
        io_run(&service.io);
    }
    stop(&service);
    if (service.failure.code) {
        *error = service.failure;
        return false;
    }
    if (started)
        log_write(log, LOG_INFO, "stopped", &(LogField){0});
    return started;
}
