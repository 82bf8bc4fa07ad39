// The /v1 routes that compute.
#include "server/routes/jobs.h"
#include "server/routes/payload.h"
#include "server/routes/routes.h"
#include "server/service.h"

static bool read_job(JobKind kind, Exchange *exchange, const PayloadHeaders *headers,
                     JobRequest *request, Error *error) {
    const Service *service = exchange->context;
    Lookup lookup;
    lookup_open(&lookup, service->models, jobs_mappings(exchange));
    if (exchange->holder.role != ROLE_ADMIN)
        lookup_hide_tensors(&lookup);
    Body body;
    bool done = payload_open(exchange, headers, &body, error) &&
                request_read_job(kind, body, &lookup.catalog, request, error);
    payload_close(&body);
    memcpy(exchange->revision, lookup_close(&lookup, error).text, sizeof exchange->revision);
    request->revision = *exchange->revision ? exchange->revision : NULL;
    return (!lookup.asked_for_tensor ||
            exchange_check_admin(exchange, error->field, "use stored tensors", error)) &&
           done;
}

static bool read_matmul(Exchange *exchange, const PayloadHeaders *headers, JobRequest *request,
                        Error *error) {
    return read_job(JOB_MATMUL, exchange, headers, request, error);
}

static bool read_cast(Exchange *exchange, const PayloadHeaders *headers, JobRequest *request,
                      Error *error) {
    return read_job(JOB_CAST, exchange, headers, request, error);
}

static bool read_run(Exchange *exchange, const PayloadHeaders *headers, JobRequest *request,
                     Error *error) {
    return read_job(JOB_RUN, exchange, headers, request, error);
}

static bool write_result(Exchange *exchange, const JobRequest *request, Framing *framing,
                         Error *error) {
    return reply_write_result(&exchange->reply, request, payload_max_reply(exchange), framing,
                              error);
}

void post_matmul(Exchange *exchange) {
    static const JobCodec CODEC = {read_matmul, reply_negotiate, write_result,
                                   .write_timing = reply_write_timing};
    jobs_serve(exchange, &CODEC);
}

void post_cast(Exchange *exchange) {
    static const JobCodec CODEC = {read_cast, reply_negotiate, write_result,
                                   .write_timing = reply_write_timing};
    jobs_serve(exchange, &CODEC);
}

void post_run(Exchange *exchange) {
    static const JobCodec CODEC = {read_run, reply_negotiate, write_result,
                                   .write_timing = reply_write_timing};
    jobs_serve(exchange, &CODEC);
}
