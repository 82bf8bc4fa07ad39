// The routes for operators: probes, facts, metrics and the API's description.
#include "compute/base/checked.h"
#include "compute/base/clock.h"
#include "compute/base/memory.h"
#include "proto/info.h"
#include "proto/openapi.h"
#include "server/routes/routes.h"
#include "server/service.h"

void get_health(Exchange *exchange) {
    service_check_alive(exchange->context, &exchange->error);
    buffer_append_text(&exchange->reply, "{\"status\":\"ok\"}\n");
    exchange_answer(exchange);
}

// While loading and during a drain this route is refused like any work.
void get_readiness(Exchange *exchange) {
    service_check_ready(exchange->context, &exchange->error);
    buffer_append_text(&exchange->reply, "{\"status\":\"ready\"}\n");
    exchange_answer(exchange);
}

void get_info(Exchange *exchange) {
    const Service *service = exchange->context;
    const Config *config = service->config;
    const Limit limits[] = {
        {"max_body", config->max_body},
        {"max_result", config->max_result},
        {"max_memory", budget_limit()},
        {"max_queue", config->max_queue},
        {"max_batch_rows", config->max_batch_rows},
        {"max_batch_tokens", service->max_batch_tokens},
        {"batch_delay_us", config->batch_delay_us},
        {"upload_timeout_ms", config->upload_timeout_ms},
        {"idle_timeout_s", config->idle_timeout_s},
        {"max_rank", MAX_RANK},
        {"max_steps", MAX_STEPS},
    };
    info_write(&exchange->reply, engine_info(service->engine), limits, COUNT_OF(limits));
    exchange_answer(exchange);
}

void get_metrics(Exchange *exchange) {
    Service *service = exchange->context;
    Readings readings = {
        .engine = engine_info(service->engine),
        .queue_depth = service->admission.open,
        .queue_limit = service->config->max_queue,
        .connections = service->io.front.connections,
        .memory_bytes = budget_used(),
        .memory_limit = budget_limit(),
        .stored = store_usage(service->store),
        .busy_seconds = as_seconds(scheduler_busy_ns(service->scheduler)),
        .gpu = engine_gpu_state(service->engine),
    };
    readings.stored.damaged += service->reloader.secrets_failed;
    readings.stored.damaged += collections_count_damaged(service->collections);
    exchange->reply.is_report = true;
    metrics_write(&service->metrics, &readings, &exchange->reply);
    collections_write_metrics(service->collections, &exchange->reply);
    exchange->content_type = "text/plain; version=0.0.4; charset=utf-8";
    exchange_answer(exchange);
}

void get_openapi(Exchange *exchange) {
    openapi_write(&exchange->reply);
    exchange_answer(exchange);
}
