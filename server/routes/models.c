// The routes under /v1/models that store nothing.
#include "server/routes/models.h"

#include "proto/v1/plan.h"
#include "server/routes/changes.h"
#include "server/routes/listing.h"
#include "server/routes/routes.h"
#include "server/service.h"

void models_resolve_path(Exchange *exchange) {
    const Service *service = exchange->context;
    const char *name = models_resolve(service->models, exchange->name);
    memmove(exchange->name, name, strlen(name) + 1);
}

static const Holding *find_holding(Exchange *exchange, const Snapshot *now) {
    models_resolve_path(exchange);
    const Holding *model =
        snapshot_require(now, MODEL_NAMES, exchange->name, "name", &exchange->error);
    if (model)
        changes_set_revision(exchange, model->revision);
    return model;
}

static void write_definition(Exchange *exchange) {
    const Service *service = exchange->context;
    Snapshot *now = store_snapshot(service->store);
    const Holding *model = find_holding(exchange, now);
    if (model && model->kind != MODEL_OF_STEPS) {
        listing_write_model(&exchange->reply, model);
    } else if (model && exchange_check_admin(exchange, NULL, "read a model's definition",
                                             &exchange->error)) {
        const Body *text = &model->model->text;
        buffer_append(&exchange->reply, text->bytes, text->size);
        buffer_append(&exchange->reply, "\n", text->bytes[text->size - 1] != '\n');
    }
    snapshot_release(now);
}

static void write_plan(Exchange *exchange) {
    const Service *service = exchange->context;
    Snapshot *now = store_snapshot(service->store);
    const Holding *holding = find_holding(exchange, now);
    const Model *model = holding ? holding->model : NULL;
    Job job = {0};
    if (model && model->methods->sketch(model, &job, &exchange->error)) {
        job.precision = model->precision;
        plan_write(&exchange->reply, model->name, service->engine, &job, &exchange->error);
    }
    job_clear(&job);
    snapshot_release(now);
}

// Inline weights can make a definition large, and a network has thousands of nodes.
static void describe_model(Exchange *exchange, void (*write)(Exchange *)) {
    if (exchange_check_query(exchange, NULL, &exchange->error))
        exchange_work(exchange, (Effort){.cost = MOST_CHORE_COST}, write, exchange_answer);
    else
        exchange_answer(exchange);
}

void get_model(Exchange *exchange) {
    describe_model(exchange, write_definition);
}

void get_plan(Exchange *exchange) {
    describe_model(exchange, write_plan);
}

void delete_model(Exchange *exchange) {
    models_resolve_path(exchange);
    changes_serve_delete(exchange, MODEL_NAMES);
}

static void write_list(Exchange *exchange) {
    const Service *service = exchange->context;
    Snapshot *now = store_snapshot(service->store);
    listing_write_all(&exchange->reply, now, MODEL_NAMES);
    snapshot_release(now);
}

void list_models(Exchange *exchange) {
    const Service *service = exchange->context;
    Effort effort = {.cost = LISTING_COST * (double)store_usage(service->store).names};
    if (exchange_check_query(exchange, NULL, &exchange->error))
        exchange_work(exchange, effort, write_list, exchange_answer);
    else
        exchange_answer(exchange);
}
