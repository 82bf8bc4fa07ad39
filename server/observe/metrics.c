// Keeps the metrics and writes them in Prometheus's text format, version 0.0.4.
#include "server/observe/metrics.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "server/observe/process.h"

enum { STATUS_OK = 200 };

// Slots are claimed on first use. There are more of them than routes and statuses.
static RouteMetrics *find_route(Counts *counts, const char *route) {
    RouteMetrics *entry = counts->routes, *last = &counts->routes[MAX_ROUTE_LABELS - 1];
    // The linker has usually made equal constants one.
    while (entry < last && entry->label && entry->label != route)
        entry++;
    if (entry->label == route)
        return entry;
    for (entry = counts->routes; entry < last && entry->label && strcmp(entry->label, route) != 0;)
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
    pthread_mutex_lock(&metrics->mutex);
    find_count(find_route(&metrics->counts, route), STATUS_OK);
    pthread_mutex_unlock(&metrics->mutex);
}

void metrics_count_request(Metrics *metrics, const char *route, unsigned status, ErrorCode refusal,
                           double seconds, const Usage *usage) {
    pthread_mutex_lock(&metrics->mutex);
    RouteMetrics *entry = find_route(&metrics->counts, route);
    (*find_count(entry, status))++;
    histogram_add(&entry->duration, BOUNDS_OF_SECONDS, seconds);
    metrics->counts.refusals[refusal]++;
    pthread_mutex_unlock(&metrics->mutex);
    if (usage_has_subject(usage))
        subjects_count(&metrics->subjects, usage, status, seconds);
}

void metrics_count_job(Metrics *metrics, const Cost *cost, double queue_seconds,
                       double compute_seconds) {
    Counts *counts = &metrics->counts;
    pthread_mutex_lock(&metrics->mutex);
    counts->operations[cost->weights_dtype] += cost->operations;
    histogram_add(&counts->queue_duration, BOUNDS_OF_SECONDS, queue_seconds);
    histogram_add(&counts->compute_duration, BOUNDS_OF_SECONDS, compute_seconds);
    pthread_mutex_unlock(&metrics->mutex);
}

void metrics_count_batch(Metrics *metrics, size_t rows, const Usage *usage, SubjectKind kind) {
    pthread_mutex_lock(&metrics->mutex);
    histogram_add(&metrics->counts.batch_rows, BOUNDS_OF_ROWS, (double)rows);
    pthread_mutex_unlock(&metrics->mutex);
    if (*usage->names[kind])
        subjects_count_batch(&metrics->subjects, usage, kind, rows);
}

static void write_single(Buffer *out, const char *name, const char *type, const char *help,
                         double value) {
    family_write(out, name, type, help);
    buffer_printf(out, "%s %.15g\n", name, value);
}

static void write_histogram(Buffer *out, const char *name, const char *help,
                            const Histogram *histogram, const double *bounds) {
    family_write(out, name, "histogram", help);
    histogram_write(out, name, "", histogram, bounds);
}

static void write_requests(Buffer *out, const Counts *counts) {
    const RouteMetrics *end = counts->routes;
    while (end < counts->routes + MAX_ROUTE_LABELS && end->label)
        end++;

    const char *name = "gemmd_requests_total";
    family_write(out, name, "counter", "Requests answered. Status 499: the client left first.");
    for (const RouteMetrics *route = counts->routes; route < end; route++)
        for (size_t i = 0; i < MAX_STATUSES && route->answers[i].status; i++)
            buffer_printf(out, "%s{route=\"%s\",status=\"%u\"} %" PRIu64 "\n", name, route->label,
                          route->answers[i].status, route->answers[i].count);

    name = "gemmd_request_duration_seconds";
    family_write(out, name, "histogram", "Time from a request's headers until its reply is ready.");
    for (const RouteMetrics *route = counts->routes; route < end; route++) {
        char label[128];
        snprintf(label, sizeof label, "route=\"%s\"", route->label);
        histogram_write(out, name, label, &route->duration, BOUNDS_OF_SECONDS);
    }

    name = "gemmd_refusals_total";
    family_write(out, name, "counter", "Requests answered with an error, by its code.");
    for (int code = ERROR_NONE + 1; code < ERROR_CODE_COUNT; code++)
        buffer_printf(out, "%s{reason=\"%s\"} %" PRIu64 "\n", name,
                      error_code_name((ErrorCode)code), counts->refusals[code]);
}

static void write_jobs(Buffer *out, const Counts *counts) {
    write_histogram(out, "gemmd_queue_duration_seconds",
                    "Time that a job waited, pauses between its slices included.",
                    &counts->queue_duration, BOUNDS_OF_SECONDS);
    write_histogram(out, "gemmd_compute_duration_seconds",
                    "Time that the engine spent on a job's batch.", &counts->compute_duration,
                    BOUNDS_OF_SECONDS);
    write_histogram(out, "gemmd_batch_rows", "Rows of each stack of jobs, or of a job on its own.",
                    &counts->batch_rows, BOUNDS_OF_ROWS);

    const char *name = "gemmd_operations_total";
    family_write(out, name, "counter", "Multiplies and adds in products, by the dtype of b.");
    for (int dtype = DTYPE_NONE + 1; dtype < DTYPE_COUNT; dtype++)
        buffer_printf(out, "%s{dtype=\"%s\"} %.0f\n", name, dtype_name((DType)dtype),
                      counts->operations[dtype]);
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
    family_write(out, "gemmd_build_info", "gauge", "Always 1; the labels tell what runs.");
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

// It writes from a copy, so that the other loops need not wait.
void metrics_write(Metrics *metrics, const Readings *readings, Buffer *out) {
    pthread_mutex_lock(&metrics->mutex);
    Counts counts = metrics->counts;
    pthread_mutex_unlock(&metrics->mutex);
    write_requests(out, &counts);
    write_jobs(out, &counts);
    subjects_write(&metrics->subjects, out);
    write_readings(out, readings);
    write_process(out);
}
