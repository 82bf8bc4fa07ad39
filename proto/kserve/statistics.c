// Adds up requests, and writes the sums.
#include "proto/kserve/statistics.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

#include "proto/kserve/infer.h"

static const char *const PHASE_NAMES[PHASE_COUNT] = {
    "success",       "fail",           "queue",     "compute_input",
    "compute_infer", "compute_output", "cache_hit", "cache_miss",
};

static void add(Duration *duration, uint64_t nanoseconds) {
    duration->count++;
    duration->ns += nanoseconds;
}

static void add_compute(Duration phases[COMPUTE_PHASES], const Sample *sample) {
    add(&phases[0], sample->decode_ns);
    add(&phases[1], sample->compute_ns);
    add(&phases[2], sample->encode_ns);
}

// NULL if the size is new and there is no room for it.
static BatchStatistics *find_batch(Buffer *buffer, size_t rows) {
    BatchStatistics *batches = (void *)buffer->bytes;
    size_t count = buffer->size / sizeof *batches, place = 0;
    while (place < count && batches[place].rows < rows)
        place++;
    if (place < count && batches[place].rows == rows)
        return &batches[place];
    if (count == MAX_BATCH_SIZES || !buffer_reserve(buffer, sizeof *batches))
        return NULL;
    buffer->size += sizeof *batches;
    batches = (void *)buffer->bytes;
    memmove(&batches[place + 1], &batches[place], (count - place) * sizeof *batches);
    batches[place] = (BatchStatistics){.rows = rows};
    return &batches[place];
}

void statistics_add(Statistics *statistics, const Sample *sample) {
    Duration *phases = statistics->phases;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    statistics->last_inference_ms = now.tv_sec * 1000 + now.tv_nsec / 1000000;
    add(&phases[sample->succeeded ? PHASE_SUCCESS : PHASE_FAIL], sample->total_ns);
    if (!sample->succeeded)
        return;
    statistics->inferences += sample->rows;
    add(&phases[PHASE_QUEUE],
        sample->total_ns - sample->decode_ns - sample->compute_ns - sample->encode_ns);
    add_compute(&phases[PHASE_COMPUTE_INPUT], sample);
    if (!sample->stacked_rows)
        return;
    statistics->executions++;
    BatchStatistics *batch = find_batch(&statistics->batches, sample->stacked_rows);
    if (batch)
        add_compute(batch->phases, sample);
}

static void write_phases(Buffer *out, const Duration *phases, Phase first, int count) {
    for (int i = 0; i < count; i++)
        buffer_printf(out, "%s\"%s\":{\"count\":%" PRIu64 ",\"ns\":%" PRIu64 "}", i ? "," : "",
                      PHASE_NAMES[first + i], phases[i].count, phases[i].ns);
    buffer_append_text(out, "}");
}

void statistics_write(Buffer *out, const char *model_name, const Statistics *statistics) {
    buffer_open_named(out, model_name);
    buffer_printf(out,
                  ",\"version\":\"" KSERVE_VERSION "\",\"last_inference\":%" PRIu64
                  ",\"inference_count\":%" PRIu64 ",\"execution_count\":%" PRIu64
                  ",\"inference_stats\":{",
                  statistics->last_inference_ms, statistics->inferences, statistics->executions);
    write_phases(out, statistics->phases, PHASE_SUCCESS, PHASE_COUNT);
    buffer_append_text(out, ",\"batch_stats\":[");
    const BatchStatistics *batches = (const void *)statistics->batches.bytes;
    for (size_t i = 0; i < statistics->batches.size / sizeof *batches; i++) {
        buffer_printf(out, "%s{\"batch_size\":%zu,", i ? "," : "", batches[i].rows);
        write_phases(out, batches[i].phases, PHASE_COMPUTE_INPUT, COMPUTE_PHASES);
    }
    buffer_append_text(out, "]}");
}

void statistics_clear(Statistics *statistics) {
    buffer_clear(&statistics->batches);
}
