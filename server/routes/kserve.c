// The routes under /v2 that only tell: health, metadata and statistics.
#include "server/routes/kserve.h"

#include <string.h>

#include "proto/kserve/infer.h"
#include "proto/kserve/metadata.h"
#include "server/routes/routes.h"
#include "server/service.h"

bool kserve_drop_version(Exchange *exchange, Error *error) {
    static const char MARK[] = "/versions/";
    char *mark = strstr(exchange->name, MARK);
    if (!mark)
        return true;
    *mark = '\0';
    const char *version = mark + strlen(MARK);
    return strcmp(version, KSERVE_VERSION) == 0 ||
           fail(error, ERROR_NOT_FOUND, "version",
                "there is no version \"%.40s\" of \"%.140s\"; a model's only version is %s",
                version, exchange->name, KSERVE_VERSION);
}

Model *kserve_find_model(Exchange *exchange, Mappings *mappings, Error *error) {
    const Service *service = exchange->context;
    HexText revision = {0};
    if (!kserve_drop_version(exchange, error))
        return NULL;
    Model *model =
        models_find_loaded(service->models, exchange->name, "name", &revision, mappings, error);
    memcpy(exchange->revision, revision.text, sizeof exchange->revision);
    return model;
}

void kserve_get_server(Exchange *exchange) {
    metadata_write_server(&exchange->reply);
    exchange_answer(exchange);
}

void kserve_get_live(Exchange *exchange) {
    service_check_alive(exchange->context, &exchange->error);
    buffer_append_text(&exchange->reply, "{\"live\":true}\n");
    exchange_answer(exchange);
}

void kserve_get_ready(Exchange *exchange) {
    service_check_ready(exchange->context, &exchange->error);
    buffer_append_text(&exchange->reply, "{\"ready\":true}\n");
    exchange_answer(exchange);
}

static void describe_model(Exchange *exchange, void (*write)(Exchange *, const Model *)) {
    Model *model = kserve_find_model(exchange, NULL, &exchange->error);
    if (model)
        write(exchange, model);
    model_release(model);
    exchange_answer(exchange);
}

static void write_metadata(Exchange *exchange, const Model *model) {
    metadata_write_model(&exchange->reply, model, &exchange->error);
}

static void write_config(Exchange *exchange, const Model *model) {
    const Config *config = ((const Service *)exchange->context)->config;
    metadata_write_config(&exchange->reply, model, config->max_batch_rows, config->batch_delay_us,
                          &exchange->error);
}

static void write_readiness(Exchange *exchange, const Model *model) {
    buffer_open_named(&exchange->reply, model->name);
    buffer_append_text(&exchange->reply, ",\"ready\":true}\n");
}

void kserve_get_model(Exchange *exchange) {
    describe_model(exchange, write_metadata);
}

void kserve_get_config(Exchange *exchange) {
    describe_model(exchange, write_config);
}

void kserve_get_model_ready(Exchange *exchange) {
    describe_model(exchange, write_readiness);
}

typedef struct {
    Buffer *out;
    const char *only; // NULL for all
    size_t count;
} Listing;

static void list_statistics(void *context, const Holding *model, const ModelStatus *status) {
    Listing *listing = context;
    if (status->unloaded || model->damage ||
        (listing->only && strcmp(listing->only, model->name) != 0))
        return;
    buffer_append(listing->out, ",", listing->count++ > 0);
    statistics_write(listing->out, model->name, &status->statistics);
}

static void write_statistics(Exchange *exchange, const Model *only) {
    const Service *service = exchange->context;
    buffer_append_text(&exchange->reply, "{\"model_stats\":[");
    models_each(service->models, list_statistics,
                &(Listing){&exchange->reply, only ? only->name : NULL, 0});
    buffer_append_text(&exchange->reply, "]}\n");
}

// Only gRPC can leave the name out.
void kserve_get_statistics(Exchange *exchange) {
    if (!*exchange->name)
        kserve_list_statistics(exchange);
    else
        describe_model(exchange, write_statistics);
}

void kserve_list_statistics(Exchange *exchange) {
    write_statistics(exchange, NULL);
    exchange_answer(exchange);
}
