// The path of every job, whatever its protocol: read, admit, schedule, write.
#pragma once

#include "proto/reply.h"
#include "server/http/exchange.h"
#include "server/policy.h"

// A protocol's way to read a job and write its answer. The first two may run off the loop.
typedef struct {
    bool (*read)(Exchange *exchange, JobRequest *request, Error *error);
    bool (*write_result)(Exchange *exchange, const JobRequest *request, Error *error);
    void (*write_timing)(Buffer *out, const Timing *timing);
} JobCodec;

// Takes over the exchange, and answers it.
void jobs_serve(Exchange *exchange, const JobCodec *codec);

// For the scheduler to call.
void jobs_on_computed(Task *task);
