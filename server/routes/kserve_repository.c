// Triton's model repository. The repository is the stored models, and a load may add to them.
#include <string.h>

#include "compute/base/memory.h"
#include "proto/kserve/metadata.h"
#include "proto/kserve/repository.h"
#include "server/routes/listing.h"
#include "server/routes/models.h"
#include "server/routes/payload.h"
#include "server/routes/routes.h"
#include "server/service.h"

typedef struct {
    Buffer *out;
    bool ready_only;
    size_t count;
} Index;

static void list_one(void *context, const Holding *model, const ModelStatus *status) {
    Index *index = context;
    const char *reason = model->damage ? "damaged" : status->unloaded ? "unloaded" : "";
    if (index->ready_only && *reason)
        return;
    buffer_append(index->out, ",", index->count++ > 0);
    metadata_write_index_entry(index->out, model->name, reason);
}

static void write_index(Exchange *exchange) {
    const Service *service = exchange->context;
    Index index = {.out = &exchange->reply};
    if (!repository_read_index(payload_body(exchange), &index.ready_only, &exchange->error))
        return;
    buffer_append_text(index.out, "[");
    models_each(service->models, list_one, &index);
    buffer_append_text(index.out, "]\n");
}

void kserve_post_index(Exchange *exchange) {
    const Service *service = exchange->context;
    double cost =
        payload_cost_to_read(exchange) + LISTING_COST * (double)store_usage(service->store).names;
    exchange_work(exchange, (Effort){.cost = cost}, write_index, exchange_answer);
}

static void write_state(Buffer *out, const char *name, bool loaded) {
    buffer_open_named(out, name);
    buffer_printf(out, ",\"load\":%s}\n", loaded ? "true" : "false");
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

static Bundle *read_file(const LoadFile *file, size_t max_inflated, const Catalog *catalog,
                         Error *error) {
    Source source = {.bytes = file->contents.bytes, .size = file->contents.size};
    FileFormat format;
    if (!store_check_name(file->name, error) ||
        !sniff_format(source.bytes, source.size, &format, error))
        return NULL;
    if (format == FILE_NPZ)
        return bundle_read_npz(file->name, &source, max_inflated, error);
    if (format != FILE_JSON)
        return bundle_read(file->name, format, &source, error);
    Body body = {.bytes = source.bytes, .size = source.size};
    return bundle_of(file->name, NULL, request_read_tensor(body, catalog, error), error);
}

static bool stage_files(const Service *service, Change *change, Load *load, Error *error) {
    for (LoadFile *file = load->files; file < load->files + load->file_count; file++) {
        Lookup lookup;
        lookup_open(&lookup, service->models, &change->sources);
        Bundle *bundle = read_file(file, service->config->max_body, &lookup.catalog, error);
        lookup_close(&lookup, error);
        buffer_clear(&file->contents);
        if (bundle && bundle->skipped.first.code)
            LOG(service->log, LOG_WARNING, "skipped", {"name", .text = file->name},
                {"error", .text = bundle->skipped.first.message});
        if (!bundle || !change_put_tensors(change, bundle, NULL, error)) {
            error_blame_storage(error);
            return repository_blame(file, error);
        }
    }
    return true;
}

static bool read_options(const Load *load, ModelOptions *options, Error *error) {
    for (Option option = 0; option < OPTION_COUNT; option++) {
        const char *value = repository_parameter(load, OPTION_NAMES[option]);
        if (value && !options_set(options, option, value, strlen(value), error))
            return false;
    }
    return options_check(options, error);
}

static Model *stage_onnx(Exchange *exchange, ModelUpload *upload, const Load *load, Error *error) {
    buffer_clear(&exchange->body);
    ModelFile *files = memory_alloc(load->file_count * sizeof *files);
    for (size_t i = 0; files && i < load->file_count; i++) {
        const Buffer *contents = &load->files[i].contents;
        files[i] = (ModelFile){load->files[i].name,
                               .contents = {.bytes = contents->bytes, .size = contents->size}};
    }
    const Buffer *onnx = &load->onnx->contents;
    Model *model = (files || fail_out_of_memory(error)) &&
                           read_options(load, &upload->options, error) &&
                           sniff_model(onnx->bytes, onnx->size, &(FileFormat){0}, error)
                       ? models_stage_files(exchange, files, load->file_count, error)
                       : NULL;
    memory_free(files);
    return model;
}

// A model of --model has no files in the data directory.
static bool reload(const Service *service, const char *name, Error *error) {
    Snapshot *now = store_snapshot(service->store);
    const Holding *model = snapshot_find(now, MODEL_NAMES, name);
    bool is_pinned = model && model->pinned;
    snapshot_release(now);
    return is_pinned || store_reload_model(service->store, name, error);
}

// Without files or a definition there is nothing to store, and the reply is written here.
static Model *stage_parts(Exchange *exchange, ModelUpload *upload, Load *load, Error *error) {
    const Service *service = exchange->context;
    if (load->onnx)
        return stage_onnx(exchange, upload, load, error);
    if (!exchange_check_body_size(exchange, exchange->body.size, error))
        return NULL;
    if (load->config.bytes)
        return stage_files(service, &upload->change, load, error)
                   ? models_stage_steps(exchange, load->config, error)
                   : NULL;
    if (reload(service, exchange->name, error))
        set_loaded(exchange, true);
    return NULL;
}

static Model *stage_load(Exchange *exchange, ModelUpload *upload, Error *error) {
    Load load = {0};
    upload->change.spares_other_models = true;
    Model *model = (exchange->is_protobuf ? repository_read_load_protobuf : repository_read_load)(
                       payload_body(exchange), &load, error)
                       ? stage_parts(exchange, upload, &load, error)
                       : NULL;
    repository_load_clear(&load);
    return model;
}

static void write_loaded(Buffer *out, const Holding *model) {
    write_state(out, model->name, true);
}

// An ONNX file is bound by memory alone, and only the whole body tells whether it brings one.
static bool begin_load(Exchange *exchange, size_t announced, Error *error) {
    static const ModelCodec CODEC = {stage_load, write_loaded};
    return BUFFERED.begin(exchange, 0, error) && models_begin_put(exchange, &CODEC, error) &&
           (buffer_expect(&exchange->body, announced) || fail_out_of_memory(error));
}

static bool take_load(Exchange *exchange, const char *bytes, size_t size, Error *error) {
    buffer_append(&exchange->body, bytes, size);
    return !exchange->body.failed || fail_out_of_memory(error);
}

const Intake LOAD_INTAKE = {begin_load, take_load};

void kserve_post_load(Exchange *exchange) {
    models_serve_put(exchange, payload_cost_to_read(exchange) > MOST_CHORE_COST);
}
