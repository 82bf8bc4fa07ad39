// The /v1 routes that compute.
#include "server/routes/jobs.h"
#include "server/routes/payload.h"
#include "server/routes/routes.h"

static bool read_job(JobKind kind, const Exchange *exchange, JobRequest *request, Error *error) {
    Catalog catalog = payload_catalog(exchange);
    return request_read_job(kind, payload_body(exchange), &catalog, request, error);
}

static bool read_matmul(Exchange *exchange, JobRequest *request, Error *error) {
    return read_job(JOB_MATMUL, exchange, request, error);
}

static bool read_cast(Exchange *exchange, JobRequest *request, Error *error) {
    return read_job(JOB_CAST, exchange, request, error);
}

static bool read_run(Exchange *exchange, JobRequest *request, Error *error) {
    return read_job(JOB_RUN, exchange, request, error);
}

static bool write_result(Exchange *exchange, const JobRequest *request, Error *error) {
    return reply_write_result(&exchange->reply, request, payload_max_reply(exchange), error);
}

void post_matmul(Exchange *exchange) {
    static const JobCodec CODEC = {read_matmul, write_result, reply_write_timing};
    jobs_serve(exchange, &CODEC);
}

void post_cast(Exchange *exchange) {
    static const JobCodec CODEC = {read_cast, write_result, reply_write_timing};
    jobs_serve(exchange, &CODEC);
}

void post_run(Exchange *exchange) {
    static const JobCodec CODEC = {read_run, write_result, reply_write_timing};
    jobs_serve(exchange, &CODEC);
}
