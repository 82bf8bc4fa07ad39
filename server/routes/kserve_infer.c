// KServe's inference route: one more codec on the path that every job takes.
#include <string.h>

#include "compute/base/budget.h"
#include "compute/base/checked.h"
#include "compute/base/clock.h"
#include "proto/accept.h"
#include "proto/kserve/infer_json.h"
#include "proto/kserve/infer_protobuf.h"
#include "server/routes/jobs.h"
#include "server/routes/kserve.h"
#include "server/routes/routes.h"
#include "server/service.h"

typedef struct {
    Infer infer;
    Coding coding;   // of the answer
    bool only_wraps; // it gets gzip's frame, which its client may count on, but is not compressed
} Inference;

static bool read_body(Exchange *exchange, PayloadHeaders headers, JobRequest *request,
                      Error *error) {
    Inference *inference = jobs_state(exchange);
    if (exchange->is_protobuf) {
        if (exchange->deadline)
            inference->infer.deadline_us =
                ceil_div(exchange->deadline - exchange->received_at, NS_PER_US);
        budget_begin_request(exchange->body.capacity);
        bool done = infer_read_protobuf(payload_body(exchange), request, &inference->infer, error);
        budget_end_request();
        return done;
    }
    bool raw = headers.json_length && strcmp(headers.json_length, "0") == 0;
    if (raw)
        headers.json_length = NULL;
    Body body;
    bool done = payload_open(exchange, &headers, &body, error) &&
                (raw ? infer_read_raw : infer_read)(body, request, &inference->infer, error);
    payload_close(&body);
    return done;
}

static bool read_job(Exchange *exchange, const PayloadHeaders *headers, JobRequest *request,
                     Error *error) {
    Inference *inference = jobs_state(exchange);
    Model *model = kserve_find_model(exchange, jobs_mappings(exchange), error);
    bool done = model && request_use_model(request, model, error) &&
                read_body(exchange, *headers, request, error) &&
                infer_choose_outputs(&inference->infer, request, error);
    model_release(model);
    inference->infer.revision = exchange->revision;
    inference->coding = accept_choose_coding(headers->accept_encoding);
    inference->only_wraps = accept_is_bare_gzip(headers->accept_encoding);
    return done;
}

static bool check_result(JobRequest *request, const char *accept, Error *error) {
    (void)accept;
    return infer_check_result(request, error);
}

static bool compresses(const Exchange *exchange) {
    const Inference *inference = jobs_state(exchange);
    return inference->coding && !inference->only_wraps;
}

static bool write_result(Exchange *exchange, const JobRequest *request, Framing *framing,
                         Error *error) {
    const Inference *inference = jobs_state(exchange);
    if (exchange->is_protobuf)
        return infer_write_protobuf(&exchange->reply, exchange->name, &inference->infer, request,
                                    size_min(payload_max_reply(exchange), INT32_MAX), error);
    return infer_write(&exchange->reply, exchange->name, &inference->infer, request,
                       payload_max_reply(exchange), framing, error) &&
           (inference->only_wraps
                ? compression_wrap_as_gzip(&exchange->reply, error)
                : compression_deflate(&exchange->reply, inference->coding, error));
}

static void conclude(Exchange *exchange, const Sample *sample) {
    const Service *service = exchange->context;
    Inference *inference = jobs_state(exchange);
    infer_clear(&inference->infer);
    if (exchange->error.code != ERROR_NOT_FOUND)
        models_count(service->models, exchange->name, sample);
    if (sample->succeeded && inference->coding)
        exchange_add_header(exchange, "Content-Encoding", CODING_NAMES[inference->coding]);
    // The scheduler's advice names a field of /v1.
    if (exchange->error.code == ERROR_DEADLINE_EXCEEDED)
        error_set(&exchange->error, ERROR_DEADLINE_EXCEEDED, "parameters.timeout",
                  "the request's timeout expired; raise parameters.timeout (in microseconds)%s",
                  exchange->deadline ? ", or the call's deadline" : "");
}

void kserve_post_infer(Exchange *exchange) {
    static const JobCodec CODEC = {.read = read_job,
                                   .negotiate = check_result,
                                   .write_result = write_result,
                                   .compresses = compresses,
                                   .conclude = conclude,
                                   .state_size = sizeof(Inference),
                                   .takes_any_query = true};
    usage_name(&exchange->usage, SUBJECT_MODEL, exchange->name); // for a refusal that reads nothing
    jobs_serve(exchange, &CODEC);
}
