// The routes under /v1/models.
#include "server/routes/models.h"

#include <stdlib.h>

#include "server/routes/changes.h"
#include "server/routes/listing.h"
#include "server/routes/payload.h"
#include "server/routes/routes.h"
#include "server/service.h"

typedef struct {
    const ModelCodec *codec;
    Change change;
    Model *model; // the change's
    Warmup warmup;
} ModelUpload;

static void stage_upload(Exchange *exchange) {
    ModelUpload *upload = exchange->state;
    upload->model = upload->codec->stage(exchange, &upload->change, &exchange->error);
    error_blame_storage(&exchange->error);
    buffer_clear(&exchange->body);
    if (!upload->model)
        change_clear(&upload->change);
}

static void commit_upload(Exchange *exchange) {
    const Service *service = exchange->context;
    ModelUpload *upload = exchange->state;
    if (change_commit(&upload->change, &exchange->error)) {
        const Holding *model = snapshot_find(upload->change.after, MODEL_NAMES, exchange->name);
        models_set_loaded(service->models, model->name, true, &(Error){0});
        upload->codec->write_reply(&exchange->reply, model);
        changes_set_revision(exchange, model->revision);
        LOG(service->log, LOG_INFO, "stored", {"model", .text = model->name},
            {"revision", .text = exchange->revision});
    }
    change_clear(&upload->change);
}

static void on_warmed(void *exchange) {
    Service *service = ((Exchange *)exchange)->context;
    chores_run(&service->chores, exchange, commit_upload, exchange_answer);
}

// The old model serves until the new one is packed.
static void warm_upload(Exchange *exchange) {
    const Service *service = exchange->context;
    ModelUpload *upload = exchange->state;
    if (!upload->model || exchange->error.code) {
        change_clear(&upload->change); // an abandoned errand may have staged it
        exchange_answer(exchange);
    } else if (!warmer_run(&service->warmer, &upload->warmup, upload->model, on_warmed, exchange)) {
        on_warmed(exchange);
    }
}

void models_serve_put(Exchange *exchange, const ModelCodec *codec) {
    Service *service = exchange->context;
    ModelUpload *upload = exchange->state = calloc(1, sizeof *upload);
    exchange->release = free;
    if ((upload || fail_out_of_memory(&exchange->error)) &&
        changes_begin(exchange, MODEL_NAMES, &upload->change, &exchange->error)) {
        upload->codec = codec;
        Effort effort = {.cost = payload_cost_to_read(exchange)};
        if (effort.cost > MOST_CHORE_COST)
            exchange_work(exchange, effort, stage_upload, warm_upload);
        else
            chores_run(&service->chores, exchange, stage_upload, warm_upload);
    } else {
        exchange_answer(exchange);
    }
}

Model *models_stage_steps(Exchange *exchange, Change *change, Body text, Error *error) {
    ModelFile file = {STEPS_FILE, {.bytes = text.bytes ? text.bytes : "", .size = text.size}};
    return change_put_model(change, exchange->name, &(ModelSource){MODEL_OF_STEPS, "", &file, 1},
                            NULL, error);
}

static Model *stage_body(Exchange *exchange, Change *change, Error *error) {
    steps_file_strip(&exchange->body);
    return models_stage_steps(exchange, change, payload_body(exchange), error);
}

static void write_stored(Buffer *out, const Holding *model) {
    listing_open_model(out, model);
    buffer_append_text(out, "}\n");
}

void put_model(Exchange *exchange) {
    static const ModelCodec CODEC = {stage_body, write_stored};
    if (exchange_check_query(exchange, NULL, &exchange->error))
        models_serve_put(exchange, &CODEC);
    else
        exchange_answer(exchange);
}

static void write_definition(Exchange *exchange) {
    const Service *service = exchange->context;
    Snapshot *now = store_snapshot(service->store);
    const Holding *model =
        snapshot_require(now, MODEL_NAMES, exchange->name, "name", &exchange->error);
    if (model && model->kind == MODEL_OF_STEPS) {
        const Body *text = &model->model->text;
        buffer_append(&exchange->reply, text->bytes, text->size);
        buffer_append(&exchange->reply, "\n", text->bytes[text->size - 1] != '\n');
    } else if (model) {
        write_stored(&exchange->reply, model);
    }
    if (model)
        changes_set_revision(exchange, model->revision);
    snapshot_release(now);
}

// Inline weights can make a definition large.
void get_model(Exchange *exchange) {
    if (exchange_check_query(exchange, NULL, &exchange->error))
        exchange_work(exchange, (Effort){.cost = MOST_CHORE_COST}, write_definition,
                      exchange_answer);
    else
        exchange_answer(exchange);
}

void delete_model(Exchange *exchange) {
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
