// Histograms, and the pieces of Prometheus's text format, version 0.0.4.
#pragma once

#include "proto/buffer.h"

enum { MAX_BUCKETS = 20 };

// Upper bounds of buckets; each list ends at a 0.
extern const double BOUNDS_OF_SECONDS[MAX_BUCKETS + 1], BOUNDS_OF_ROWS[MAX_BUCKETS + 1];

typedef struct {
    uint64_t counts[MAX_BUCKETS + 1]; // not cumulative; the one after the last bound is +Inf
    double sum;
} Histogram;

static inline void histogram_add(Histogram *histogram, const double *bounds, double value) {
    size_t bucket = 0;
    while (bounds[bucket] > 0 && value > bounds[bucket])
        bucket++;
    histogram->counts[bucket]++;
    histogram->sum += value;
}

// The HELP and TYPE lines.
void family_write(Buffer *out, const char *name, const char *type, const char *help);

// `label` is spelled name="value", or is empty.
void histogram_write(Buffer *out, const char *name, const char *label, const Histogram *histogram,
                     const double *bounds);
