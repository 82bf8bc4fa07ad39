// Counters and histograms, and their Prometheus text. Any thread. Start from a zeroed Metrics.
#pragma once

#include "compute/run/engine.h"
#include "server/observe/subjects.h"
#include "server/store/store.h"

enum { MAX_ROUTE_LABELS = 96, MAX_STATUSES = 20 };

typedef struct {
    const char *label;
    struct {
        unsigned status;
        uint64_t count;
    } answers[MAX_STATUSES];
    Histogram duration;
} RouteMetrics;

typedef struct {
    RouteMetrics routes[MAX_ROUTE_LABELS];
    uint64_t refusals[ERROR_CODE_COUNT];
    double operations[DTYPE_COUNT];
    Histogram queue_duration, compute_duration, batch_rows;
} Counts;

typedef struct {
    pthread_mutex_t mutex; // of the counts
    Counts counts;
    Subjects subjects;
} Metrics;

// What others keep count of, read at the time of a scrape.
typedef struct {
    const EngineInfo *engine;
    size_t queue_depth, queue_limit, connections, memory_bytes, memory_limit;
    StoreUsage stored;
    double busy_seconds;
    GpuState gpu;
} Readings;

// Starts a route's series at 0: a rate cannot see the step with which a series first appears.
// Here and below, `route` is a string constant, never a client's text.
void metrics_declare_route(Metrics *metrics, const char *route);

// `refusal` is ERROR_NONE for a success.
void metrics_count_request(Metrics *metrics, const char *route, unsigned status, ErrorCode refusal,
                           double seconds, const Usage *usage);

// A job that was computed to its end.
void metrics_count_job(Metrics *metrics, const Cost *cost, double queue_seconds,
                       double compute_seconds);

// A stack of jobs. It counts for the model or collection in the usage of its first job's request.
void metrics_count_batch(Metrics *metrics, size_t rows, const Usage *usage, SubjectKind kind);

void metrics_write(Metrics *metrics, const Readings *readings, Buffer *out);
