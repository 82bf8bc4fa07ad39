// Keeps the metrics and writes them in Prometheus's text format, version 0.0.4.
#include "server/observe/metrics.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "server/observe/process.h"

enum { STATUS_OK = 200 };

// Upper bounds of buckets; the list ends at a 0.
static const double SECONDS[MAX_BUCKETS + 1] = {25e-6, 50e-6, 100e-6, 250e-6, 500e-6, 1e-3, 2.5e-3,
                                                5e-3,  0.01,  0.025,  0.05,   0.1,    0.25, 0.5,
                                                1,     2.5,   5,      10,     30,     60};
static const double ROWS[MAX_BUCKETS + 1] = {1,   2,   4,   8,    16,   32,  64,
                                             128, 256, 512, 1024, 2048, 4096};

static void observe(Histogram *histogram, const double *bounds, double value) {
    size_t bucket = 0;
    while (bounds[bucket] > 0 && value > bounds[bucket])
        bucket++;
    histogram->counts[bucket]++;
    histogram->sum += value;
}

// Slots are claimed on first use. There are more of them than routes and statuses.
static RouteMetrics *find_route(Metrics *metrics, const char *route) {
    RouteMetrics *entry = metrics->routes;
    while (entry < &metrics->routes[MAX_ROUTE_LABELS - 1] && entry->label &&
           strcmp(entry->label, route) != 0)
        entry++;
    entry->label = route;
    return entry;
}

static uint64_t *find_count(RouteMetrics *entry, unsigned status) {
    size_t slot = 0;
    while (slot < MAX_STATUSES - 1 && entry->answers[slot].status &&
           entry->answers[slot].status != status)
        slot++;
    entry->answers[slot].status = status;
    return &entry->answers[slot].count;
}

void metrics_declare_route(Metrics *metrics, const char *route) {
    find_count(find_route(metrics, route), STATUS_OK);
}

void metrics_count_request(Metrics *metrics, const char *route, unsigned status, ErrorCode refusal,
                           double seconds) {
    RouteMetrics *entry = find_route(metrics, route);
    (*find_count(entry, status))++;
    observe(&entry->duration, SECONDS, seconds);
    metrics->refusals[refusal]++;
}

void metrics_count_job(Metrics *metrics, const Cost *cost, double queue_seconds,
                       double compute_seconds) {
    metrics->operations[cost->weights_dtype] += cost->operations;
    observe(&metrics->queue_duration, SECONDS, queue_seconds);
    observe(&metrics->compute_duration, SECONDS, compute_seconds);
}

void metrics_count_batch(Metrics *metrics, size_t rows) {
    observe(&metrics->batch_rows, ROWS, (double)rows);
}

void metrics_count_texts(Metrics *metrics, const char *model, size_t inputs, size_t tokens,
                         size_t cut_inputs) {
    TextMetrics *entry = metrics->texts, *end = entry + MAX_TEXT_MODELS;
    while (entry < end && entry->model && entry->model != model)
        entry++;
    if (entry == end)
        return;
    entry->model = model;
    entry->counts[TEXT_INPUTS] += inputs;
    entry->counts[TEXT_TOKENS] += tokens;
    entry->counts[TEXT_CUT_INPUTS] += cut_inputs;
}

static void write_family(Buffer *out, const char *name, const char *type, const char *help) {
    buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void write_single(Buffer *out, const char *name, const char *type, const char *help,
                         double value) {
    write_family(out, name, type, help);
    buffer_printf(out, "%s %.15g\n", name, value);
}

// `route` may be NULL.
static void write_buckets(Buffer *out, const char *name, const char *route,
                          const Histogram *histogram, const double *bounds) {
    char first[128] = "", only[128] = "";
    if (route) {
        snprintf(first, sizeof first, "route=\"%s\",", route);
        snprintf(only, sizeof only, "{route=\"%s\"}", route);
    }
    uint64_t total = 0;
    size_t bucket = 0;
    for (; bounds[bucket] > 0; bucket++) {
        total += histogram->counts[bucket];
        buffer_printf(out, "%s_bucket{%sle=\"%g\"} %" PRIu64 "\n", name, first, bounds[bucket],
                      total);
    }
    total += histogram->counts[bucket];
    buffer_printf(out, "%s_bucket{%sle=\"+Inf\"} %" PRIu64 "\n", name, first, total);
    buffer_printf(out, "%s_sum%s %.15g\n", name, only, histogram->sum);
    buffer_printf(out, "%s_count%s %" PRIu64 "\n", name, only, total);
}

static void write_histogram(Buffer *out, const char *name, const char *help,
                            const Histogram *histogram, const double *bounds) {
    write_family(out, name, "histogram", help);
    write_buckets(out, name, NULL, histogram, bounds);
}

static void write_requests(Buffer *out, const Metrics *metrics) {
    const RouteMetrics *end = metrics->routes;
    while (end < metrics->routes + MAX_ROUTE_LABELS && end->label)
        end++;

    const char *name = "gemmd_requests_total";
    write_family(out, name, "counter", "Requests answered. Status 499: the client left first.");
    for (const RouteMetrics *route = metrics->routes; route < end; route++)
        for (size_t i = 0; i < MAX_STATUSES && route->answers[i].status; i++)
            buffer_printf(out, "%s{route=\"%s\",status=\"%u\"} %" PRIu64 "\n", name, route->label,
                          route->answers[i].status, route->answers[i].count);

    name = "gemmd_request_duration_seconds";
    write_family(out, name, "histogram", "Time from a request's headers until its reply is ready.");
    for (const RouteMetrics *route = metrics->routes; route < end; route++)
        write_buckets(out, name, route->label, &route->duration, SECONDS);

    name = "gemmd_refusals_total";
    write_family(out, name, "counter", "Requests answered with an error, by its code.");
    for (int code = ERROR_NONE + 1; code < ERROR_CODE_COUNT; code++)
        buffer_printf(out, "%s{reason=\"%s\"} %" PRIu64 "\n", name,
                      error_code_name((ErrorCode)code), metrics->refusals[code]);
}

static void write_jobs(Buffer *out, const Metrics *metrics) {
    write_histogram(out, "gemmd_queue_duration_seconds",
                    "Time that a job waited, pauses between its slices included.",
                    &metrics->queue_duration, SECONDS);
    write_histogram(out, "gemmd_compute_duration_seconds",
                    "Time that the engine spent on a job's batch.", &metrics->compute_duration,
                    SECONDS);
    write_histogram(out, "gemmd_batch_rows", "Rows of each stack of jobs, or of a job on its own.",
                    &metrics->batch_rows, ROWS);

    const char *name = "gemmd_operations_total";
    write_family(out, name, "counter", "Multiplies and adds in products, by the dtype of b.");
    for (int dtype = DTYPE_NONE + 1; dtype < DTYPE_COUNT; dtype++)
        buffer_printf(out, "%s{dtype=\"%s\"} %.0f\n", name, dtype_name((DType)dtype),
                      metrics->operations[dtype]);
}

static void write_texts(Buffer *out, const Metrics *metrics) {
    static const struct {
        const char *name, *help;
    } COUNTERS[TEXT_COUNTER_COUNT] = {
        {"gemmd_text_inputs_total", "Texts or pairs that a text model computed."},
        {"gemmd_text_tokens_total", "Their tokens, after cutting."},
        {"gemmd_text_truncated_total", "Those of them that were cut to the model's limit."},
    };
    for (size_t counter = 0; counter < TEXT_COUNTER_COUNT; counter++) {
        write_family(out, COUNTERS[counter].name, "counter", COUNTERS[counter].help);
        for (size_t i = 0; i < MAX_TEXT_MODELS && metrics->texts[i].model; i++)
            buffer_printf(out, "%s{model=\"%s\"} %" PRIu64 "\n", COUNTERS[counter].name,
                          metrics->texts[i].model, metrics->texts[i].counts[counter]);
    }
}

static void write_readings(Buffer *out, const Readings *readings) {
    write_single(out, "gemmd_queue_depth", "gauge", "Jobs accepted and not yet answered.",
                 (double)readings->queue_depth);
    write_single(out, "gemmd_queue_limit", "gauge", "The depth at which jobs are refused.",
                 (double)readings->queue_limit);
    write_single(out, "gemmd_compute_busy_seconds_total", "counter",
                 "Time spent computing jobs, also small ones on the event loop. A rate near 1 is "
                 "saturation.",
                 readings->busy_seconds);
    write_single(out, "gemmd_compute_threads", "gauge", "Threads that compute.",
                 readings->engine->threads);
    write_single(out, "gemmd_connections", "gauge", "Open client connections.",
                 (double)readings->connections);
    write_single(out, "gemmd_stored_tensors", "gauge", "Stored tensors.",
                 (double)readings->stored.tensors);
    write_single(out, "gemmd_stored_bytes", "gauge", "Size of the stored tensors, unpacked.",
                 (double)readings->stored.bytes);
    write_single(out, "gemmd_damaged_names", "gauge",
                 "Tensors and models that could not be loaded, or failed the last reload.",
                 (double)readings->stored.damaged);
    write_single(out, "gemmd_memory_bytes", "gauge", "Memory that counts against the limit.",
                 (double)readings->memory_bytes);
    write_single(out, "gemmd_memory_limit_bytes", "gauge", "The limit on that memory.",
                 (double)readings->memory_limit);
    write_single(out, "gemmd_gpu_memory_bytes", "gauge",
                 "GPU memory held for tensors, prepared weights and running jobs.",
                 (double)readings->gpu.memory_bytes);
    write_single(out, "gemmd_gpu_busy_seconds_total", "counter",
                 "Time that the compute thread fed the GPU or waited for it.",
                 readings->gpu.busy_seconds);
    write_family(out, "gemmd_build_info", "gauge", "Always 1; the labels tell what runs.");
    buffer_printf(out, "gemmd_build_info{version=\"%s\",isa=\"%s\"} 1\n", GEMMD_VERSION,
                  readings->engine->isa);
}

static void write_process(Buffer *out) {
    ProcessUsage usage;
    if (!process_read_usage(&usage))
        return;
    write_single(out, "process_cpu_seconds_total", "counter", "User and system CPU time.",
                 usage.cpu_seconds);
    write_single(out, "process_resident_memory_bytes", "gauge", "Resident memory.",
                 usage.resident_bytes);
    write_single(out, "process_virtual_memory_bytes", "gauge", "Address space in use.",
                 usage.virtual_bytes);
    write_single(out, "process_start_time_seconds", "gauge",
                 "When the process started, in Unix time.", usage.start_time);
    write_single(out, "process_threads", "gauge", "Threads of all kinds.", usage.threads);
    write_single(out, "process_open_fds", "gauge", "Open file descriptors.", usage.open_files);
    write_single(out, "process_max_fds", "gauge", "Limit on file descriptors.", usage.max_files);
}

void metrics_write(const Metrics *metrics, const Readings *readings, Buffer *out) {
    write_requests(out, metrics);
    write_jobs(out, metrics);
    write_texts(out, metrics);
    write_readings(out, readings);
    write_process(out);
}
