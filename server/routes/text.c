// The text routes: read a request in its dialect, run its texts, and write the answer.
#include <stdlib.h>

#include "compute/base/clock.h"
#include "proto/text/decimal.h"
#include "proto/v1/reply.h"
#include "server/routes/payload.h"
#include "server/routes/routes.h"
#include "server/text/run.h"

typedef struct {
    PayloadHeaders headers;
    const char *named_model; // in the query, for clients that have no field for it
    TextRequest request;
    TextRun run;
    uint64_t decode_ns, encode_ns;
    int priority; // once it is ranked
    bool client_left;
    char server_timing[SERVER_TIMING_SIZE], cut_count[DECIMAL_SIZE];
} TextCall;

static Model *find_model(Exchange *exchange, const char *name, TextTask tasks, Error *error) {
    const Service *service = exchange->context;
    HexText revision;
    Model *model = text_find_model(service->models, name, tasks, &revision, error);
    if (model)
        memcpy(exchange->revision, revision.text, sizeof exchange->revision);
    return model;
}

static Model *find_for_request(void *context, const char *name, TextTask tasks, Error *error) {
    Exchange *exchange = context;
    const TextCall *call = exchange->state;
    return find_model(exchange, name ? name : call->named_model, tasks, error);
}

static void decode(Exchange *exchange) {
    TextCall *call = exchange->state;
    uint64_t start = clock_now();
    Body body;
    if (payload_open(exchange, &call->headers, &body, &exchange->error))
        text_request_read(body, find_for_request, exchange, &call->request, &exchange->error);
    payload_close(&body);
    buffer_clear(&exchange->body);
    call->decode_ns = clock_now() - start;
    if (call->request.model)
        usage_name(&exchange->usage, SUBJECT_MODEL, call->request.model->name);
}

static void encode(Exchange *exchange) {
    TextCall *call = exchange->state;
    uint64_t start = clock_now();
    text_reply_write(&exchange->reply, &call->request, &call->run.result,
                     payload_max_reply(exchange), &exchange->error);
    text_run_clear(&call->run);
    call->encode_ns = clock_now() - start;
}

static void describe_answer(Exchange *exchange, const Sample *sample) {
    TextCall *call = exchange->state;
    uint64_t between = sample->total_ns - sample->decode_ns - sample->encode_ns;
    Timing timing = {.decode_us = as_microseconds(sample->decode_ns),
                     .queue_us = as_microseconds(between - sample->compute_ns),
                     .compute_us = as_microseconds(sample->compute_ns),
                     .encode_us = as_microseconds(sample->encode_ns),
                     .total_us = as_microseconds(sample->total_ns)};
    reply_format_server_timing(call->server_timing, &timing);
    exchange_add_header(exchange, "Server-Timing", call->server_timing);
    *decimal_write_unsigned(call->cut_count, call->run.result.cut_count) = '\0';
    exchange_add_header(exchange, CUT_TEXTS_HEADER, call->cut_count);
}

static void finish(Exchange *exchange) {
    Service *service = exchange->context;
    TextCall *call = exchange->state;
    admission_leave(&service->admission, call->priority);
    Sample sample = {.succeeded = !exchange->error.code,
                     .total_ns = clock_now() - exchange->received_at,
                     .decode_ns = call->decode_ns + call->run.tokenise_ns,
                     .compute_ns = call->run.compute_ns,
                     .encode_ns = call->encode_ns,
                     .rows = call->request.count,
                     .stacked_rows = call->request.count};
    if (sample.succeeded)
        describe_answer(exchange, &sample);
    if (call->request.model && call->request.ask != ASK_TOKENIZE)
        models_count(service->models, call->request.model->name, &sample);
    if (call->request.ask == ASK_COHERE_RERANK)
        exchange->write_error = cohere_write_error;
    text_run_clear(&call->run);
    text_request_clear(&call->request);
    exchange_answer(exchange);
}

static double cost_to_encode(const TextCall *call) {
    static const double TOKENS_PER_US = 10;
    const TextRequest *request = &call->request;
    if (request->ask == ASK_TOKENIZE)
        return (double)call->run.result.token_count / TOKENS_PER_US;
    size_t returned = 0;
    for (size_t i = 0; request->returns_texts && i < request->count; i++)
        returned += request->inputs[i].pair.size;
    return payload_cost_to_parse(returned) +
           payload_cost_to_write(call->run.result.rows,
                                 request->is_base64 ? ENCODING_BASE64 : ENCODING_JSON);
}

static void on_computed(TextRun *run) {
    Exchange *exchange = run->context;
    if (run->error.code) {
        exchange->error = run->error;
        finish(exchange);
        return;
    }
    exchange_work(exchange, (Effort){cost_to_encode(exchange->state), run->priority, 0}, encode,
                  finish);
}

static void on_decoded(Exchange *exchange) {
    Service *service = exchange->context;
    TextCall *call = exchange->state;
    const TextRequest *request = &call->request;
    if (call->client_left)
        error_set(&exchange->error, ERROR_DEADLINE_EXCEEDED, NULL, "the client left");
    if (!exchange->error.code) {
        call->priority = DEFAULT_PRIORITY;
        admission_rank(&service->admission, call->priority, &exchange->error);
    }
    if (exchange->error.code) {
        finish(exchange);
        return;
    }
    call->run = (TextRun){request->model,
                          request->inputs,
                          request->count,
                          request->rules,
                          request->field,
                          .only_tokenises = request->ask == ASK_TOKENIZE,
                          .usage = &exchange->usage,
                          .on_done = on_computed,
                          .context = exchange};
    text_run_start(service, &call->run);
}

static void on_client_left(Exchange *exchange) {
    TextCall *call = exchange->state;
    call->client_left = true;
    text_run_cancel(&call->run);
}

static void serve(Exchange *exchange, Ask ask) {
    Service *service = exchange->context;
    TextCall *call = calloc(1, sizeof *call);
    exchange->state = call;
    exchange->release = free;
    if (!call)
        error_set_out_of_memory(&exchange->error);
    if (!call || !exchange_check_query(exchange, "model", &exchange->error) ||
        !admission_enter(&service->admission, &exchange->error)) {
        exchange_answer(exchange);
        return;
    }
    call->named_model = exchange_parameter(exchange, "model");
    call->headers = payload_headers(exchange);
    call->request.ask = ask;
    exchange->on_client_left = on_client_left;
    exchange_work(exchange, (Effort){payload_cost_to_read(exchange), DEFAULT_PRIORITY, 0}, decode,
                  on_decoded);
}

void post_embeddings(Exchange *exchange) {
    serve(exchange, ASK_OPENAI_EMBEDDINGS);
}

void post_cohere_rerank(Exchange *exchange) {
    serve(exchange, ASK_COHERE_RERANK);
}

void post_embed(Exchange *exchange) {
    serve(exchange, ASK_EMBED);
}

void post_rerank(Exchange *exchange) {
    serve(exchange, ASK_RERANK);
}

void post_predict(Exchange *exchange) {
    serve(exchange, ASK_PREDICT);
}

void post_similarity(Exchange *exchange) {
    serve(exchange, ASK_SIMILARITY);
}

void post_tokenize(Exchange *exchange) {
    serve(exchange, ASK_TOKENIZE);
}

void post_by_kind(Exchange *exchange) {
    serve(exchange, ASK_BY_KIND);
}

void get_text_info(Exchange *exchange) {
    const Service *service = exchange->context;
    Error *error = &exchange->error;
    Model *model =
        exchange_check_query(exchange, "model", error)
            ? find_model(exchange, exchange_parameter(exchange, "model"), TASK_ANY, error)
            : NULL;
    if (model)
        tei_write_info(&exchange->reply, model,
                       &(TextLimits){exchange->revision, service->config->max_queue,
                                     service->max_batch_tokens,
                                     (size_t)engine_info(service->engine)->threads});
    model_release(model);
    exchange_answer(exchange);
}
