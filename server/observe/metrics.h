// Counters and histograms, and their Prometheus text. Loop only. Start from a zeroed Metrics.
#pragma once

#include "compute/run/engine.h"
#include "proto/buffer.h"
#include "server/store/store.h"

enum { MAX_BUCKETS = 20, MAX_ROUTE_LABELS = 80, MAX_STATUSES = 16, MAX_TEXT_MODELS = 64 };

typedef struct {
    uint64_t counts[MAX_BUCKETS + 1]; // not cumulative; the one after the last bound is +Inf
    double sum;
} Histogram;

typedef struct {
    const char *label;
    struct {
        unsigned status;
        uint64_t count;
    } answers[MAX_STATUSES];
    Histogram duration;
} RouteMetrics;

enum { TEXT_INPUTS, TEXT_TOKENS, TEXT_CUT_INPUTS, TEXT_COUNTER_COUNT };

typedef struct {
    const char *model;
    uint64_t counts[TEXT_COUNTER_COUNT];
} TextMetrics;

typedef struct {
    RouteMetrics routes[MAX_ROUTE_LABELS];
    uint64_t refusals[ERROR_CODE_COUNT];
    double operations[DTYPE_COUNT];
    Histogram queue_duration, compute_duration, batch_rows;
    TextMetrics texts[MAX_TEXT_MODELS];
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
                           double seconds);

// A job that was computed to its end.
void metrics_count_job(Metrics *metrics, const Cost *cost, double queue_seconds,
                       double compute_seconds);

void metrics_count_batch(Metrics *metrics, size_t rows);

// Texts that were computed. `model` lasts as long as the metrics. Counting none starts its series.
void metrics_count_texts(Metrics *metrics, const char *model, size_t inputs, size_t tokens,
                         size_t cut_inputs);

void metrics_write(const Metrics *metrics, const Readings *readings, Buffer *out);
