// Leads a job through its stages, and times them. The stages follow in the order of this file.
#include "server/routes/jobs.h"

#include <stdlib.h>
#include <string.h>

#include "compute/base/budget.h"
#include "compute/base/checked.h"
#include "compute/base/clock.h"
#include "proto/model/labels.h"
#include "proto/model/model.h"
#include "proto/text/decimal.h"
#include "server/text/run.h"

typedef struct {
    Ticket ticket; // first, so that a ticket leads back to its call
    Exchange *exchange;
    const JobCodec *codec;
    PayloadHeaders headers;
    JobRequest request;
    Mappings mappings;
    TextRun *texts; // while they are under way, in place of the ticket
    Framing framing;
    uint64_t decode_ns, encode_ns;
    size_t rows;
    bool admitted, client_left;
    char server_timing[SERVER_TIMING_SIZE], json_length[DECIMAL_SIZE], cut_text[DECIMAL_SIZE];
    max_align_t state[]; // the codec's
} JobCall;

static void submit(Exchange *exchange);
static void submit_texts(JobCall *call);
static void on_computed(Ticket *ticket);
static void encode(Exchange *exchange);
static void finish(Exchange *exchange);

void *jobs_state(const Exchange *exchange) {
    return ((JobCall *)exchange->state)->state;
}

Mappings *jobs_mappings(const Exchange *exchange) {
    return &((JobCall *)exchange->state)->mappings;
}

static Effort effort_of(const JobCall *call, double cost) {
    return (Effort){cost, call->request.priority, call->request.timeout_us};
}

// Admission looks at every index of a filter, and a short body can name a long stored one.
static double cost_to_admit(JobCall *call) {
    static const double INDICES_PER_US = 200;
    const Step *step = steps_top_k(&call->request.steps);
    const Tensor *allow = step ? step->top_k.allow : NULL, *deny = step ? step->top_k.deny : NULL;
    const Model *model = call->request.model;
    return (model ? model->start_us : 0) + (double)((allow ? shape_count(&allow->shape) : 0) +
                                                    (deny ? shape_count(&deny->shape) : 0)) /
                                               INDICES_PER_US;
}

static void admit(Exchange *exchange) {
    const Service *service = exchange->context;
    JobCall *call = exchange->state;
    uint64_t start = clock_now();
    Error *error = &exchange->error;
    if (request_admit(service->engine, &call->request, service->config->max_result, error) &&
        call->codec->negotiate)
        call->codec->negotiate(&call->request, call->headers.accept, error);
    call->admitted = true;
    call->decode_ns += clock_now() - start;
}

static void decode(Exchange *exchange) {
    JobCall *call = exchange->state;
    uint64_t start = clock_now();
    bool read = call->codec->read(exchange, &call->headers, &call->request, &exchange->error) &&
                (mappings_seem_intact(&call->mappings) ||
                 mappings_check(&call->mappings, &exchange->error));
    buffer_clear(&exchange->body);
    call->decode_ns = clock_now() - start;
    if (call->request.model)
        usage_name(&exchange->usage, SUBJECT_MODEL, call->request.model->name);
    if (read && cost_to_admit(call) <= LIGHT_COST)
        admit(exchange);
}

static void on_decoded(Exchange *exchange) {
    JobCall *call = exchange->state;
    if (exchange->error.code || call->admitted)
        submit(exchange);
    else
        exchange_work(exchange, effort_of(call, cost_to_admit(call)), admit, submit);
}

static void on_client_left(Exchange *exchange) {
    const Service *service = exchange->context;
    JobCall *call = exchange->state;
    call->client_left = true;
    if (call->texts)
        text_run_cancel(call->texts);
    else
        scheduler_cancel(service->scheduler, &call->ticket);
}

void jobs_serve(Exchange *exchange, const JobCodec *codec) {
    Service *service = exchange->context;
    JobCall *call = NULL;
    if ((codec->takes_any_query || exchange_check_query(exchange, NULL, &exchange->error)) &&
        admission_enter(&service->admission, &exchange->error)) {
        call = malloc(sizeof *call + codec->state_size);
        if (!call) {
            admission_leave(&service->admission, 0);
            error_set_out_of_memory(&exchange->error);
        }
    }
    if (!call) {
        exchange_answer(exchange);
        return;
    }
    *call = (JobCall){.exchange = exchange, .codec = codec, .headers = payload_headers(exchange)};
    memset(call->state, 0, codec->state_size);
    exchange->state = call;
    exchange->release = free;
    exchange->on_client_left = on_client_left;
    exchange_work(exchange, (Effort){.cost = payload_cost_to_read(exchange)}, decode, on_decoded);
}

static void submit(Exchange *exchange) {
    Service *service = exchange->context;
    JobCall *call = exchange->state;
    Ticket *ticket = &call->ticket;
    if (!exchange->error.code) {
        ticket->priority = call->request.priority;
        admission_rank(&service->admission, ticket->priority, &exchange->error);
    }
    if (exchange->error.code) {
        finish(exchange);
        return;
    }
    if (call->request.texts.inputs) {
        submit_texts(call);
        return;
    }
    uint64_t timeout_us = call->request.timeout_us;
    ticket->job = &call->request.job;
    ticket->on_done = on_computed;
    ticket->arrival = clock_now();
    ticket->deadline =
        timeout_us ? size_add(exchange->received_at, size_mul(timeout_us, NS_PER_US)) : NEVER;
    scheduler_submit(service->scheduler, ticket);
}

// Compressing is as slow as numbers are.
static double cost_to_encode(const JobCall *call) {
    static const double PROFILE_US_PER_STAGE = 2;
    bool compresses = call->codec->compresses && call->codec->compresses(call->exchange);
    const JobRequest *request = &call->request;
    const Plan *plan = request->job.plan;
    double cost = request->job.profiles ? PROFILE_US_PER_STAGE * (double)plan->stage_count : 0;
    cost += mappings_cost(&call->mappings);
    for (size_t i = 0; i < plan->graph->output_count; i++)
        if (request_wants(request, i))
            cost += payload_cost_to_write(
                job_output(&request->job, i),
                compresses || job_labels(&request->job, i) ? ENCODING_JSON : request->encoding);
    return cost;
}

static void go_on_to_encode(JobCall *call) {
    if (call->exchange->error.code || call->client_left)
        finish(call->exchange);
    else
        exchange_work(call->exchange, effort_of(call, cost_to_encode(call)), encode, finish);
}

static void on_texts_computed(TextRun *run) {
    JobCall *call = run->context;
    call->texts = NULL;
    call->exchange->error = run->error;
    call->request.job.outputs[0] = tensor_retain(run->result.rows);
    call->request.job.cost.rows = call->ticket.stacked_rows = run->count;
    call->decode_ns += run->tokenise_ns;
    call->ticket.compute_ns = run->compute_ns;
    *decimal_write_unsigned(call->cut_text, run->result.cut_count) = '\0';
    text_run_clear(run);
    go_on_to_encode(call);
}

static void submit_texts(JobCall *call) {
    JobRequest *request = &call->request;
    if (!(call->texts = pool_alloc(&request->texts.pool, sizeof(TextRun)))) {
        error_set_out_of_memory(&call->exchange->error);
        finish(call->exchange);
        return;
    }
    *call->texts = (TextRun){request->model,
                             request->texts.inputs,
                             request->texts.count,
                             {.prompt = model_as_text(request->model)->default_prompt},
                             "text",
                             .priority = request->priority,
                             .timeout_us = request->timeout_us,
                             .usage = &call->exchange->usage,
                             .on_done = on_texts_computed,
                             .context = call};
    text_run_start(call->exchange->context, call->texts);
}

static void on_computed(Ticket *ticket) {
    JobCall *call = (JobCall *)ticket;
    Exchange *exchange = call->exchange;
    Service *service = exchange->context;
    const Job *job = ticket->job;
    Usage *usage = &exchange->usage;
    usage->rows = job->cost.rows;
    usage->compute_ns = ticket->compute_ns;
    usage->queue_ns = clock_now() - ticket->arrival - ticket->compute_ns;
    if (ticket->stacked_rows)
        metrics_count_batch(&service->metrics, ticket->stacked_rows, usage, SUBJECT_MODEL);
    if (job->error.code)
        exchange->error = job->error;
    else
        metrics_count_job(&service->metrics, &job->cost, as_seconds(usage->queue_ns),
                          as_seconds(usage->compute_ns));
    go_on_to_encode(call);
}

static void encode(Exchange *exchange) {
    JobCall *call = exchange->state;
    uint64_t start = clock_now(), compute_ns = call->ticket.compute_ns;
    const Job *job = &call->request.job;
    budget_begin_request(job->cost.final_bytes);
    bool written =
        call->codec->write_result(exchange, &call->request, &call->framing, &exchange->error);
    budget_end_request();
    // Only now, as a result may be a stored tensor itself.
    if (!mappings_check(&call->mappings, &exchange->error))
        return;
    if (!written) {
        if (call->request.encoding == ENCODING_JSON && request_wants(&call->request, STEPS_RESULT))
            payload_explain_shortage(exchange, job_output(job, STEPS_RESULT),
                                     call->request.steps.input, job->cost.final_bytes);
        return;
    }
    call->rows = call->request.job.cost.rows;
    mappings_clear(&call->mappings);
    request_clear(&call->request); // here, as freeing large tensors takes time too
    uint64_t end = clock_now();
    call->encode_ns = end - start;
    Timing timing = {
        .decode_us = as_microseconds(call->decode_ns),
        .queue_us = as_microseconds(start - exchange->received_at - call->decode_ns - compute_ns),
        .compute_us = as_microseconds(compute_ns),
        .encode_us = as_microseconds(call->encode_ns),
        .total_us = as_microseconds(end - exchange->received_at),
    };
    if (call->codec->write_timing)
        call->codec->write_timing(&exchange->reply, &call->framing, &timing);
    reply_format_server_timing(call->server_timing, &timing);
}

static void describe_answer(Exchange *exchange) {
    JobCall *call = exchange->state;
    exchange->content_type = call->framing.content_type;
    exchange_add_header(exchange, "Server-Timing", call->server_timing);
    if (*call->cut_text)
        exchange_add_header(exchange, CUT_TEXTS_HEADER, call->cut_text);
    if (call->framing.json_size) {
        *decimal_write_unsigned(call->json_length, call->framing.json_size) = '\0';
        exchange_add_header(exchange, JSON_LENGTH_HEADER, call->json_length);
    }
}

static void conclude(const JobCall *call) {
    Sample sample = {
        .succeeded = !call->exchange->error.code && *call->server_timing,
        .total_ns = clock_now() - call->exchange->received_at,
        .decode_ns = call->decode_ns,
        .compute_ns = call->ticket.compute_ns,
        .encode_ns = call->encode_ns,
        .rows = call->rows,
        .stacked_rows = call->ticket.stacked_rows,
    };
    call->codec->conclude(call->exchange, &sample);
}

static void finish(Exchange *exchange) {
    Service *service = exchange->context;
    JobCall *call = exchange->state;
    admission_leave(&service->admission, call->ticket.priority);
    if (!exchange->error.code && *call->server_timing)
        describe_answer(exchange);
    else
        request_clear(&call->request);
    mappings_clear(&call->mappings);
    if (call->codec->conclude)
        conclude(call);
    exchange_answer(exchange);
}
