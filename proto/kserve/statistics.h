// One model's counts, as Triton's statistics extension reports them. Start from a zeroed one.
#pragma once

#include "proto/buffer.h"

typedef enum {
    PHASE_SUCCESS, // these two span the whole request
    PHASE_FAIL,
    PHASE_QUEUE,
    PHASE_COMPUTE_INPUT,
    PHASE_COMPUTE_INFER,
    PHASE_COMPUTE_OUTPUT,
    PHASE_CACHE_HIT, // there is no cache, but perf_analyzer reads these two
    PHASE_CACHE_MISS,
    PHASE_COUNT
} Phase;

enum { COMPUTE_PHASES = 3, MAX_BATCH_SIZES = 256 };

typedef struct {
    uint64_t count, ns;
} Duration;

typedef struct {
    size_t rows;
    Duration phases[COMPUTE_PHASES];
} BatchStatistics;

typedef struct {
    uint64_t last_inference_ms; // since the epoch
    uint64_t inferences, executions;
    Duration phases[PHASE_COUNT];
    Buffer batches; // BatchStatistics of the first MAX_BATCH_SIZES sizes seen, in order of size
} Statistics;

// What one request took.
typedef struct {
    bool succeeded;
    uint64_t total_ns, decode_ns, compute_ns, encode_ns; // the rest of the total was waiting
    size_t rows;
    size_t stacked_rows; // of its batch if it was the first there, else 0
} Sample;

void statistics_add(Statistics *statistics, const Sample *sample);

// One element of "model_stats".
void statistics_write(Buffer *out, const char *model_name, const Statistics *statistics);

void statistics_clear(Statistics *statistics);
