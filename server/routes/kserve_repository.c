// Triton's model repository. The repository is the stored models, and a load may add to them.
#include "proto/kserve/metadata.h"
#include "proto/kserve/staging.h"
#include "server/routes/models.h"
#include "server/routes/payload.h"
#include "server/routes/routes.h"
#include "server/service.h"

typedef struct {
    Buffer *out;
    bool ready_only;
    size_t count;
} Index;

static void list_one(void *context, const Model *model, const ModelStatus *status) {
    Index *index = context;
    if (index->ready_only && status->unloaded)
        return;
    buffer_append(index->out, ",", index->count++ > 0);
    metadata_write_index_entry(index->out, model, !status->unloaded);
}

static void write_index(Exchange *exchange) {
    const Service *service = exchange->context;
    Index index = {.out = &exchange->reply};
    if (!repository_read_index(payload_body(exchange), &index.ready_only, &exchange->error))
        return;
    buffer_append_text(index.out, "[");
    models_each(service->models, list_one, &index);
    buffer_append_text(index.out, "]");
}

void kserve_post_index(Exchange *exchange) {
    exchange_run(exchange, payload_is_heavy_to_read(exchange), write_index, exchange_answer);
}

static void write_state(Buffer *out, const char *name, bool loaded) {
    buffer_append_text(out, "{\"name\":");
    buffer_append_json_string(out, name);
    buffer_printf(out, ",\"load\":%s}", loaded ? "true" : "false");
}

static void set_loaded(Exchange *exchange, bool loaded) {
    const Service *service = exchange->context;
    if (!models_set_loaded(service->models, exchange->name, loaded, &exchange->error))
        return;
    write_state(&exchange->reply, exchange->name, loaded);
    LOG(service->log, LOG_INFO, loaded ? "loaded" : "unloaded", {"model", .text = exchange->name});
}

void kserve_post_unload(Exchange *exchange) {
    set_loaded(exchange, false);
    exchange_answer(exchange);
}

static bool store_file(Exchange *exchange, LoadFile *file, Error *error) {
    const Service *service = exchange->context;
    Catalog catalog = payload_catalog(exchange);
    Body body = {.bytes = file->contents.bytes, .size = file->contents.size};
    Bundle *bundle = bundle_of(file->name, NULL, request_read_tensor(body, &catalog, error), error);
    Draft draft = {0};
    bool stored = bundle && store_put(service->store, bundle, &draft, NULL, error);
    draft_close(&draft);
    return stored;
}

// All that can be checked is, before the first file replaces a tensor.
static bool store_files(Exchange *exchange, const Load *load, Error *error) {
    if (load->file_count == 0)
        return true;
    for (size_t i = 0; i < load->file_count; i++)
        if (!store_check_name(load->files[i].name, error))
            return repository_blame(&load->files[i], error);
    Catalog catalog = payload_catalog(exchange);
    if (!models_check_name(exchange->name, error) ||
        !staging_check(exchange->name, load, &catalog, error))
        return false;
    for (size_t i = 0; i < load->file_count; i++)
        if (!store_file(exchange, &load->files[i], error))
            return repository_blame(&load->files[i], error);
    return true;
}

// Without a definition there is nothing to store, and the reply is written here.
static Model *read_load(Exchange *exchange, Error *error) {
    const Service *service = exchange->context;
    Load load = {0};
    Model *model = NULL;
    if (repository_read_load(payload_body(exchange), &load, error)) {
        if (!load.config.bytes)
            set_loaded(exchange, true);
        else if (store_files(exchange, &load, error))
            model = models_read(service->models, exchange->name, load.config, error);
    }
    repository_load_clear(&load);
    return model;
}

static void write_loaded(Buffer *out, const Model *model) {
    write_state(out, model->name, true);
}

void kserve_post_load(Exchange *exchange) {
    static const ModelCodec CODEC = {read_load, write_loaded};
    models_serve_put(exchange, &CODEC);
}
