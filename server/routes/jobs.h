// The path of every job, whatever its protocol: read, admit, schedule, write.
#pragma once

#include "proto/kserve/statistics.h"
#include "proto/v1/reply.h"
#include "server/routes/payload.h"
#include "server/store/mapping.h"
#include "server/transport/exchange.h"

// A protocol's way to read a job and write its answer. All but `conclude` may run off the loop,
// as errands: they call pace() as they go, and `read` calls pace_rank as early as it can.
typedef struct {
    bool (*read)(Exchange *exchange, const PayloadHeaders *headers, JobRequest *request,
                 Error *error);
    // Sees the admitted job before it is queued. May be NULL.
    bool (*negotiate)(JobRequest *request, const char *accept, Error *error);
    bool (*write_result)(Exchange *exchange, const JobRequest *request, Framing *framing,
                         Error *error);
    bool (*compresses)(const Exchange *exchange); // its answer; NULL if it never does
    void (*write_timing)(Buffer *out, const Framing *framing, const Timing *timing); // or NULL
    // Comes last, just before the answer, unless the job found no room in the queue. May be NULL.
    void (*conclude)(Exchange *exchange, const Sample *sample);
    size_t state_size;
    bool takes_any_query;
} JobCodec;

// Takes over the exchange, and answers it.
void jobs_serve(Exchange *exchange, const JobCodec *codec);

// The codec's own `state_size` bytes for this job, zeroed at first.
void *jobs_state(const Exchange *exchange);

// Where `read` notes the files of the stored tensors that the job uses.
Mappings *jobs_mappings(const Exchange *exchange);
