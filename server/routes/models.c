// The routes under /v1/models.
#include "server/routes/models.h"

#include <stdlib.h>

#include "server/routes/payload.h"
#include "server/routes/routes.h"
#include "server/service.h"

typedef struct {
    const ModelCodec *codec;
    Model *model;
    Warmup warmup;
} ModelUpload;

static void read_upload(Exchange *exchange) {
    ModelUpload *upload = exchange->state;
    upload->model = upload->codec->read(exchange, &exchange->error);
    buffer_clear(&exchange->body);
}

static void store_upload(Exchange *exchange) {
    const Service *service = exchange->context;
    ModelUpload *upload = exchange->state;
    if (models_put(service->models, upload->model, &exchange->error)) {
        upload->codec->write_reply(&exchange->reply, upload->model);
        LOG(service->log, LOG_INFO, "stored", {"model", .text = upload->model->name});
    }
    model_release(upload->model);
}

static void on_warmed(void *exchange) {
    Service *service = ((Exchange *)exchange)->context;
    chores_run(&service->chores, exchange, store_upload, exchange_answer);
}

// The old model serves until the new one is packed.
static void warm_upload(Exchange *exchange) {
    const Service *service = exchange->context;
    ModelUpload *upload = exchange->state;
    if (!upload->model)
        exchange_answer(exchange);
    else if (!warmer_run(&service->warmer, &upload->warmup, upload->model, on_warmed, exchange))
        on_warmed(exchange);
}

void models_serve_put(Exchange *exchange, const ModelCodec *codec) {
    ModelUpload *upload = malloc(sizeof *upload);
    if (!upload) {
        error_set_out_of_memory(&exchange->error);
        exchange_answer(exchange);
        return;
    }
    *upload = (ModelUpload){.codec = codec};
    exchange->state = upload;
    exchange->release = free;
    exchange_run(exchange, true, read_upload, warm_upload);
}

static Model *read_body(Exchange *exchange, Error *error) {
    const Service *service = exchange->context;
    return models_read(service->models, exchange->name, payload_body(exchange), error);
}

static void write_stored(Buffer *out, const Model *model) {
    model_write_summary(out, model);
    buffer_append_text(out, "\n");
}

void put_model(Exchange *exchange) {
    static const ModelCodec CODEC = {read_body, write_stored};
    if (exchange_check_query(exchange, NULL, &exchange->error))
        models_serve_put(exchange, &CODEC);
    else
        exchange_answer(exchange);
}

static void write_definition(Exchange *exchange) {
    const Service *service = exchange->context;
    Model *model = models_find(service->models, exchange->name, "name", &exchange->error);
    if (!model)
        return;
    const Body *text = &model->text;
    buffer_append(&exchange->reply, text->bytes, text->size);
    buffer_append(&exchange->reply, "\n", text->bytes[text->size - 1] != '\n');
    model_release(model);
}

// Inline weights can make a definition large.
void get_model(Exchange *exchange) {
    if (exchange_check_query(exchange, NULL, &exchange->error))
        exchange_run(exchange, true, write_definition, exchange_answer);
    else
        exchange_answer(exchange);
}

static void remove_model(Exchange *exchange) {
    const Service *service = exchange->context;
    if (!models_remove(service->models, exchange->name, &exchange->error))
        return;
    buffer_printf(&exchange->reply, "{\"deleted\":\"%s\"}\n", exchange->name);
    LOG(service->log, LOG_INFO, "deleted", {"model", .text = exchange->name});
}

void delete_model(Exchange *exchange) {
    Service *service = exchange->context;
    if (exchange_check_query(exchange, NULL, &exchange->error))
        chores_run(&service->chores, exchange, remove_model, exchange_answer);
    else
        exchange_answer(exchange);
}

static void list_one(void *context, const Model *model, const ModelStatus *status) {
    (void)status;
    Buffer *out = context;
    if (out->size > 0 && out->bytes[out->size - 1] != '[')
        buffer_append_text(out, ",");
    model_write_summary(out, model);
}

void list_models(Exchange *exchange) {
    const Service *service = exchange->context;
    if (exchange_check_query(exchange, NULL, &exchange->error)) {
        buffer_append_text(&exchange->reply, "{\"models\":[");
        models_each(service->models, list_one, &exchange->reply);
        buffer_append_text(&exchange->reply, "]}\n");
    }
    exchange_answer(exchange);
}
